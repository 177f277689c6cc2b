#include "libclient/base/events.h"

#include <errno.h>
#include <stdlib.h>

struct event {
	struct xport_event public;
	STAILQ_ENTRY(event) in_queue;
};

void events_init(struct events *events, uint64_t wanted, struct waiter *waiter)
{
	*events = (struct events){ STAILQ_HEAD_INITIALIZER(events->queue), wanted, waiter };
}

void events_add(struct events *events, const struct xport_event *added)
{
	struct event *event = malloc(sizeof(*event));

	if (event) {
		event->public = *added;
		STAILQ_INSERT_TAIL(&events->queue, event, in_queue);
	} else {
		events->has_lost_some = true;
	}
	waiter_wake_all(events->waiter);
}

void events_post(struct events *events, enum xport_event_type type, int error,
		 const struct xport_addr *addr)
{
	if (events_want(events, type))
		events_add(events, &(struct xport_event){ type, error, *addr });
}

int events_take(struct events *events, struct xport_event *taken)
{
	struct event *event = STAILQ_FIRST(&events->queue);

	if (!event) {
		int error = events->has_lost_some ? -ENOMEM : -EAGAIN;

		events->has_lost_some = false;
		return error;
	}
	STAILQ_REMOVE_HEAD(&events->queue, in_queue);
	*taken = event->public;
	free(event);
	return 0;
}

void events_clear(struct events *events)
{
	struct xport_event ignored;

	while (!events_take(events, &ignored))
		;
}
