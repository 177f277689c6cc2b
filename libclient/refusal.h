/* Sends that were refused for want of room, kept so that the descriptor or a WRITABLE event can
 * say when there is some. */
#pragma once

#include "libclient/endpoint.h"

void refusal_note(struct xport *ep, const struct xport_addr *to, size_t len);
void refusal_forget(struct xport *ep, const struct xport_addr *to);
/* Posts the WRITABLE events that are due. */
void refusals_review(struct xport *ep);
/* For the arming of the descriptor: whether a refused flow has room and no event says so. */
bool refusals_fire_descriptor(struct xport *ep);
void refusals_clear(struct xport *ep);
