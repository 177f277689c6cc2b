#include "shm/writer.h"

#include "shm/wait_policy.h"

#include <errno.h>
#include <sched.h>

/* A second large record may queue behind the first, so that writing and reading overlap. */
enum { OVERLAP_SIZE_MAX = 64 << 20 };
/* Growth is asked for this far ahead, so that sends seldom wait for it. */
enum { ASK_AHEAD = 256 << 10 };
enum { FAST_STREAM_NS_PER_BYTE = 6 };
enum { TRIM_WAIT_NS = 5000000 };

int allocator_init(struct allocator *allocator, struct arena arena, struct grant *grant)
{
	*allocator = (struct allocator){ .arena = arena, .grant = grant };
	return pool_init(&allocator->pool, (struct extent){ 0, arena.size });
}

void allocator_destroy(struct allocator *allocator)
{
	pool_destroy(&allocator->pool);
	arena_destroy(&allocator->arena);
}

static void allocator_want(struct allocator *allocator, uint64_t end)
{
	struct grant *grant = allocator->grant;
	uint32_t round = load_relaxed(&grant->round);

	if (round == load_relaxed(&grant->wanted_round) && end <= load_relaxed(&grant->wanted))
		return;
	store_relaxed(&grant->wanted, end);
	store_release(&grant->wanted_round, round);
	allocator->asked |= end > load_relaxed(&grant->granted);
}

/* A line that is still in the reader's private cache is several times slower to write again. So a
 * fast stream goes round more memory than that cache holds, while a slow one stays small. */
static bool find_in_lap(struct allocator *allocator, uint64_t size, uint64_t lap,
			struct extent *extent)
{
	if (!lap)
		return false;

	uint64_t now_ns = clock_now_ns(), pause_ns = now_ns - allocator->taken_ns;
	allocator->taken_ns = now_ns;
	if (pause_ns > size * FAST_STREAM_NS_PER_BYTE ||
	    !pool_find(&allocator->pool, allocator->lap_at, size, extent) ||
	    extent_end(*extent) > lap)
		return false;
	allocator_want(allocator, extent_end(*extent));
	return extent_end(*extent) <= load_relaxed(&allocator->grant->granted);
}

static int allocator_take(struct allocator *allocator, uint64_t size, uint64_t lap,
			  struct extent *extent)
{
	struct grant *grant = allocator->grant;
	uint64_t ceiling = load_relaxed(&grant->ceiling);
	uint32_t trims = load_relaxed(&grant->trims);

	if (size > ceiling)
		return -EDQUOT;
	if (!find_in_lap(allocator, size, MIN(lap, ceiling), extent) &&
	    (!pool_find(&allocator->pool, 0, size, extent) || extent_end(*extent) > ceiling)) {
		allocator_want(allocator, ceiling + 1);
		return -ENOBUFS;
	}
	allocator_want(allocator,
		       MIN(extent_end(*extent) + (size > ASK_AHEAD ? 0 : ASK_AHEAD), ceiling));
	if (extent_end(*extent) > load_relaxed(&grant->granted))
		return -ENOBUFS;
	if (trims != allocator->trims)
		arena_forget(&allocator->arena, (struct extent){ 0, allocator->arena.size });
	allocator->trims = trims;
	allocator->lap_at = extent_end(*extent);
	if (arena_back(&allocator->arena, *extent) < 0)
		return -ENOMEM;
	return pool_take(&allocator->pool, *extent);
}

/* A trim is short and rare, so even a send that must not wait outwaits it. */
static bool allocator_enter(struct allocator *allocator)
{
	uint64_t deadline_ns = 0;

	while (!grant_enter(&allocator->grant->allocating, &allocator->grant->trimming)) {
		deadline_ns = deadline_ns ?: clock_now_ns() + TRIM_WAIT_NS;
		if (clock_now_ns() > deadline_ns)
			return false;
		sched_yield();
	}
	return true;
}

void writer_init(struct writer *writer, struct queue *queue, struct allocator *allocator)
{
	*writer = (struct writer){ .queue = queue, .allocator = allocator };
}

static void free_up_to(struct writer *writer, uint32_t done)
{
	for (; writer->first != done; writer->first++)
		pool_give(&writer->allocator->pool, writer->held[writer->first % QUEUE_FRAGMENTS]);
}

void writer_destroy(struct writer *writer)
{
	free_up_to(writer, writer->count);
}

void writer_reclaim(struct writer *writer)
{
	/* Pairs with the reader's release: it has read all that it will of those fragments. */
	uint32_t done = load_acquire(&writer->queue->fragments_done) - writer->first;
	uint32_t finished = writer->count - writer->first - (writer->position < writer->last.end);

	free_up_to(writer, writer->first + MIN(done, finished));
}

bool writer_seal(struct writer *writer)
{
	if (writer->position == writer->last.end)
		return false;
	writer->last.end = writer->position;
	writer->room = 0;
	queue_set_fragment(writer->queue, writer->count - 1, &writer->last);
	/* Pairs with the acquire of a reader that polls here: it finds the new length. */
	store_release((word64 *)writer->cursor, record_header(RECORD_SEAL, 0));
	return true;
}

static void append(struct writer *writer, struct extent extent, uint64_t length)
{
	writer_seal(writer);
	writer->last = (struct fragment_view){ writer->position, writer->position + length,
					       extent.offset };
	writer->cursor = writer->allocator->arena.base + extent.offset;
	writer->held[writer->count % QUEUE_FRAGMENTS] = extent;
	store_relaxed((word64 *)writer->cursor, 0);
	queue_set_fragment(writer->queue, writer->count, &writer->last);
	store_release(&writer->queue->fragment_count, ++writer->count);
}

static uint64_t choose_length(uint64_t size, uint64_t backlog, const struct write_limits *limits)
{
	/* A lap is smoother in small steps. */
	uint64_t wish = MAX(limits->lap ? backlog / 8 : backlog, limits->fragment_min);
	uint64_t ordinary =
		fragment_length_for(MAX(wish, 4 * size), limits->backlog) - RECORD_HEADER;

	if (size <= ordinary / 2)
		return ordinary;
	return size + (limits->may_commit_less ? fragment_length_for(wish, limits->backlog) : 0);
}

static int add_fragment(struct writer *writer, uint64_t length, uint64_t lap)
{
	struct allocator *allocator = writer->allocator;
	struct extent extent;

	writer_reclaim(writer);
	if (writer->count - writer->first == QUEUE_FRAGMENTS)
		return -EAGAIN;
	if (!allocator_enter(allocator))
		return -ENOBUFS;

	int r = allocator_take(allocator, round_up_to(length + RECORD_HEADER, BLOCK_BYTES), lap,
			       &extent);
	if (!r)
		append(writer, extent, length);
	grant_leave(&allocator->grant->allocating);
	return r;
}

int writer_make_room(struct writer *writer, uint64_t size, const struct write_limits *limits)
{
	if (size <= writer->room)
		return 0;

	uint64_t backlog = writer_backlog(writer);
	if (backlog >= limits->backlog && (backlog > size || size > OVERLAP_SIZE_MAX))
		return -EAGAIN;
	if (size > writer->last.end - writer->position) {
		int r = add_fragment(writer, choose_length(size, backlog, limits), limits->lap);
		if (r < 0)
			return r;
	}
	writer->room = MIN(writer->last.end - writer->position,
			   MAX(size, limits->backlog - MIN(backlog, limits->backlog)));
	return 0;
}
