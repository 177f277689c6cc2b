/* The initiator's half of a handshake. A link has at most one hello under way. */
#pragma once

#include "daemon/link/link.h"

/* Keeps trying until it is answered or cancelled. */
void hello_start(struct link *link);
void hello_cancel(struct link *link);
/* The peer is known to be up, so the next try need not wait. */
void hello_hurry(struct link *link);
void hello_run_timer(struct link *link);
/* Of two hellos that cross, that of the higher node id is answered. The other is passed over only
 * once, in case ours cannot get through. */
bool hello_prevails(struct link *link, uint64_t other_node_id);
void hello_on_welcome(struct link *link, const struct arrival *arrival, struct slice body);
