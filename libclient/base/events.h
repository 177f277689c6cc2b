/* The events that wait for xport_next_event(). */
#pragma once

#include "libclient/wait/waiter.h"
#include "libclient/xport.h"

struct events {
	STAILQ_HEAD(, event) queue;
	uint64_t wanted;
	struct waiter *waiter;
	bool has_lost_some; /* for lack of memory */
};

void events_init(struct events *events, uint64_t wanted, struct waiter *waiter);
void events_clear(struct events *events);
void events_add(struct events *events, const struct xport_event *added);
/* Does nothing unless @type is wanted. @error is a negative errno or 0. */
void events_post(struct events *events, enum xport_event_type type, int error,
		 const struct xport_addr *addr);
/* -EAGAIN: there is none. -ENOMEM, once: there would have been more. */
int events_take(struct events *events, struct xport_event *taken);

static inline bool events_pending(const struct events *events)
{
	return !STAILQ_EMPTY(&events->queue) || events->has_lost_some;
}

static inline bool events_want(const struct events *events, enum xport_event_type type)
{
	return events->wanted & type;
}
