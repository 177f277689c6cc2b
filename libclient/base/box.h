/* What the two ends of a fast box have in common: memory that the endpoints of a local flow share,
 * and a socket pair with which they wake each other. The daemon is not in its path. */
#pragma once

#include "libclient/wait/waiter.h"
#include "proto/control.h"
#include "shm/segment.h"

struct box_end {
	struct mapping mapping;
	struct box *shared;
	struct waiter *waiter;
	struct doorbell doorbell;
	uint32_t told;
};

/* Takes the socket out of @datagram. If this fails, the flow simply goes on through the daemon. */
int box_end_open(struct box_end *end, struct arena *arena, struct waiter *waiter,
		 const Control__BoxOffer *offer, struct control_datagram *datagram);
void box_end_close(struct box_end *end);
/* Wakes the other end if @need_wakeup asks for it, and returns whether it did. */
bool box_end_wake(struct box_end *end, const word32 *need_wakeup);

/* The daemon has taken it back, with nothing in it. The flow goes on by its slots. */
static inline bool box_is_taken(const struct box_end *end)
{
	return load_acquire(&end->shared->recall) == BOX_TAKEN;
}

static inline struct queue *box_queue(const struct box_end *end)
{
	return &end->shared->queue;
}
