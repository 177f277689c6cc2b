/* The events that wait for xport_next_event(). */
#pragma once

#include "libclient/endpoint.h"

/* Does nothing unless the endpoint asked for @type. @error is a negative errno or 0. */
void event_post(struct xport *ep, enum xport_event_type type, int error,
		const struct xport_addr *addr);
bool event_take(struct xport *ep, struct xport_event *event);
void events_clear(struct xport *ep);
