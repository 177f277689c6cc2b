#include "shm/writer.h"

#include "shm/clock.h"

#include <errno.h>

/* A second large record may queue behind the first, so that writing and reading overlap. */
enum { OVERLAP_SIZE_MAX = 64 << 20 };
/* Growth is asked for this far ahead, so that sends seldom wait for it. */
enum { ASK_AHEAD = 256 << 10 };
enum { PREPARE_STEP = 1 << 20 };
enum { FAST_STREAM_NS_PER_BYTE = 6 };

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
	allocator->asked |= end > load_relaxed(&grant->active);
}

/* The lowest free place for @size from @from on, outside what the daemon is trimming. */
static bool find_place(const struct allocator *allocator, uint64_t from, uint64_t size,
		       struct extent *extent)
{
	const struct extent *trim = &allocator->trim;

	if (!pool_find(&allocator->pool, from, size, extent))
		return false;
	if (extent_end(*extent) <= trim->offset || extent->offset >= extent_end(*trim))
		return true;
	return pool_find(&allocator->pool, extent_end(*trim), size, extent);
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
	    !find_place(allocator, allocator->lap_at, size, extent) || extent_end(*extent) > lap)
		return false;
	allocator_want(allocator, extent_end(*extent));
	return extent_end(*extent) <= load_acquire(&allocator->grant->granted) &&
	       !arena_reach(&allocator->arena, *extent);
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
	    (!find_place(allocator, 0, size, extent) || extent_end(*extent) > ceiling)) {
		/* The daemon tells of progress when its trim is over. */
		if (!allocator->trim.size)
			allocator_want(allocator, ceiling + 1);
		return -ENOBUFS;
	}
	allocator_want(allocator,
		       MIN(extent_end(*extent) + (size > ASK_AHEAD ? 0 : ASK_AHEAD), ceiling));
	if (extent_end(*extent) > load_acquire(&grant->granted)) {
		allocator->ungranted = *extent;
		return -ENOBUFS;
	}
	if (trims != allocator->trims)
		arena_forget(&allocator->arena, (struct extent){ 0, allocator->arena.size });
	allocator->trims = trims;
	allocator->lap_at = extent_end(*extent);
	if (arena_back(&allocator->arena, *extent) < 0)
		return -ENOMEM;
	return pool_take(&allocator->pool, *extent);
}

bool allocator_prepare(struct allocator *allocator)
{
	const struct grant *grant = allocator->grant;
	struct extent extent = allocator->ungranted;
	uint64_t at = extent.offset, end = extent_end(extent), granted;

	if (extent.size < PREPARE_STEP || arena_reach(&allocator->arena, extent) < 0)
		return false;
	while ((granted = load_acquire(&grant->granted)) < end && at < end &&
	       !load_relaxed(&grant->starved) &&
	       !arena_back(&allocator->arena, (struct extent){ at, MIN(PREPARE_STEP, end - at) }))
		at = MIN(at + PREPARE_STEP, end);
	if (granted >= end)
		return true;

	/* No quota counts these. */
	uint64_t from = MAX(granted, extent.offset);
	if (from < at)
		arena_release(&allocator->arena, (struct extent){ from, at - from });
	return false;
}

static void allocator_enter(struct allocator *allocator)
{
	struct grant *grant = allocator->grant;

	allocator->trim = allocator->ungranted = (struct extent){ 0 };
	if (grant_enter(&grant->allocating, &grant->trimming))
		return;

	/* If these are of two trims, the first is over, and the second gives way to our flag. */
	uint64_t start = load_acquire(&grant->trim_start), end = load_acquire(&grant->trim_end);
	allocator->trim = (struct extent){ start, end - MIN(start, end) };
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
	writer->cursor = arena_at(&writer->allocator->arena, extent.offset);
	writer->held[writer->count % QUEUE_FRAGMENTS] = extent;
	store_relaxed((word64 *)writer->cursor, 0);
	queue_set_fragment(writer->queue, writer->count, &writer->last);
	store_release(&writer->queue->fragment_count, ++writer->count);
	if (writer->allocator->pool.taken_count == writer->count - writer->first)
		arena_unmap_old(&writer->allocator->arena); /* no other writer has a cursor */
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

static uint64_t extent_size_for(uint64_t length)
{
	return round_up_to(length + RECORD_HEADER, BLOCK_BYTES);
}

static int add_fragment(struct writer *writer, uint64_t size, uint64_t length, uint64_t lap)
{
	struct allocator *allocator = writer->allocator;
	struct extent extent;

	writer_reclaim(writer);
	if (writer->count - writer->first == QUEUE_FRAGMENTS)
		return -EAGAIN;
	allocator_enter(allocator);

	int r = allocator_take(allocator, extent_size_for(length), lap, &extent);
	/* A shorter fragment may fit what there is, or at least what there can be. */
	uint64_t usable = MIN(load_relaxed(&allocator->grant->granted),
			      load_relaxed(&allocator->grant->ceiling));
	uint64_t modest = MAX(size, usable / 8 & ~UINT64_C(7));
	if ((r == -ENOBUFS || r == -EDQUOT) && modest < length)
		r = allocator_take(allocator, extent_size_for(length = modest), 0, &extent);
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
		int r = add_fragment(writer, size, choose_length(size, backlog, limits),
				     limits->lap);
		if (r < 0)
			return r;
	}
	writer->room = MIN(writer->last.end - writer->position,
			   MAX(size, limits->backlog - MIN(backlog, limits->backlog)));
	return 0;
}
