#include "shm/queue.h"

#include <errno.h>

uint64_t fragment_length_for(uint64_t backlog, uint64_t limit)
{
	return round_up_to(MAX(MIN(backlog, limit / 4), 1), BLOCK_BYTES);
}

void queue_set_fragment(struct queue *queue, uint32_t index, const struct fragment_view *run)
{
	struct fragment *fragment = &queue->fragments[index % QUEUE_FRAGMENTS];

	store_relaxed(&fragment->start, run->start);
	store_relaxed(&fragment->block, (uint32_t)(run->offset / BLOCK_BYTES));
	store_relaxed(&fragment->length, (uint32_t)(run->end - run->start) |
						 (run->ends_record ? FRAGMENT_ENDS_RECORD : 0));
}

bool queue_get_fragment(const struct queue *queue, uint32_t index, uint64_t arena_size,
			struct fragment_view *run)
{
	const struct fragment *fragment = &queue->fragments[index % QUEUE_FRAGMENTS];
	uint32_t marked_length = load_relaxed(&fragment->length);
	uint64_t length = marked_length & ~UINT32_C(7);

	run->start = load_relaxed(&fragment->start);
	run->end = run->start + length;
	run->offset = (uint64_t)load_relaxed(&fragment->block) * BLOCK_BYTES;
	run->ends_record = marked_length & FRAGMENT_ENDS_RECORD;
	return run->start % 8 == 0 && run->end >= run->start && run->offset + length <= arena_size;
}

int queue_find(const struct queue *queue, uint32_t *index, uint64_t position, uint64_t arena_size,
	       struct fragment_view *run)
{
	/* Pairs with the release of the count: the fragments below it are written. */
	uint32_t count = load_acquire(&queue->fragment_count);

	if (count - *index > QUEUE_FRAGMENTS)
		return -EPROTO;
	for (; *index != count; ++*index) {
		if (!queue_get_fragment(queue, *index, arena_size, run))
			return -EPROTO;
		if (position < run->end && run->start < run->end)
			return position >= run->start ? 0 : -EPROTO;
	}
	return -EAGAIN;
}
