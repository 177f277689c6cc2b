#include "provider/match/posted.h"

#include <stdlib.h>

/* Up to this length a list is quicker than a lookup. */
enum { SHORT_QUEUE = 16 };

struct mask_use {
	struct mask mask;
	size_t count;
	struct mask_use *prev, *next;
};

static struct pattern context_key(const void *context)
{
	return (struct pattern){ .source = context };
}

static struct mask_use *use_mask(struct posted_queue *queue, struct mask mask)
{
	struct mask_use *use = queue->masks;

	while (use && !mask_equals(use->mask, mask))
		use = use->next;
	if (!use) {
		use = malloc(sizeof(*use));
		if (!use)
			return NULL;
		*use = (struct mask_use){ mask };
		DL_APPEND(queue->masks, use);
	}
	use->count++;
	return use;
}

SLOW_PATH void posted_unindex(struct posted_queue *queue, struct posted *posted)
{
	index_remove(&queue->by_pattern, &posted->by_pattern);
	index_remove(&queue->by_context, &posted->by_context);
	if (!--posted->use->count) {
		DL_DELETE(queue->masks, posted->use);
		free(posted->use);
	}
	posted->use = NULL;
}

/* With no memory for it, the receive stays listed, and so do all newer ones. */
static void pass_over(struct posted_queue *queue, struct posted *posted)
{
	struct mask mask = mask_of(&posted->pattern);

	if (queue->count <= SHORT_QUEUE || posted != queue->listed)
		return;
	posted->use = use_mask(queue, mask);
	if (!posted->use)
		return;
	posted->order = ++queue->last_order;
	posted->by_pattern.bucket = posted->by_context.bucket = NULL;
	if (index_add(&queue->by_pattern, mask_apply(mask, &posted->pattern),
		      &posted->by_pattern) &&
	    index_add(&queue->by_context, context_key(posted->context), &posted->by_context))
		DL_DELETE(queue->listed, posted);
	else
		posted_unindex(queue, posted);
}

SLOW_PATH struct posted *posted_search(struct posted_queue *queue, const struct pattern *message)
{
	struct posted *oldest = NULL, *posted, *next;
	const struct mask_use *use;

	DL_FOREACH(queue->masks, use) {
		struct index_link *link =
			index_first(&queue->by_pattern, mask_apply(use->mask, message));

		posted = link ? CONTAINER(link, struct posted, by_pattern) : NULL;
		if (posted && (!oldest || posted->order < oldest->order))
			oldest = posted;
	}
	if (oldest)
		return oldest;
	DL_FOREACH_SAFE(queue->listed, posted, next) {
		if (pattern_accepts(&posted->pattern, message))
			return posted;
		pass_over(queue, posted);
	}
	return NULL;
}

struct posted *posted_with_context(struct posted_queue *queue, const void *context)
{
	struct index_link *link = index_first(&queue->by_context, context_key(context));
	struct posted *posted, *next;

	if (link)
		return CONTAINER(link, struct posted, by_context);
	DL_FOREACH_SAFE(queue->listed, posted, next) {
		if (posted->context == context)
			return posted;
		pass_over(queue, posted);
	}
	return NULL;
}
