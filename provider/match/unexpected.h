/* Messages that wait for a receive, in the order of arrival.
 *
 * The first few are searched as a list. A receive that has to look further indexes the queue under
 * its own mask, which later receives with that mask need only bring up to date. */
#pragma once

#include "provider/match/index.h"

/* MPI uses five. Beyond this many, masks take turns at being indexed. */
enum { INDEXED_MASKS = 8 };

struct unexpected {
	struct unexpected *prev, *next;
	struct pattern pattern;
	struct mask_link *links; /* one for each indexed mask, or NULL */
};

struct mask_index {
	struct mask mask;
	struct index index;
	struct unexpected *newest; /* of those indexed, which are all up to it */
};

/* Starts zeroed. */
struct unexpected_queue {
	struct unexpected *messages;
	struct mask_index masks[INDEXED_MASKS];
	size_t masks_seen;
};

/* The caller has set the pattern. */
void unexpected_add(struct unexpected_queue *queue, struct unexpected *message);
void unexpected_remove(struct unexpected_queue *queue, struct unexpected *message);
struct unexpected *unexpected_search(struct unexpected_queue *queue, const struct pattern *pattern);

/* The oldest message that @pattern accepts, or NULL. It stays queued. */
static inline struct unexpected *unexpected_find(struct unexpected_queue *queue,
						 const struct pattern *pattern)
{
	return queue->messages ? unexpected_search(queue, pattern) : NULL;
}
