/* Where a simulated flow's bytes lie at its two ends. Positions count from the flow's start.
 * The calls that only take note may be NULL. */
#pragma once

#include "daemon/link/stream.h"

struct flow;

struct memory {
	void (*open)(struct flow *flow);
	void (*close)(struct flow *flow);

	/* Queues bytes up to about @end, and returns how far they now reach. */
	uint64_t (*write)(struct flow *flow, uint64_t end);
	/* The sender's daemon is new. */
	void (*reopen)(struct flow *flow);
	struct span (*bytes)(struct flow *flow, uint64_t position);
	struct stream_need (*need)(struct flow *flow, uint64_t credit);
	void (*confirm)(struct flow *flow, uint64_t position);

	/* The flow is offered. @restarted: to a new daemon. */
	void (*accept)(struct flow *flow, bool restarted, uint64_t sender_confirmed);
	void (*note_need)(struct flow *flow, const struct stream_need *need);
	struct span (*room)(struct flow *flow, uint64_t position);
	void (*publish)(struct flow *flow, uint64_t position);
	/* Reads and checks what it can, unless the flow is stalled, and returns the credit. */
	uint64_t (*read)(struct flow *flow);
};

/* A ring of any size, whose positions may start anywhere. */
extern const struct memory ring_memory;
/* The product's own queues of messages, and its credit policy. The flow's length must be a
 * multiple of 8, and its start 0. */
extern const struct memory queue_memory;

/* What the flow holds at @position, and for 64 KiB on. It is never zero. */
uint8_t *flow_bytes_at(const struct flow *flow, uint64_t position);
