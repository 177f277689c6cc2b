/* The connection to the daemon and the segment that it brings. A daemon's restart does not touch
 * either. If the connection ends, the endpoint's state is gone, and it attaches again. */
#pragma once

#include "libclient/endpoint.h"

/* Waits for the first attachment. */
int connection_open(struct xport *ep);
void connection_close(struct xport *ep);
/* Acts on whatever the socket holds. */
void connection_read(struct xport *ep);
/* Connects again if that is due. Returns when it next will be, or UINT64_MAX. */
uint64_t connection_retry(struct xport *ep, uint64_t now_ns);

struct attachment *attachment_hold(struct attachment *attachment);
void attachment_drop(struct attachment *attachment);
/* Posts news, and wakes the daemon if it sleeps. */
void daemon_tell(struct xport *ep, enum ring_event_kind kind, uint32_t slot);
