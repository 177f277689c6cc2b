/* sim-chaos FIRST COUNT: runs that many seeds. Each makes up a small cluster, a bad network, some
 * flows and a series of mishaps, and checks that
 *  - what arrives is a prefix of what was sent, and nothing is confirmed before it has arrived;
 *  - a flow fails only with cause: a reboot, an outage beyond the timeout, a receiver that quit;
 *  - a stalled receiver holds back no other flow;
 *  - everything finishes, and every link then goes away. */
#include "tests/sim/flows.h"

#include <inttypes.h>
#include <stdio.h>

enum { NODES_MAX = 4, FLOWS_MAX = 8, MISHAPS_MAX = 6 };

#define PEER_TIMEOUT_NS SEC(30)
#define OUTAGE_MAX_NS SEC(3)
#define PATIENCE_NS SEC(3600)

struct chaos {
	struct world *world;
	uint64_t rtt_ns;
	struct flow *flows[FLOWS_MAX];
	unsigned flow_count;
	bool doomed[NODES_MAX]; /* its flows may fail */
};

static double rate_or_none(struct world *world, double chance, uint64_t most_per_mille)
{
	return world_chance(world, chance) ? (double)world_between(world, 1, most_per_mille) / 1000
					   : 0;
}

static struct wire make_wire(struct world *world, uint64_t rtt_ns)
{
	struct wire wire = { .delay_ns = rtt_ns / 2 };

	wire.loss = rate_or_none(world, 0.6, 300);
	wire.burst_loss = rate_or_none(world, 0.2, 4);
	wire.duplication = rate_or_none(world, 0.3, 200);
	wire.corruption = rate_or_none(world, 0.3, 50);
	wire.reordering = rate_or_none(world, 0.4, 500);
	wire.reorder_ns = world_between(world, USEC(1), 20 * rtt_ns);
	wire.jitter_ns = world_chance(world, 0.3) ? world_between(world, 1, rtt_ns) : 0;
	if (world_chance(world, 0.5)) {
		wire.bits_per_s = MBIT(world_between(world, 10, 100000));
		wire.queue_bytes = world_between(world, KIB(8), MIB(1));
	}
	if (world_chance(world, 0.15))
		wire.packet_max = world_between(world, 900, 9000);
	return wire;
}

static void make_node(struct chaos *chaos, struct node *node, bool encrypt)
{
	struct world *world = chaos->world;

	node->clock_ahead_ns = world_below(world, SEC(100000));
	node->settings.encrypt = encrypt;
	node->settings.peer_timeout_ns = PEER_TIMEOUT_NS;
	if (world_chance(world, 0.2))
		node->settings.rekey_bytes = world_between(world, KIB(128), MIB(1));
	if (world_chance(world, 0.2))
		node->settings.idle_timeout_ns = world_between(world, MSEC(100), SEC(10));
	if (world_chance(world, 0.5))
		node_add_port(node, RAIL_UDP, world_chance(world, 0.8) ? 10000 : 1000);
	if (node->port_count == 2 && world_chance(world, 0.6))
		node_add_port(node, RAIL_FABRIC_VERBS, 40000)->rail.wait_fd =
			-world_chance(world, 0.3);
	for (struct port *port = node->ports; port < node->ports + node->port_count; port++) {
		port->wire = make_wire(world, chaos->rtt_ns);
		port->refusal = rate_or_none(world, 0.2, 300);
		if (world_chance(world, 0.3))
			port->rail.info.packet_max = 8972;
	}
}

static struct node *any_node(struct world *world)
{
	return &world->nodes[world_below(world, world->node_count)];
}

static struct ip any_address(struct world *world, const struct node *from, const struct node *to)
{
	unsigned ports = MIN(MIN(from->port_count, to->port_count), 2);
	const struct port *port = &to->ports[world_below(world, ports)];

	return world_chance(world, 0.2) ? port_alias(port) : port->rail.info.ip;
}

static void add_flow(struct chaos *chaos)
{
	struct world *world = chaos->world;
	struct flow_plan plan = { .from = any_node(world) };

	if (chaos->flow_count == FLOWS_MAX)
		return;
	do
		plan.to = any_node(world);
	while (plan.to == plan.from);
	plan.address = any_address(world, plan.from, plan.to);
	plan.bytes = world_between(world, 1, world_chance(world, 0.02) ? MIB(8) : KIB(800));
	plan.start = -world_below(world, plan.bytes) + (world_below(world, 3) << 63);
	if (world_chance(world, 0.5)) {
		plan.memory = &queue_memory;
		plan.bytes = roundup(plan.bytes, 8);
		plan.start = 0;
	}
	plan.queue_bytes = world_between(world, plan.bytes / 64 + 1, plan.bytes + 1);
	plan.span_bytes = world_between(world, 200, KIB(64));
	if (world_chance(world, 0.5)) {
		plan.write_bytes = world_between(world, plan.bytes / 50 + 1, plan.bytes + 1);
		plan.write_pause_ns = world_between(world, USEC(1), 10 * chaos->rtt_ns);
	}
	if (world_chance(world, 0.2))
		plan.accept_after_ns = world_between(world, USEC(1), SEC(1));
	if (world_chance(world, 0.05))
		plan.quit_after_bytes = 1 + world_below(world, plan.bytes);
	plan.user = (uint32_t)world_below(world, 3);
	plan.renews = world_chance(world, 0.1);

	struct flow *flow = chaos->flows[chaos->flow_count++] = flow_open(plan);
	flow->is_stalled = world_chance(world, 0.1);
}

