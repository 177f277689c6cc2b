#include "provider/match/unexpected.h"

#include <stdlib.h>
#include <utlist.h>

/* Up to this length a list is quicker than a lookup. */
enum { SHORT_SEARCH = 16 };

struct mask_link {
	struct index_link link;
	struct unexpected *message;
};

void unexpected_add(struct unexpected_queue *queue, struct unexpected *message)
{
	message->links = NULL;
	DL_APPEND(queue->messages, message);
}

void unexpected_remove(struct unexpected_queue *queue, struct unexpected *message)
{
	for (size_t i = 0; message->links && i < INDEXED_MASKS; i++) {
		index_remove(&queue->masks[i].index, &message->links[i].link);
		if (queue->masks[i].newest == message)
			queue->masks[i].newest = message == queue->messages ? NULL : message->prev;
	}
	free(message->links);
	DL_DELETE(queue->messages, message);
}

static size_t slot_for(struct unexpected_queue *queue, struct mask mask)
{
	for (size_t i = 0; i < MIN(queue->masks_seen, INDEXED_MASKS); i++)
		if (mask_equals(queue->masks[i].mask, mask))
			return i;

	size_t slot = queue->masks_seen++ % INDEXED_MASKS;
	struct mask_index *index = &queue->masks[slot];
	for (struct unexpected *message = queue->messages; message && message->links;
	     message = message->next)
		index_remove(&index->index, &message->links[slot].link);
	*index = (struct mask_index){ mask };
	return slot;
}

/* With no memory for it, the message stays unindexed, and so do all newer ones. */
static bool pass_over(struct unexpected_queue *queue, size_t slot, struct unexpected *message)
{
	struct mask_index *index = &queue->masks[slot];

	message->links = message->links ?: calloc(INDEXED_MASKS, sizeof(*message->links));
	if (!message->links || !index_add(&index->index, mask_apply(index->mask, &message->pattern),
					  &message->links[slot].link))
		return false;
	message->links[slot].message = message;
	index->newest = message;
	return true;
}

static struct unexpected *search_far(struct unexpected_queue *queue, const struct pattern *pattern)
{
	size_t slot = slot_for(queue, mask_of(pattern));
	const struct mask_index *index = &queue->masks[slot];
	struct index_link *link = index_first(&index->index, mask_apply(index->mask, pattern));
	struct unexpected *message = index->newest ? index->newest->next : queue->messages;

	if (link)
		return CONTAINER(link, struct mask_link, link)->message;
	for (bool has_memory = true; message && !pattern_accepts(pattern, &message->pattern);
	     message = message->next)
		has_memory = has_memory && pass_over(queue, slot, message);
	return message;
}

struct unexpected *unexpected_search(struct unexpected_queue *queue, const struct pattern *pattern)
{
	struct unexpected *message = queue->messages;

	for (int i = 0; message && i < SHORT_SEARCH; i++, message = message->next)
		if (pattern_accepts(pattern, &message->pattern))
			return message;
	return message ? search_far(queue, pattern) : NULL;
}
