/* The layout of the two kinds of shared file. Both are sealed memfds that the daemon creates.
 *
 * A *segment* is shared by one endpoint and the daemon: `struct segment`, the rest of its slots,
 * the arena that the client fills, and the one that the daemon fills. A *box* is shared by the two
 * ends of one local flow: `struct box`, then an arena. Only the structs are mapped from the start.
 */
#pragma once

#include "shm/arena.h"
#include "shm/event_ring.h"
#include "shm/feed_slot.h"
#include "shm/grant.h"
#include "shm/node_addresses.h"
#include "shm/queue.h"

/* Flows of one endpoint, in each direction. */
enum { SEGMENT_SLOTS = 32768, SEGMENT_FIRST_SLOTS = 256 };

/* As struct xport_addr. */
struct peer_address {
	uint8_t node[16];
	uint64_t incarnation;
	uint16_t port;
	uint16_t topic;
	uint32_t user; /* a user tag */
};

enum out_state {
	OUT_OPENING,
	OUT_OPEN,
	OUT_DORMANT, /* the receiver read all and closed; more would go to the port's next holder */
	OUT_ENDED,
};

enum out_closing { CLOSING_NOT, CLOSING_ABORT, CLOSING_RETIRE };

/* A slot is in use while `serial`, which its opener raises, differs from `freed`, which the other
 * side sets to it. The opener wipes all that follows them before the next use. */
struct slot_use {
	word32 serial, freed;
};

struct out_slot {
	struct slot_use use;

	/* The client's. */
	struct peer_address to;
	word64 pin, pinned_until; /* the stream up to there is for that incarnation alone */
	word32 largest;		  /* message so far */
	word32 wants_box;
	word32 closing;
	word32 user;	/* once set, the user tag that every receiver must have */
	word32 watches; /* it carries nothing, and only ends with its receiver */

	/* The daemon's. */
	OWN_LINE word32 state;
	word32 error;
	word64 receiver; /* its incarnation, once open */
	word64 receiver_consumed;
	word32 receiver_uid, message_max;
	word32 window; /* the backlog that keeps the path busy */

	OWN_LINE struct grant box_grant;
	struct queue queue;
};

enum in_state {
	IN_OPEN,
	IN_ENDED,	/* the sender lives on */
	IN_SENDER_GONE, /* `error` says how */
};

struct in_slot {
	struct slot_use use;

	/* The daemon's. */
	struct peer_address from;
	uint64_t origin; /* the first position */
	uint64_t order;	 /* rises with each flow */
	word32 state;
	word32 error;
	word64 box_granted; /* its sender's box has no fragment beyond this */

	struct queue queue;
};

struct slot_pair {
	struct out_slot out;
	struct in_slot in;
	struct feed_slot feed;
};

struct segment {
	/* The client's. */
	OWN_LINE word32 closed; /* in good order */
	word32 wants_progress;	/* wake it when any flow or the pool gains room */
	word32 client_cpu;
	word32 feed_slot_count;	      /* ever used */
	OWN_LINE word32 client_waits; /* so the daemon need not hand it the core */

	/* The daemon's. */
	OWN_LINE word32 fbox_threshold;
	word32 flows_allowed; /* outgoing, in all */
	word32 in_slot_count; /* ever used */
	word32 daemon_cpu, daemon_wants_coalescing;
	OWN_LINE struct shared_node_addresses addresses;

	OWN_LINE word32 progress; /* rises when a flow or the pool gains room */

	OWN_LINE struct grant grant;
	struct event_ring to_daemon, to_client;
	struct slot_pair first_slots[SEGMENT_FIRST_SLOTS]; /* use segment_slot() */
};

/* How the daemon takes an idle box back with no help from its sender. It marks the box, and a while
 * later takes it if the mark is still there, all has been read, and no send is under way. A sender
 * *claims* the box before each send, and clears the mark if it then sees one. Neither fences: the
 * while is half a second. */
enum box_recall { BOX_IN_USE, BOX_MARKED, BOX_TAKEN };

struct box {
	word32 accepted; /* the receiver has mapped it */
	word32 recall;
	OWN_LINE_PAIR word64 claimed; /* beyond the tail while a send is under way */
	struct queue queue;
};

#define SEGMENT_STRUCT_BYTES round_up_to(sizeof(struct segment), PAGE_BYTES_MAX)
#define MORE_SLOTS_BYTES                                                                           \
	round_up_to((SEGMENT_SLOTS - SEGMENT_FIRST_SLOTS) * sizeof(struct slot_pair),              \
		    PAGE_BYTES_MAX)
/* All that comes before the arenas. */
#define SEGMENT_HEAD_BYTES (SEGMENT_STRUCT_BYTES + MORE_SLOTS_BYTES)
#define BOX_HEAD_BYTES round_up_to(sizeof(struct box), PAGE_BYTES_MAX)

struct mapping {
	void *base;
	size_t size;
};

static inline bool slot_in_use(const struct slot_use *use)
{
	return load_acquire(&use->serial) != load_acquire(&use->freed);
}

/* Zeroes all of a slot but its use. */
void slot_wipe(struct slot_use *use, size_t slot_size);

/* Returns a sealed memfd. */
int shared_file_create(const char *name, uint64_t size);
/* Maps @size bytes, of which the first @open_size are accessible at once. */
int mapping_open(struct mapping *mapping, int fd, uint64_t size, uint64_t open_size);
void mapping_close(struct mapping *mapping);

/* One process's mapping of a segment, but for its arenas. */
struct segment_map {
	struct segment *segment;
	struct mapping mapping;
	struct region more_slots;
};

/* @fd must stay open, unless segment_map_anchor() follows. */
int segment_map_open(struct segment_map *map, int fd);
int segment_map_anchor(struct segment_map *map);
/* Also for one that is zeroed. */
void segment_map_close(struct segment_map *map);
/* The address is good until the map is closed. NULL: no such slot, or it cannot be mapped. */
struct slot_pair *segment_slot(struct segment_map *map, uint32_t index);

struct arena segment_send_arena(int fd, uint64_t size);
/* Its first part is for small fragments, and its second for large ones. */
struct arena segment_receive_arena(int fd, uint64_t size);
struct arena box_arena(int fd, uint64_t size);
