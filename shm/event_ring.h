/* A ring that tells the other side which slots have changed, so that idle flows cost no polling.
 * One poster, one taker, and all state in the ring: either may be replaced at any moment. It never
 * refuses: the item that fills it says "look at everything". */
#pragma once

#include "shm/word.h"

enum { EVENT_RING_SIZE = 512 };

enum ring_event_kind {
	RING_OUT_SLOT,
	RING_IN_SLOT,
	RING_FEED_SLOT,
	RING_POOL,   /* to the daemon: the send pool wants to grow */
	RING_NOTICE, /* to the client: a message waits on the control socket */
	RING_EVERYTHING,
};

struct ring_event {
	enum ring_event_kind kind;
	uint32_t slot;
};

struct event_ring {
	OWN_LINE word32 posted;
	OWN_LINE word32 taken;
	OWN_LINE word32 need_wakeup; /* the taker's */
	OWN_LINE word32 items[EVENT_RING_SIZE];
};

static inline bool event_ring_pending(const struct event_ring *ring)
{
	return load_acquire(&ring->posted) != load_relaxed(&ring->taken);
}

void event_ring_post(struct event_ring *ring, enum ring_event_kind kind, uint32_t slot);
bool event_ring_take(struct event_ring *ring, struct ring_event *item);