static uint64_t outage_ns(struct chaos *chaos, struct node *node)
{
	if (world_chance(chaos->world, 0.92))
		return world_between(chaos->world, USEC(10), OUTAGE_MAX_NS);
	chaos->doomed[node->index] = true;
	return world_between(chaos->world, PEER_TIMEOUT_NS / 2, 3 * PEER_TIMEOUT_NS);
}

static void partition(struct chaos *chaos, struct node *node)
{
	struct world *world = chaos->world;
	unsigned ports = 1 + world_below(world, (1 << node->port_count) - 1);
	unsigned ways = 1 + world_below(world, 3);

	for (unsigned i = 0; i < node->port_count; i++) {
		node->ports[i].wire.deaf = ports >> i & 1 && ways & 1;
		node->ports[i].wire.mute = ports >> i & 1 && ways & 2;
	}
	world_run(world, outage_ns(chaos, node));
	for (unsigned i = 0; i < node->port_count; i++)
		node->ports[i].wire.deaf = node->ports[i].wire.mute = false;
}

static void restart(struct chaos *chaos, struct node *node)
{
	struct node *other = any_node(chaos->world);

	node_stop(node);
	if (world_chance(chaos->world, 0.15)) {
		chaos->doomed[node->index] = true;
		node_reboot(node);
	}
	world_run(chaos->world, outage_ns(chaos, node));
	if (world_chance(chaos->world, 0.3))
		node_stop(other);
	node_start(node);
	node_start(other);
}

static void cause_mishap(struct chaos *chaos)
{
	struct world *world = chaos->world;
	struct node *node = any_node(world);
	struct port *port = &node->ports[world_below(world, node->port_count)];

	switch (world_below(world, 8)) {
	case 0:
	case 1:
		restart(chaos, node);
		break;
	case 2:
		partition(chaos, node);
		break;
	case 3:
		node->stopped_until_ns = world->now_ns + world_between(world, USEC(10), SEC(1));
		break;
	case 4:
		port->wire.packet_max = world_between(world, 900, 9000);
		break;
	case 5:
		port_offer(port, !port->is_offered);
		break;
	case 6:
		port->wire = make_wire(world, chaos->rtt_ns);
		break;
	default:
		add_flow(chaos);
	}
}

static bool all_closed(const struct chaos *chaos, bool stalled_too)
{
	for (unsigned i = 0; i < chaos->flow_count; i++)
		if (!chaos->flows[i]->closed && (stalled_too || !chaos->flows[i]->is_stalled))
			return false;
	return true;
}

static void run_until_closed(struct chaos *chaos, bool stalled_too)
{
	for (uint64_t span_ns = chaos->rtt_ns; !all_closed(chaos, stalled_too); span_ns *= 2) {
		REQUIRE(chaos->world, span_ns < PATIENCE_NS);
		world_run(chaos->world, span_ns);
	}
}

static void check_ending(const struct chaos *chaos)
{
	struct world *world = chaos->world;

	for (unsigned i = 0; i < chaos->flow_count; i++) {
		const struct flow *flow = chaos->flows[i];
		bool may_fail = chaos->doomed[flow->plan.from->index] ||
				chaos->doomed[flow->plan.to->index] || flow->plan.quit_after_bytes;

		REQUIRE(world, flow->error || flow_is_complete(flow));
		if (!may_fail && (flow->error || flow->lost_error || !flow->saw_close))
			world_fail(world, "flow from node %u to %s: error %d, %d at its receiver",
				   flow->plan.from->index + 1, ip_format(&flow->plan.address).text,
				   flow->error, flow->lost_error);
		REQUIRE(world, !flow->in);
	}
	for (unsigned i = 0; i < world->node_count; i++) {
		REQUIRE(world, node_counter(&world->nodes[i], "links") == 0);
		REQUIRE(world, mesh_deadline(world->nodes[i].mesh) == NEVER);
	}
}

static void run_seed(uint64_t seed)
{
	struct world *world = world_new(seed, 2 + seed % 3, (struct wire){ 0 }, &flows_program);
	struct chaos chaos = { world, world_between(world, USEC(10), MSEC(200)) };
	bool encrypt = world_chance(world, 0.4);

	world->near_wrap = world_chance(world, 0.5);
	for (unsigned i = 0; i < world->node_count; i++)
		make_node(&chaos, &world->nodes[i], encrypt);
	world_start(world);
	for (uint64_t left = 1 + world_below(world, 5); left; left--)
		add_flow(&chaos);
	for (uint64_t left = world_below(world, MISHAPS_MAX + 1); left; left--) {
		world_run(world, world_between(world, chaos.rtt_ns / 4, 30 * chaos.rtt_ns));
		cause_mishap(&chaos);
	}
	run_until_closed(&chaos, false);
	for (unsigned i = 0; i < chaos.flow_count; i++)
		flow_stall(chaos.flows[i], false);
	run_until_closed(&chaos, true);
	world_run(world, 8 * PEER_TIMEOUT_NS);
	check_ending(&chaos);
	flows_free(world);
}

int main(int argc, char **argv)
{
	if (argc != 3) {
		fputs("usage: sim-chaos FIRST COUNT\n", stderr);
		return 2;
	}
	uint64_t first = strtoull(argv[1], NULL, 10), count = strtoull(argv[2], NULL, 10);

	for (uint64_t seed = first; seed < first + count; seed++)
		run_seed(seed);
	printf("%" PRIu64 " seeds passed\n", count);
	return 0;
}
