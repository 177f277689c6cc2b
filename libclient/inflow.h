/* The flows that an endpoint receives. Those that may have a message are *ready*, and take turns.
 * A flow in a fast box always is; the others become so by the daemon's news. */
#pragma once

#include "libclient/box.h"
#include "libclient/endpoint.h"
#include "shm/reader.h"

/* Messages that a flow may give in a row. */
enum { TURN_MESSAGES = 64 };

struct inflow {
	struct reader reader; /* the slot's, then the box's */
	struct xport_addr from;
	struct attachment *attachment;
	struct in_slot *slot;
	uint32_t index;
	struct fast_box *box;
	uint64_t last_position; /* beyond which a closed box cannot honestly hold anything */
	struct origin *origin;
	struct inflow *older, *newer; /* from the same node and port */
	struct inflow *prev, *next;   /* in the ring; NULL if not ready */
};

/* Finds the next message and leaves it queued, in the flow that is then `current`. */
int inflows_peek(struct xport *ep, struct record *record);
void inflow_consume(struct xport *ep, struct inflow *flow, const struct record *record);

void inflow_take_event(struct xport *ep, uint32_t index);
void inflows_take_all_events(struct xport *ep);
void inflow_take_box(struct xport *ep, const Control__BoxOffer *offer,
		     struct control_datagram *datagram);
void inflows_close(struct xport *ep);
