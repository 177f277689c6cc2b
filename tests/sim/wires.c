/* The simulation's rails, and what its wires do to packets. */
#include "proto/packet.h"
#include "tests/sim/world.h"

#include <stdio.h>

enum {
	BURST_BYTES = 65000,
	BURST_PACKETS = 64,
	/* Hardware lends slots of its own size. */
	SLOT_PADDING = 64,
	FRAMING_BYTES = 42,
	ALIAS_BIT = 0x80,
};

struct sim_route {
	struct route route;
	struct port *port;
	struct ip from, to;
};

static struct {
	const struct route *route;
	size_t packet_len;
	struct burst burst;
	uint8_t bytes[BURST_BYTES + BURST_PACKETS * SLOT_PADDING];
} loan;

static struct ip address_of(unsigned node, unsigned port)
{
	return (struct ip){ { [10] = 0xff, 0xff, 10, port, (node + 1) >> 8, (node + 1) & 0xff } };
}

struct ip port_alias(const struct port *port)
{
	struct ip ip = port->rail.info.ip;

	ip.bytes[14] |= ALIAS_BIT;
	return ip;
}

static struct port *port_at(struct world *world, const struct ip *ip)
{
	unsigned node = ((ip->bytes[14] & ~ALIAS_BIT) << 8 | ip->bytes[15]) - 1;

	if (node >= world->node_count || ip->bytes[13] >= world->nodes[node].port_count)
		return NULL;
	return &world->nodes[node].ports[ip->bytes[13]];
}

struct packet *packet_copy(const struct packet *packet)
{
	return memcpy(malloc(sizeof(*packet) + packet->len), packet, sizeof(*packet) + packet->len);
}

static bool is_lost(struct world *world, struct port *port, size_t len)
{
	const struct wire *wire = &port->wire;

	if (world_chance(world, wire->burst_loss))
		port->burst_left = world_between(world, 2, 100);
	if (port->burst_left) {
		port->burst_left--;
		return true;
	}
	return wire->deaf || (wire->packet_max && len > wire->packet_max) ||
	       world_chance(world, wire->loss);
}

uint64_t port_pass_bottleneck(struct port *port, size_t len)
{
	const struct world *world = port->node->world;
	const struct wire *wire = &port->wire;
	uint64_t start_ns = MAX(world->now_ns, port->busy_until_ns);

	if (!wire->bits_per_s)
		return world->now_ns;

	double ns_per_byte = 8e9 / (double)wire->bits_per_s;
	if (wire->queue_bytes &&
	    (double)(start_ns - world->now_ns) / ns_per_byte > (double)wire->queue_bytes) {
		port->overflows++;
		return 0;
	}
	port->busy_until_ns = start_ns + (uint64_t)((double)(len + FRAMING_BYTES) * ns_per_byte);
	return wire->polices ? world->now_ns : port->busy_until_ns;
}

void wires_carry(struct world *world, const struct packet *packet)
{
	struct port *port = port_at(world, &packet->to);

	if (!port || is_lost(world, port, packet->len))
		return;
	const struct wire *wire = &port->wire;
	uint64_t due_ns = port_pass_bottleneck(port->behind ?: port, packet->len);
	bool is_damaged = world_chance(world, wire->corruption);

	/* Clear text has only the UDP checksum to guard it, which drops the packet. */
	if (!due_ns || (is_damaged && !port->node->settings.encrypt))
		return;
	due_ns += wire->delay_ns + world_below(world, wire->jitter_ns);
	due_ns = port->last_arrival_ns = MAX(due_ns, port->last_arrival_ns + 1);
	port->packets_in++;
	port->bytes_in += packet->len;
	do {
		struct packet *copy = packet_copy(packet);
		bool is_late = world_chance(world, wire->reordering);

		copy->port = port;
		if (is_damaged)
			copy->bytes[world_below(world, copy->len)] ^= 1 << world_below(world, 8);
		world_schedule(world, copy,
			       due_ns + world_below(world, is_late * wire->reorder_ns));
	} while (world_chance(world, wire->duplication));
}

static struct route *new_route(struct rail *rail, struct port *port, struct ip from, struct ip to)
{
	struct sim_route *route = malloc(sizeof(*route));

	*route = (struct sim_route){ { rail, port->rail.info.packet_max }, port, from, to };
	return &route->route;
}

static struct route *route_open(struct rail *rail, const struct rail_info *remote)
{
	return new_route(rail, CONTAINER_OF(rail, struct port, rail), rail->info.ip, remote->ip);
}

static struct route *route_between(struct rail *rail, const struct ends *ends)
{
	const struct ip *from = &ends->local, *to = &ends->remote;
	struct node *node = CONTAINER_OF(rail, struct node, home);
	struct port *port = &node->ports[to->bytes[13] < node->port_count ? to->bytes[13] : 0];

	return new_route(rail, port, ip_is_none(from) ? port->rail.info.ip : *from, *to);
}

static void route_close(struct route *route)
{
	free(route);
}

static bool claim(struct route *route, enum channel channel, size_t packet_len, struct burst *burst)
{
	struct port *port = ((struct sim_route *)route)->port;
	struct world *world = port->node->world;

	REQUIRE(world, packet_len <= route->rail->info.packet_max);
	REQUIRE(world, channel == CHANNEL_DATA || packet_len <= PRIORITY_PACKET_MAX);
	if (world_chance(world, port->refusal))
		return false;
	loan.route = route;
	loan.packet_len = packet_len;
	*burst = loan.burst = (struct burst){
		.base = loan.bytes,
		.stride = packet_len + (route->rail->info.kind == RAIL_UDP ? 0 : SLOT_PADDING),
		.capacity = MIN(BURST_BYTES / packet_len, BURST_PACKETS),
	};
	return true;
}

static void send_claimed(struct route *route, enum channel channel, unsigned count, size_t last_len)
{
	const struct sim_route *way = (struct sim_route *)route;
	struct world *world = way->port->node->world;
	AUTO_FREE struct packet *packet = malloc(sizeof(*packet) + loan.packet_len);

	REQUIRE(world, route == loan.route && count && count <= loan.burst.capacity);
	REQUIRE(world, last_len && last_len <= loan.packet_len);
	loan.route = NULL;
	way->port->packets_out += count;
	for (unsigned i = 0; i < count && !way->port->wire.mute; i++) {
		*packet = (struct packet){ .from = way->from,
					   .to = way->to,
					   .len = i + 1 < count ? loan.packet_len : last_len };
		memcpy(packet->bytes, loan.bytes + i * loan.burst.stride, packet->len);
		if (!world->tap || world->tap(world, packet))
			wires_carry(world, packet);
	}
}

static void flush(struct rail *rail)
{
	loan.route = NULL;
}

static const struct rail_ops ops = { .route_open = route_open,
				     .route_between = route_between,
				     .route_close = route_close,
				     .claim = claim,
				     .send = send_claimed,
				     .flush = flush };

void wires_attach(struct node *node)
{
	node->home = (struct rail){
		&ops, { RAIL_UDP, TIER_KERNEL, .packet_max = PACKET_MAX }, "home", .one_queue = true
	};
}

void wires_attach_port(struct port *port)
{
	unsigned index = port - port->node->ports;

	port->rail.ops = &ops;
	port->rail.one_queue = port->rail.info.kind == RAIL_UDP;
	port->rail.info.tier = tier_of(port->rail.info.kind);
	port->rail.info.ip = address_of(port->node->index, index);
	port->rail.info.prefix_bits = 112;
	port->rail.info.packet_max = ETHERNET_PACKET;
	snprintf(port->rail.name, sizeof(port->rail.name), "port%u", index);
}
