/* Receives that wait for a message, in the order of posting.
 *
 * A short queue is searched as a list. In a long one, each receive that a search passes over goes
 * into an index, so that no later search passes it again: a search then costs one lookup for each
 * mask in use, of which MPI has a handful. */
#pragma once

#include "provider/match/index.h"

#include <utlist.h>

struct posted {
	struct posted *prev, *next;
	struct pattern pattern;
	void *context;
	struct mask_use *use; /* NULL, and the rest unset, until it is indexed */
	uint64_t order;
	struct index_link by_pattern, by_context;
};

/* Starts zeroed. The indexed receives are older than the listed ones. */
struct posted_queue {
	struct posted *listed;
	size_t count; /* of both kinds */
	struct mask_use *masks;
	struct index by_pattern, by_context;
	uint64_t last_order;
};

struct posted *posted_search(struct posted_queue *queue, const struct pattern *message);
/* The oldest receive with that context, or NULL. */
struct posted *posted_with_context(struct posted_queue *queue, const void *context);
void posted_unindex(struct posted_queue *queue, struct posted *posted);

/* The caller has set the pattern and the context. */
static inline void posted_add(struct posted_queue *queue, struct posted *posted)
{
	posted->use = NULL;
	DL_APPEND(queue->listed, posted);
	queue->count++;
}

static inline void posted_remove(struct posted_queue *queue, struct posted *posted)
{
	if (unlikely(posted->use))
		posted_unindex(queue, posted);
	else
		DL_DELETE(queue->listed, posted);
	queue->count--;
}

/* The oldest receive that accepts @message, or NULL. It stays queued. */
static inline struct posted *posted_find(struct posted_queue *queue, const struct pattern *message)
{
	if (likely(!queue->masks && queue->listed &&
		   pattern_accepts(&queue->listed->pattern, message)))
		return queue->listed;
	return posted_search(queue, message);
}
