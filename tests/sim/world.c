#include "tests/sim/world.h"

#include "daemon/base/log.h"
#include "proto/packet.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

enum { ARRIVAL_MAX = 65536, FIRST_NUMBER_DRAW = 4, NODES_SHOWN = 4 };

#define TURN_NS USEC(2)
#define POLL_PAUSE_MAX_NS USEC(500)

/* SplitMix64. */
static uint64_t draw(struct world *world)
{
	uint64_t value = world->state += UINT64_C(0x9e3779b97f4a7c15);

	value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
	return value ^ value >> 31;
}

uint64_t world_below(struct world *world, uint64_t bound)
{
	return bound ? draw(world) % bound : 0;
}

static double fraction(struct world *world)
{
	return ldexp((double)(draw(world) >> 11), -53);
}

uint64_t world_between(struct world *world, uint64_t low, uint64_t high)
{
	return (uint64_t)((double)low * pow((double)high / (double)low, fraction(world)));
}

bool world_chance(struct world *world, double probability)
{
	return probability > 0 && fraction(world) < probability;
}

static void fill_random(struct mesh_random *random, void *bytes, size_t len)
{
	struct world *world = CONTAINER_OF(random, struct world, random);

	for (size_t i = 0; i < len; i++)
		((uint8_t *)bytes)[i] = (uint8_t)draw(world);
	/* The mesh draws a number's most significant byte first. */
	if (len == FIRST_NUMBER_DRAW && world->near_wrap)
		memset(bytes, 0xff, len - 1);
}

struct cluster_key world_make_key(struct world *world)
{
	struct cluster_key key;
	struct secret secret;

	fill_random(&world->random, &secret, sizeof(secret));
	REQUIRE(world, !key_from_secret(&key, &secret));
	return key;
}

static void print_peer(struct mesh_visitor *visitor, const struct peer_view *peer)
{
	fprintf(stderr, "  %s: state %d, %u streams out, %u in, %" PRIu64 " bytes queued; %s\n",
		ip_format(&peer->ip).text, peer->state, peer->streams_out, peer->streams_in,
		peer->bytes_queued, peer->last_error ?: "no error");
	for (const struct path_view *path = peer->paths; path < peer->paths + peer->path_count;
	     path++)
		fprintf(stderr,
			"    from %s: verdict %d, %u bytes, lost %" PRIu64 " of %" PRIu64 "; %s\n",
			ip_format(&path->local).text, path->verdict, path->packet_size,
			path->packets_lost, path->packets_sent, path->unused ?: "in use");
}

void world_fail(const struct world *world, const char *format, ...)
{
	va_list arguments;

	fprintf(stderr, "seed %" PRIu64 " failed at %.6f s: ", world->seed,
		(double)world->now_ns / 1e9);
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fputc('\n', stderr);
	for (unsigned i = 0; i < MIN(world->node_count, NODES_SHOWN); i++) {
		fprintf(stderr, "node %u\n", i + 1);
		if (world->nodes[i].mesh)
			mesh_inspect(world->nodes[i].mesh, &(struct mesh_visitor){ print_peer });
	}
	abort();
}

struct port *node_add_port(struct node *node, enum rail_kind kind, uint32_t speed_mbps)
{
	struct port *port = &node->ports[node->port_count++];

	*port = (struct port){ .rail.info = { .kind = kind, .speed_mbps = speed_mbps },
			       .node = node,
			       .wire = node->ports[0].wire,
			       .is_offered = !node->mesh };
	wires_attach_port(port);
	return port;
}

void port_offer(struct port *port, bool offered)
{
	struct node *node = port->node;

	if (node->mesh && offered && !port->is_offered)
		REQUIRE(node->world, !mesh_add_rail(node->mesh, &port->rail));
	else if (node->mesh && !offered)
		mesh_remove_rail(node->mesh, &port->rail);
	port->is_offered = offered;
	node_wake(node);
}

