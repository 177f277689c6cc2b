/* The flows that an endpoint receives, as sources for its receiver. A flow in a fast box is always
 * ready; the others become so by the daemon's events. */
#pragma once

#include "libclient/base/connection.h"
#include "libclient/base/events.h"
#include "libclient/receive/in_box.h"
#include "libclient/receive/receiver.h"
#include "shm/slot_table.h"

#include <errno.h>

struct inflows {
	struct receiver *receiver;
	const struct connection *connection;
	struct events *events;
	struct waiter *waiter;
	uint32_t message_max;
	struct slot_table slots; /* of the current attachment */
	struct origin *origins;
	struct in_boxes boxes;
	bool is_short_of_memory; /* so a flow is yet to be opened */
};

void inflows_init(struct inflows *inflows, struct receiver *receiver,
		  const struct connection *connection, struct events *events, struct waiter *waiter,
		  uint32_t message_max);
void inflows_close(struct inflows *inflows);

void inflows_take_event(struct inflows *inflows, uint32_t index);
void inflows_take_all_events(struct inflows *inflows);
void inflows_take_box(struct inflows *inflows, const Control__BoxOffer *offer,
		      struct control_datagram *datagram);
/* Posts @event once the last message from the endpoint @from has been read. False: it has no flow.
 */
bool inflows_post_after(struct inflows *inflows, const struct xport_addr *from,
			const struct xport_event *event);
/* @from has been paused, so the port's later holders need not wait for it. Returns whether there
 * are any. */
bool inflows_pass_over(struct inflows *inflows, const struct xport_addr *from);
/* The attachment is lost. What its flows hold can still be read. */
void inflows_lose(struct inflows *inflows);

/* For when no source has a message. -ENOMEM: a flow may have one, but cannot be opened. */
static inline int inflows_retry_unopened(struct inflows *inflows)
{
	if (unlikely(inflows->is_short_of_memory) && inflows->connection->attachment) {
		inflows_take_all_events(inflows);
		return inflows->is_short_of_memory ? -ENOMEM : 0;
	}
	return -EAGAIN;
}

/* Asks the senders to ring. Returns whether any flag was hot. */
static inline bool inflows_arm(struct inflows *inflows)
{
	return in_boxes_arm(&inflows->boxes);
}
