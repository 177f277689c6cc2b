#include "shm/writer.h"

#include "shm/manners.h"

#include <errno.h>
#include <sched.h>

/* A second large record may queue behind the first, so that writing and reading overlap. */
enum { OVERLAP_SIZE_MAX = 64 << 20 };
/* Growth is asked for this far ahead, so that sends seldom wait for it. */
enum { ASK_AHEAD = 256 << 10 };
enum { FAST_STREAM_NS_PER_BYTE = 6 };
enum { TRIM_WAIT_NS = 5000000 };

int supply_init(struct supply *supply, struct arena arena, struct budget *budget)
{
	*supply = (struct supply){ .arena = arena, .budget = budget };
	return pool_init(&supply->pool, (struct extent){ 0, arena.size });
}

void supply_destroy(struct supply *supply)
{
	pool_destroy(&supply->pool);
	arena_destroy(&supply->arena);
}

static void supply_want(struct supply *supply, uint64_t end)
{
	struct budget *budget = supply->budget;
	uint32_t round = load_relaxed(&budget->round);

	if (round == load_relaxed(&budget->wanted_round) && end <= load_relaxed(&budget->wanted))
		return;
	store_relaxed(&budget->wanted, end);
	store_release(&budget->wanted_round, round);
	supply->asked |= end > load_relaxed(&budget->granted);
}

/* A line that is still in the reader's private cache is several times slower to write again. So a
 * fast stream goes round more memory than that cache holds, while a slow one stays small. */
static bool find_in_lap(struct supply *supply, uint64_t size, uint64_t lap, struct extent *extent)
{
	if (!lap)
		return false;

	uint64_t now_ns = clock_now_ns(), pause_ns = now_ns - supply->taken_ns;
	supply->taken_ns = now_ns;
	if (pause_ns > size * FAST_STREAM_NS_PER_BYTE ||
	    !pool_find(&supply->pool, supply->lap_at, size, extent) || extent_end(*extent) > lap)
		return false;
	supply_want(supply, extent_end(*extent));
	return extent_end(*extent) <= load_relaxed(&supply->budget->granted);
}

static int supply_take(struct supply *supply, uint64_t size, uint64_t lap, struct extent *extent)
{
	struct budget *budget = supply->budget;
	uint64_t ceiling = load_relaxed(&budget->ceiling);
	uint32_t trims = load_relaxed(&budget->trims);

	if (size > ceiling)
		return -EDQUOT;
	if (!find_in_lap(supply, size, MIN(lap, ceiling), extent) &&
	    (!pool_find(&supply->pool, 0, size, extent) || extent_end(*extent) > ceiling)) {
		supply_want(supply, ceiling + 1);
		return -ENOBUFS;
	}
	supply_want(supply, MIN(extent_end(*extent) + (size > ASK_AHEAD ? 0 : ASK_AHEAD), ceiling));
	if (extent_end(*extent) > load_relaxed(&budget->granted))
		return -ENOBUFS;
	if (trims != supply->trims)
		arena_forget(&supply->arena, (struct extent){ 0, supply->arena.size });
	supply->trims = trims;
	supply->lap_at = extent_end(*extent);
	if (arena_back(&supply->arena, *extent) < 0)
		return -ENOMEM;
	return pool_take(&supply->pool, *extent);
}

/* A trim is short and rare, so even a send that must not wait outwaits it. */
static bool supply_enter(struct supply *supply)
{
	uint64_t deadline_ns = 0;

	while (!budget_enter(&supply->budget->allocating, &supply->budget->trimming)) {
		deadline_ns = deadline_ns ?: clock_now_ns() + TRIM_WAIT_NS;
		if (clock_now_ns() > deadline_ns)
			return false;
		sched_yield();
	}
	return true;
}

void writer_init(struct writer *writer, struct queue *queue, struct supply *supply)
{
	*writer = (struct writer){ .queue = queue, .supply = supply };
}

static void free_up_to(struct writer *writer, uint32_t done)
{
	for (; writer->first != done; writer->first++)
		pool_give(&writer->supply->pool, writer->held[writer->first % QUEUE_FRAGMENTS]);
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
	writer->last = (struct run){ writer->position, writer->position + length, extent.offset };
	writer->cursor = writer->supply->arena.base + extent.offset;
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
	struct supply *supply = writer->supply;
	struct extent extent;

	writer_reclaim(writer);
	if (writer->count - writer->first == QUEUE_FRAGMENTS)
		return -EAGAIN;
	if (!supply_enter(supply))
		return -ENOBUFS;

	int r = supply_take(supply, round_up_to(length + RECORD_HEADER, BLOCK_BYTES), lap, &extent);
	if (!r)
		append(writer, extent, length);
	budget_leave(&supply->budget->allocating);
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