struct world *world_new(uint64_t seed, unsigned node_count, struct wire wire,
			const struct program *program)
{
	struct world *world = malloc(sizeof(*world));

	*world = (struct world){ .seed = seed,
				 .state = seed,
				 .now_ns = SEC(1),
				 .random = { fill_random },
				 .nodes = calloc(node_count, sizeof(*world->nodes)),
				 .node_count = node_count };
	log_set_level(getenv("SIM_LOG") ? LOG_DEBUG : LOG_CRIT);
	world->key = world_make_key(world);
	for (unsigned i = 0; i < node_count; i++) {
		struct node *node = &world->nodes[i];

		*node = (struct node){ .world = world,
				       .index = i,
				       .id = draw(world),
				       .settings = { .peer_timeout_ns = SEC(30),
						     .idle_timeout_ns = SEC(60),
						     .rekey_interval_ns = SEC(3600),
						     .udp_data = true,
						     .compare_subnet = true },
				       .ports[0].wire = wire,
				       .program = program,
				       .turn.node = node };
		STAILQ_INIT(&node->inbox);
		REQUIRE(world, timers_add(&world->events, &node->turn.timer));
		wires_attach(node);
		node_add_port(node, RAIL_UDP, 10000);
	}
	return world;
}

void world_start(struct world *world)
{
	for (unsigned i = 0; i < world->node_count; i++)
		node_start(&world->nodes[i]);
}

static struct event *event_of(struct timer *timer)
{
	return CONTAINER_OF(timer, struct event, timer);
}

void world_free(struct world *world)
{
	for (unsigned i = 0; i < world->node_count; i++)
		node_stop(&world->nodes[i]);
	for (uint32_t i = 0; i < world->events.count; i++)
		if (event_of(world->events.heap[i])->is_packet)
			free(world->events.heap[i]);
	free(world->events.heap);
	free(world->nodes);
	free(world);
}

void node_wake(struct node *node)
{
	uint64_t due_ns = MAX(node->world->now_ns, node->last_turn_ns + TURN_NS);

	due_ns = MAX(due_ns, node->stopped_until_ns);
	if (node->mesh && due_ns < node->turn.timer.due_ns)
		timers_set(&node->world->events, &node->turn.timer, due_ns);
}

void node_start(struct node *node)
{
	struct world *world = node->world;

	if (node->mesh)
		return;
	struct stream_host *host = node->program->start(node);

	node->mesh = mesh_new(&node->settings, &node->home, host, node->id, &world->random);
	REQUIRE(world, !mesh_set_keys(node->mesh, node->keys ? node->keys->keys : &world->key,
				      node->keys ? node->keys->count : 1));
	for (unsigned i = 0; i < node->port_count; i++)
		if (node->ports[i].is_offered)
			REQUIRE(world, !mesh_add_rail(node->mesh, &node->ports[i].rail));
	node->program->resume(node);
	node_wake(node);
}

void node_stop(struct node *node)
{
	if (!node->mesh)
		return;
	mesh_free(node->mesh);
	node_abandon(node);
}

void node_abandon(struct node *node)
{
	struct packet *packet;

	node->mesh = NULL;
	node->program->stop(node);
	timers_set(&node->world->events, &node->turn.timer, NEVER);
	while ((packet = STAILQ_FIRST(&node->inbox))) {
		STAILQ_REMOVE_HEAD(&node->inbox, entry);
		free(packet);
	}
}

/* As the kernel's receive offload does. */
static bool joins(const struct arrival *arrival, const struct port *port, const struct packet *next)
{
	return next && next->port == port && ip_equal(&next->from, &arrival->from) &&
	       ip_equal(&next->to, &arrival->to) && arrival->len % arrival->packet_len == 0 &&
	       next->len <= arrival->packet_len && arrival->len + next->len <= ARRIVAL_MAX;
}

