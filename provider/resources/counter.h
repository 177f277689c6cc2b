/* A counter of operations that have completed, and of those that have failed. */
#pragma once

#include "provider/resources/waiter.h"

struct counter {
	struct fid_cntr fid;
	uint64_t successes, errors;
	uint64_t successes_seen, errors_seen; /* by the program */
	unsigned bindings;
	struct waiter waiter;
};

int counter_open(struct progress *progress, const struct fi_cntr_attr *attr, struct fid_cntr **fid,
		 void *context);
/* fi_trywait(). */
int counter_try_wait(struct counter *counter);

/* @counter may be NULL. Needs the domain's lock. */
static inline void counter_count(struct counter *counter, int error)
{
	if (!counter)
		return;
	if (error)
		counter->errors++;
	else
		counter->successes++;
	waiter_notify(&counter->waiter);
}
