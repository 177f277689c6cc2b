/* The wait object of a completion queue or a counter. */
#pragma once

#include "provider/resources/progress.h"

#include <rdma/fi_eq.h>

struct waiter {
	struct progress *progress;
	enum fi_wait_obj kind;
	bool wants_waking;
	unsigned sleepers;
	int event;    /* an eventfd, by which one thread's progress wakes another */
	int exported; /* what FI_GETWAIT gave out: an epoll on the event and the endpoints */
};

/* -FI_ENOSYS: no such kind of wait object is offered. */
int waiter_open(struct waiter *waiter, struct progress *progress, enum fi_wait_obj kind);
void waiter_close(struct waiter *waiter);
/* Serves FI_GETWAIT and FI_GETWAITOBJ. */
int waiter_control(struct waiter *waiter, int command, void *argument);
/* Ends the sleeps in progress, or else the next one. */
void waiter_wake(const struct waiter *waiter);

/* The rest need the domain's lock. */

/* To call when what a waiter waits for may have come about. */
static inline void waiter_notify(struct waiter *waiter)
{
	if (unlikely(waiter->wants_waking)) {
		waiter->wants_waking = false;
		waiter_wake(waiter);
	}
}

/* Makes progress, and sleeps without the lock, until @is_ready. With no descriptor it only polls.
 * -FI_ETIMEDOUT. */
int waiter_wait(struct waiter *waiter, bool (*is_ready)(const void *), const void *argument,
		int timeout_ms);
/* Readies the exported descriptor for a sleep. -FI_EAGAIN: there is work to do first. */
int waiter_arm(struct waiter *waiter);
