/* Event dispatchers for connections, sized so that they cannot overflow.
 *
 * dat_evd_resize() swaps the completion queue from under its endpoints, so a dispatcher never
 * grows. When all are full, another is added with room for every known peer, and at least for as
 * many connections as there are. Their number grows with the logarithm of the peers. */
#pragma once

#include "daemon/drivers/dapl/adapter.h"

struct dispatcher {
	LIST_ENTRY(dispatcher) entry;
	DAT_EVD_HANDLE completions, changes;
	uint64_t length; /* of completions */
	uint64_t members, capacity;
	bool drained;	 /* the last look found no completion */
	bool overflowed; /* it or another has, so it may lack events and takes no new members */
	bool holds_early;
	DAT_EVENT early; /* found on the way to sleep */
};

/* The most completions that one connection can have waiting. */
uint64_t dispatcher_share(const struct dapl_config *config);

/* Finds room for one more connection. */
DAT_RETURN dispatcher_join(struct adapter *adapter, struct dispatcher **joined);
/* The last to leave frees it. */
void dispatcher_leave(struct adapter *adapter, struct dispatcher *dispatcher);

bool dispatcher_next_completion(struct dispatcher *dispatcher, DAT_EVENT *event);
/* Makes the next completion ring the doorbell. False: there is one already. */
bool dispatcher_prepare_sleep(struct dispatcher *dispatcher);
/* Spares the library's thread a wake-up for every completion. */
void dispatcher_wake(struct dispatcher *dispatcher);
