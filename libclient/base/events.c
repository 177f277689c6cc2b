#include "libclient/base/events.h"

#include <stdlib.h>

struct event {
	struct xport_event public;
	STAILQ_ENTRY(event) in_queue;
};

void events_init(struct events *events, uint64_t wanted, struct waiter *waiter)
{
	*events = (struct events){ STAILQ_HEAD_INITIALIZER(events->queue), wanted, waiter };
}

void events_post(struct events *events, enum xport_event_type type, int error,
		 const struct xport_addr *addr)
{
	struct event *event = events_want(events, type) ? malloc(sizeof(*event)) : NULL;

	if (!event)
		return;
	event->public = (struct xport_event){ type, error, *addr };
	STAILQ_INSERT_TAIL(&events->queue, event, in_queue);
	waiter_wake_all(events->waiter);
}

bool events_take(struct events *events, struct xport_event *taken)
{
	struct event *event = STAILQ_FIRST(&events->queue);

	if (!event)
		return false;
	STAILQ_REMOVE_HEAD(&events->queue, in_queue);
	*taken = event->public;
	free(event);
	return true;
}

void events_clear(struct events *events)
{
	struct xport_event ignored;

	while (events_take(events, &ignored))
		;
}
