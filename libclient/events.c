#include "libclient/events.h"

#include "libclient/wait.h"

#include <stdlib.h>

struct event {
	struct xport_event public;
	STAILQ_ENTRY(event) in_queue;
};

void event_post(struct xport *ep, enum xport_event_type type, int error,
		const struct xport_addr *addr)
{
	struct event *event = ep->options.events & type ? malloc(sizeof(*event)) : NULL;

	if (!event)
		return;
	event->public = (struct xport_event){ type, error, *addr };
	STAILQ_INSERT_TAIL(&ep->events, event, in_queue);
	waiting_stir(ep);
}

bool event_take(struct xport *ep, struct xport_event *taken)
{
	struct event *event = STAILQ_FIRST(&ep->events);

	if (!event)
		return false;
	STAILQ_REMOVE_HEAD(&ep->events, in_queue);
	*taken = event->public;
	free(event);
	return true;
}

void events_clear(struct xport *ep)
{
	struct xport_event ignored;

	while (event_take(ep, &ignored))
		;
}
