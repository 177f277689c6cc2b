/* An endpoint joins the library's parts, all under one lock. Each part knows only those below it:
 *
 *   libclient/        the public calls, and how they block
 *   feed/             publications, and subscriptions as sources for receive/
 *   send/, receive/   the two halves; they never wait, and know nothing of each other
 *   base/             the connection and its segment, the end of a box, events
 *   wait/             the lock, sleeping and the descriptor; it knows no flow */
#pragma once

#include "libclient/feed/feeds.h"
#include "libclient/receive/inflow.h"
#include "libclient/send/sender.h"

#include <errno.h>

struct xport {
	struct lock lock;
	struct receiver receiver;
	struct sender sender;
	struct inflows inflows;
	struct feeds feeds;
	struct connection connection;
	struct events events;
	struct waiter waiter;
	struct xport_options options;
	struct access_list allowed;

	/* For a program that polls in a loop of its own. */
	struct own_loop own_loop;
	unsigned empty_polls, quick_polls, yield_calls;
	struct {
		uint64_t sent, received;
	} last_look; /* for a reply */
};

/* Takes the lock, unless @ep cannot be used. */
static inline int endpoint_enter(struct xport *ep)
{
	if (unlikely(!ep))
		return -EINVAL;
	if (unlikely(lock_is_inherited(&ep->lock)))
		return -ECHILD;
	lock_take(&ep->lock);
	return 0;
}

static inline void endpoint_leave(struct xport *ep)
{
	lock_give(&ep->lock);
}

/* Hands the daemon's events to the parts that they concern. */
void endpoint_catch_up(struct xport *ep);
/* Tries once to find the next message. -ENOMSG: an event waits. -EBUSY: a view is held. */
int endpoint_peek(struct xport *ep, struct record *record);
