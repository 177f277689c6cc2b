/* A plain model of the daemon's flows, which checks every byte and every call that a mesh makes.
 *
 * What a real daemon keeps in shared memory lasts here in `struct flow`, through any restart. */
#pragma once

#include "tests/sim/memory.h"
#include "tests/sim/world.h"

enum { SPAN_MAX = 65536 };

struct flow_plan {
	struct node *from, *to;
	const struct memory *memory; /* NULL: a ring */
	struct ip address;	     /* none: that of the receiver's first port */
	uint32_t user;
	uint64_t start;	      /* the first position */
	uint64_t bytes;	      /* 0: it never ends */
	uint64_t write_bytes; /* queued at a time; 0: as many as fit */
	uint64_t write_pause_ns;
	uint64_t queue_bytes; /* at each end; 0: 256 KiB */
	uint64_t span_bytes;  /* memory is contiguous for this long; 0: 64 KiB */
	uint64_t accept_after_ns;
	uint64_t quit_after_bytes; /* the receiver then goes away; 0: it stays */
	bool renews;		   /* whenever all is confirmed */
	bool stays_open;
	/* Writes only what that flow has received, and @lead_bytes more. */
	struct flow *echoes;
	uint64_t lead_bytes;
};

struct flow {
	struct flow_plan plan;
	struct world *world;
	uint64_t id;
	void *memory;
	TAILQ_ENTRY(flow) sender_entry, receiver_entry;

	/* The sender. Counts are from the start. */
	uint64_t written, confirmed, write_ns;
	struct out_stream *out;
	bool accepted, closing, closed, may_send;
	int error;

	/* The receiver. */
	struct ip sender_address;
	uint64_t arrived, read, granted, offered_ns;
	struct in_stream *in;
	uint64_t known_by; /* the id of the node that accepted it */
	bool has_met_daemon, is_held, is_stalled, has_ended, saw_close;
	int lost_error;
};

extern const struct program flows_program;

struct flow *flow_open(struct flow_plan plan);
/* Whether every byte arrived and was confirmed. */
bool flow_is_complete(const struct flow *flow);
void flow_stall(struct flow *flow, bool stalled);
/* The node comes back with another id, and nothing of its flows. */
void node_reboot(struct node *node);
/* Also frees the world. */
void flows_free(struct world *world);
