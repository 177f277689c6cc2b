/* Finds the flow for an address. A node and port normally has one, which serves both the plain
 * address and the one that names its holder. When the port changes hands there may be a flow for
 * each holder, and the plain address keeps to one of them: the *default*. */
#pragma once

#include "libclient/base/addr.h"
#include "libclient/send/failures.h"
#include "libclient/send/outflow.h"

struct destinations {
	struct xport_addr last_to;
	struct outflow *last; /* the flow for last_to */
	struct outflows *flows;
	struct destination *table;
	struct outflow *used; /* all that may have unconfirmed messages, and all in boxes */
	struct failures failures;
};

void destinations_init(struct destinations *destinations, struct outflows *flows);
/* Frees every flow, and leaves their backlogs to the daemon. */
void destinations_close(struct destinations *destinations);
/* @flow is what outflows_take_event() gave. */
void destinations_take_event(struct destinations *destinations, struct outflow *flow);

/* Gives the flow, freshly reviewed, or else NULL. Returns its failure, which may outlast it. */
int destinations_find(struct destinations *destinations, const struct xport_addr *to,
		      struct outflow **flow);
/* Finds or starts the flow, and readies it for sends to @to. */
int destinations_open(struct destinations *destinations, const struct xport_addr *to,
		      struct outflow **flow);
/* Makes the flow for @to the last used, if it is as a send to that address left it. */
void destinations_recall(struct destinations *destinations, const struct xport_addr *to);
/* @flow may be NULL. */
void destinations_set_last(struct destinations *destinations, struct outflow *flow,
			   const struct xport_addr *to);
/* Drops the backlog and clears the failure. -EBUSY: there is a reservation. */
int destinations_reset(struct destinations *destinations, const struct xport_addr *to);

/* The ticket of a flush that does not wait, and so needs no marks. */
#define FLUSH_NOW 0

/* @to is NULL for every flow. See outflow_mark(). */
void destinations_mark(struct destinations *destinations, const struct xport_addr *to,
		       uint64_t ticket);
/* Returns what the flush would. With -EAGAIN, *@flow is one that it waits for. */
int destinations_flushed(struct destinations *destinations, const struct xport_addr *to,
			 uint64_t ticket, struct outflow **flow);

/* The last flow used, if that was for @to. */
static inline struct outflow *destinations_last(const struct destinations *destinations,
						const struct xport_addr *to)
{
	return likely(addr_same(to, &destinations->last_to)) ? destinations->last : NULL;
}
