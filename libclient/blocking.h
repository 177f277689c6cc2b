/* How a call blocks: it tries, and on -EAGAIN calls wait_more() and tries again. The lock is let go
 * in between, so nothing found in one try lasts to the next. */
#pragma once

#include "libclient/endpoint.h"

struct wait {
	int timeout_ms;
	bool for_room; /* in our own flows, and not for a message */
	bool armed;
	uint32_t wake_count; /* when it armed */
	uint32_t interrupt_mark;
	struct wait_progress progress;
};

static inline bool timeout_valid(int timeout_ms)
{
	return timeout_ms >= -1 || timeout_ms == XPORT_POLL;
}

static inline bool timeout_waits(int timeout_ms)
{
	return timeout_ms && timeout_ms != XPORT_POLL;
}

/* Polls, yields or sleeps once. Returns 0 to try again, -EAGAIN when the time is up, or -EINTR. */
int wait_more(struct xport *ep, struct wait *wait);
/* Ends a wait whose call returns @result. -EAGAIN arms the descriptor. */
void wait_end(struct xport *ep, const struct wait *wait, ssize_t result);
uint64_t wait_elapsed_ns(const struct wait *wait);
