/* A simulated cluster: real meshes on imaginary wires, in virtual time.
 *
 * Everything follows from the seed. Node n's port p has the address 10.p.0.0 + n + 1 in a /16, and
 * answers to 10.p.128.0 + n + 1 too. All that a wire does to packets, it does on the way in. */
#pragma once

#include "daemon/base/util.h"
#include "daemon/crypto/key.h"
#include "daemon/link/inspect.h"
#include "daemon/link/timers.h"

#include <sys/queue.h>

enum { PORTS_MAX = 3, ETHERNET_PACKET = 1472 };

#define MBIT(n) (UINT64_C(1000000) * (n))

struct wire {
	uint64_t bits_per_s;  /* 0: no limit */
	uint64_t queue_bytes; /* 0: no limit */
	bool polices;	      /* drops what exceeds the rate and the queue, but delays nothing */
	uint64_t delay_ns, jitter_ns, reorder_ns;
	double loss, burst_loss, duplication, reordering, corruption;
	uint32_t packet_max; /* larger ones vanish; 0: no limit */
	bool deaf, mute;     /* nothing comes in, or goes out */
};

struct port {
	struct rail rail;
	struct node *node;
	struct wire wire;
	struct port *behind; /* whose bottleneck it shares, if not its own */
	bool is_offered;     /* to the mesh */
	double refusal;	     /* the chance that it has no room for a burst */
	uint64_t busy_until_ns, last_arrival_ns;
	unsigned burst_left;
	uint64_t packets_in, bytes_in, overflows, packets_out;
};

struct event {
	struct timer timer;
	struct node *node;
	bool is_packet;
};

struct packet {
	struct event event;
	STAILQ_ENTRY(packet) entry;
	struct port *port;
	struct ip from, to;
	size_t len;
	uint8_t bytes[];
};

/* What runs on a node beside its mesh. */
struct program {
	struct stream_host *(*start)(struct node *node); /* before there is a mesh */
	void (*resume)(struct node *node);		 /* after */
	void (*stop)(struct node *node);		 /* the mesh has gone */
	/* Runs in each turn, and returns when it next needs one. */
	uint64_t (*step)(struct node *node);
};

struct node {
	struct world *world;
	unsigned index;
	uint64_t id;
	uint64_t clock_ahead_ns; /* of the world's */
	struct mesh *mesh;	 /* NULL while the daemon is down */
	struct mesh_settings settings;
	struct keyring *keys; /* NULL: the world's key */
	struct rail home;
	struct port ports[PORTS_MAX];
	unsigned port_count;
	const struct program *program;
	void *state; /* the program's */

	struct event turn;
	STAILQ_HEAD(, packet) inbox;
	uint64_t stopped_until_ns; /* descheduled */
	uint64_t last_turn_ns, pause_ns;
	bool is_awake;
	uint64_t turns;
};

struct world {
	uint64_t seed, state;
	uint64_t now_ns;
	struct mesh_random random;
	bool near_wrap; /* packet numbers start just below 2^32 */
	struct cluster_key key;
	struct timers events;
	struct node *nodes;
	unsigned node_count;
	/* Sees each packet as it leaves, and may change it. False drops it. */
	bool (*tap)(struct world *world, struct packet *packet);
	void *tap_state;
};

/* Each node has one kernel UDP port on @wire, and is down. */
struct world *world_new(uint64_t seed, unsigned node_count, struct wire wire,
			const struct program *program);
void world_free(struct world *world);
void world_start(struct world *world);
void world_run(struct world *world, uint64_t span_ns);
/* Prints the seed, the time and the links, and aborts. */
_Noreturn void world_fail(const struct world *world, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

uint64_t world_below(struct world *world, uint64_t bound);
/* Spread evenly over the orders of magnitude. */
uint64_t world_between(struct world *world, uint64_t low, uint64_t high);
bool world_chance(struct world *world, double probability);
struct cluster_key world_make_key(struct world *world);

/* Add ports while the node is down, or offer them afterwards. */
struct port *node_add_port(struct node *node, enum rail_kind kind, uint32_t speed_mbps);
void port_offer(struct port *port, bool offered);
struct ip port_alias(const struct port *port);
void node_start(struct node *node);
void node_stop(struct node *node);
/* Stops a node that was cut off in the middle of a call, and so frees nothing of it. */
void node_abandon(struct node *node);
void node_wake(struct node *node);
uint64_t node_counter(const struct node *node, const char *name);

static inline void mesh_inspect(const struct mesh *mesh, struct mesh_visitor *visitor)
{
	for (visitor->cursor = 0; mesh_inspect_slice(mesh, visitor);)
		;
}

static inline enum rail_tier tier_of(enum rail_kind kind)
{
	return kind == RAIL_UDP		 ? TIER_KERNEL
	       : kind == RAIL_FABRIC_UDP ? TIER_EMULATED
					 : TIER_HARDWARE;
}

/* For the wires. */
void wires_attach(struct node *node);
void wires_attach_port(struct port *port);
/* Returns when a packet of @len leaves the bottleneck, or 0 if its queue is full. */
uint64_t port_pass_bottleneck(struct port *port, size_t len);
/* Puts a copy of @packet on the wire that leads to its address. */
void wires_carry(struct world *world, const struct packet *packet);
struct packet *packet_copy(const struct packet *packet);
void world_schedule(struct world *world, struct packet *packet, uint64_t due_ns);

#define REQUIRE(world, condition)                                                                  \
	((condition) ? (void)0 : world_fail(world, "%s:%d: %s", __FILE__, __LINE__, #condition))
