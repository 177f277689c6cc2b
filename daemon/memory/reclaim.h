/* The clock by which memory is taken back. While any pool is in use a *round* ends each second, and
 * what was not wanted in it is trimmed, in slices of bounded time. With nothing to take back, no
 * timer runs. */
#pragma once

#include "daemon/base/list.h"

#include <stdbool.h>

struct event_base;
struct reclaim;
struct reclaimable;

struct reclaim_ops {
	/* @quiet: it was not marked in this round. Returns whether it wants another all the same.
	 */
	bool (*end_round)(struct reclaimable *item, bool quiet);
	/* Returns whether there is more to do. */
	bool (*trim)(struct reclaimable *item);
};

/* Part of whatever has pools. Its owner sets the first two fields. */
struct reclaimable {
	struct reclaim *reclaim;
	const struct reclaim_ops *ops;
	bool used, round_is_over;
	TAILQ_ENTRY(reclaimable) in_marked, in_due;
};

/* NULL: no memory. */
struct reclaim *reclaim_new(struct event_base *events);
void reclaim_free(struct reclaim *reclaim);

/* It has used memory in this round. */
void reclaim_mark(struct reclaimable *item);
void reclaim_forget(struct reclaimable *item);
