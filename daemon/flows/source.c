#include "daemon/flows/source.h"

#include "shm/dirty.h"

#include <errno.h>

enum { RECORDS_PER_PASS = 4096 };
/* The client may have freed the pages, and each would then take a fault. */
enum { DIRTY_LEN_MAX = 128 << 10 };

void source_init(struct source *source, struct queue *queue, struct arena *arena,
		 const uint64_t *arena_size, uint64_t confirmed)
{
	*source = (struct source){ .queue = queue,
				   .arena = arena,
				   .arena_size = arena_size,
				   .tail = confirmed,
				   .released = confirmed,
				   .fragments_done = load_relaxed(&queue->fragments_done) };
}

bool source_refresh(struct source *source)
{
	/* Pairs with the release in writer_publish(): all below the tail is written. */
	uint64_t tail = load_acquire(&source->queue->tail);

	if (tail < source->tail || tail % 8 || tail - source->tail > *source->arena_size)
		return false;
	source->tail = tail;
	return true;
}

static bool find(const struct source *source, uint64_t position, struct fragment_view *run)
{
	uint32_t index = source->fragments_done;

	if (position >= source->tail ||
	    queue_find(source->queue, &index, position, *source->arena_size, run) < 0)
		return false;
	run->end = MIN(run->end, source->tail);
	return true;
}

struct span source_bytes(const struct source *source, uint64_t position)
{
	struct fragment_view run;

	if (!find(source, position, &run) ||
	    arena_reach(source->arena, (struct extent){ run.offset, run.end - run.start }) < 0)
		return (struct span){ 0 };
	return (struct span){ arena_at(source->arena, run.offset) + (position - run.start),
			      run.end - position };
}

struct stream_need source_need(const struct source *source, uint64_t position)
{
	struct fragment_view run;

	if (!find(source, position, &run))
		return (struct stream_need){ 0 };
	return (struct stream_need){ run.start, run.end, source->tail };
}

static void publish_done(const struct source *source)
{
	/* Pairs with the acquire in writer_reclaim(). */
	store_release(&source->queue->fragments_done, source->fragments_done);
}

static void dirty_up_to(const struct source *source, uint64_t position)
{
	uint64_t at = position - MIN(position - source->released, DIRTY_LEN_MAX);

	for (struct span span; at < position && (span = source_bytes(source, at)).len;
	     at += span.len)
		dirty_lines(span.bytes, MIN(span.len, position - at));
}

void source_release(struct source *source, uint64_t position)
{
	struct fragment_view run;

	if (dirty_lines_pays(position - source->released, load_relaxed(&source->queue->writer_cpu)))
		dirty_up_to(source, position);
	source->released = position;
	queue_find(source->queue, &source->fragments_done, position, *source->arena_size, &run);
	publish_done(source);
	store_release(&source->queue->released, position);
}

void source_abandon(struct source *source)
{
	source->fragments_done = load_relaxed(&source->queue->fragment_count);
	publish_done(source);
}

int source_pass_within(const struct source *source, uint64_t *position, uint64_t confirmed,
		       uint32_t len_max)
{
	for (int i = 0; i < RECORDS_PER_PASS; i++) {
		if (*position == source->tail)
			return 0;

		struct span span = source_bytes(source, *position);
		if (span.len < RECORD_HEADER || *position % 8)
			return -EPROTO;

		uint32_t len = record_len_of(load_relaxed((const word64 *)span.bytes));
		if (record_size(len) > span.len)
			return -EPROTO;
		if (len > len_max && *position + record_size(len) > confirmed)
			return -EMSGSIZE;
		*position += record_size(len);
	}
	return -EAGAIN;
}