static void receive_one(struct node *node)
{
	static uint8_t bytes[ARRIVAL_MAX];
	struct packet *packet = STAILQ_FIRST(&node->inbox);
	struct port *port = packet->port;
	struct arrival arrival = { bytes, 0, packet->len, packet->from, packet->to };
	bool is_udp = port->rail.info.kind == RAIL_UDP;

	do {
		memcpy(bytes + arrival.len, packet->bytes, packet->len);
		arrival.len += packet->len;
		STAILQ_REMOVE_HEAD(&node->inbox, entry);
		free(packet);
		packet = STAILQ_FIRST(&node->inbox);
	} while (joins(&arrival, port, packet));
	if (!is_udp)
		arrival.from = arrival.to = (struct ip){ 0 };
	mesh_receive(node->mesh, &arrival, node->world->now_ns + node->clock_ahead_ns);
}

static void take_turn(struct node *node)
{
	struct world *world = node->world;
	uint64_t now_ns = world->now_ns;

	if (now_ns < node->stopped_until_ns) {
		timers_set(&world->events, &node->turn.timer, node->stopped_until_ns);
		return;
	}
	node->turns++;
	node->last_turn_ns = now_ns;
	while (!STAILQ_EMPTY(&node->inbox))
		receive_one(node);
	node->program->step(node);

	bool sent = mesh_transmit(node->mesh, now_ns + node->clock_ahead_ns);
	uint64_t due_ns = node->program->step(node), deadline_ns = mesh_deadline(node->mesh);

	if (deadline_ns != NEVER)
		deadline_ns -= MIN(deadline_ns, node->clock_ahead_ns);
	/* A daemon that only spins is not worth simulating turn by turn. */
	node->is_awake = !deadline_ns;
	node->pause_ns = sent || deadline_ns ? TURN_NS
					     : MIN(2 * node->pause_ns + TURN_NS, POLL_PAUSE_MAX_NS);
	due_ns = MIN(due_ns, MAX(deadline_ns, now_ns + node->pause_ns));
	timers_set(&world->events, &node->turn.timer, MAX(due_ns, now_ns + TURN_NS));
}

void world_schedule(struct world *world, struct packet *packet, uint64_t due_ns)
{
	packet->event.is_packet = true;
	packet->event.node = packet->port->node;
	REQUIRE(world, timers_add(&world->events, &packet->event.timer));
	timers_set(&world->events, &packet->event.timer, due_ns);
}

static void arrive(struct world *world, struct packet *packet)
{
	struct node *node = packet->event.node;

	timers_remove(&world->events, &packet->event.timer);
	if (!node->mesh) {
		free(packet);
		return;
	}
	STAILQ_INSERT_TAIL(&node->inbox, packet, entry);
	if (packet->port->rail.wait_fd >= 0 || node->is_awake)
		node_wake(node);
}

void world_run(struct world *world, uint64_t span_ns)
{
	uint64_t end_ns = world->now_ns + span_ns;

	while (timers_next_ns(&world->events) <= end_ns) {
		struct event *event = event_of(world->events.heap[0]);

		world->now_ns = event->timer.due_ns;
		if (event->is_packet)
			arrive(world, CONTAINER_OF(event, struct packet, event));
		else
			take_turn(event->node);
	}
	world->now_ns = end_ns;
}

struct counter_search {
	struct counter_visitor visitor;
	const char *name;
	uint64_t value;
};

static void match_counter(struct counter_visitor *visitor, const char *name, enum counter_kind kind,
			  const char *help, uint64_t value)
{
	struct counter_search *search = CONTAINER_OF(visitor, struct counter_search, visitor);

	if (!strcmp(name, search->name))
		search->value = value;
}

uint64_t node_counter(const struct node *node, const char *name)
{
	struct counter_search search = { { match_counter }, name, NEVER };

	mesh_visit_counters(node->mesh, &search.visitor);
	REQUIRE(node->world, search.value != NEVER);
	return search.value;
}
