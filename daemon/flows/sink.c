#include "daemon/flows/sink.h"

#include <errno.h>
#include <string.h>

/* A sender's needs are met while its reader is less than this, or a window, behind. */
enum { HOLD_MIN = 512 << 10 };
/* Credit rises a step at a time, so that a huge message does not hold up the loop. The step is
 * shorter over new pages, each of which a hypervisor may take 50 us to supply. */
enum { BACKING_STEP = 1 << 20, NEW_PAGES_STEP = 128 << 10, BACKING_AHEAD = 16 << 20 };
/* Fragments kept free for explicit requests, so that credit ahead cannot block a large message. */
enum { ENTRIES_FOR_NEEDS = 8 };
/* A message moves into a fragment of its own if at most this share of it has to be copied. */
enum { MOVE_SHARE = 16 };

static struct sink_fragment *fragment_at(const struct sink *sink, uint32_t index)
{
	return &sink->record->fragments[index % QUEUE_FRAGMENTS];
}

static struct extent extent_of(const struct sink_fragment *fragment)
{
	return (struct extent){ fragment->run.offset, fragment->size };
}

static uint32_t first_index(const struct sink *sink)
{
	return load_relaxed(&sink->record->first);
}

static uint32_t end_index(const struct sink *sink)
{
	return load_relaxed(&sink->record->count);
}

/* Where the next fragment starts. */
static uint64_t reserved_end(const struct sink *sink)
{
	uint64_t published = round_up_to(sink_published(sink), 8);

	for (uint32_t i = end_index(sink); i != first_index(sink); i--) {
		const struct fragment_view *run = &fragment_at(sink, i - 1)->run;
		if (run->start < run->end)
			return MAX(run->end, published);
	}
	return published;
}

/* Ends the fragments before @index at @position, the latest first so that no gap ever shows. */
static void seal_before(const struct sink *sink, uint32_t index, uint64_t position)
{
	for (; index != first_index(sink); index--) {
		struct fragment_view *run = &fragment_at(sink, index - 1)->run;

		if (run->end <= position || run->start == run->end)
			continue;
		run->ends_record = false;
		fence_compiler();
		run->end = MAX(run->start, position);
		fence_compiler();
		queue_set_fragment(sink->queue, index - 1, run);
	}
}

int sink_retake(struct sink *sink)
{
	for (uint32_t i = first_index(sink); i != end_index(sink); i++) {
		struct extent extent = extent_of(fragment_at(sink, i));

		if (extent.size && !sink->allocator->retake(sink->allocator, extent))
			return -ENOMEM;
		share_charge(sink->share, RESOURCE_RECEIVE_BYTES, (int64_t)extent.size);
	}
	return 0;
}

void sink_start(struct sink *sink)
{
	uint32_t count = end_index(sink);

	/* The last daemon may have died between adding a fragment and sealing those before it. */
	if (count != first_index(sink) &&
	    fragment_at(sink, count - 1)->run.start < fragment_at(sink, count - 1)->run.end)
		seal_before(sink, count - 1, fragment_at(sink, count - 1)->run.start);
	for (uint32_t i = first_index(sink); i != count; i++)
		queue_set_fragment(sink->queue, i, &fragment_at(sink, i)->run);
	store_release(&sink->queue->fragment_count, count);
	store_release(&sink->queue->tail, sink_published(sink));
	sink->credit = sink_published(sink);
	sink->window = SINK_ALLOWANCE;
}

static void free_memory(struct sink *sink, struct sink_fragment *fragment)
{
	struct extent extent = extent_of(fragment);

	fragment->size = 0;
	fence_compiler();
	share_charge(sink->share, RESOURCE_RECEIVE_BYTES, -(int64_t)extent.size);
	if (extent.size)
		sink->allocator->give(sink->allocator, extent);
}

static void free_first(struct sink *sink)
{
	uint32_t first = first_index(sink);

	store_release(&sink->record->first, first + 1);
	free_memory(sink, fragment_at(sink, first));
}

void sink_destroy(struct sink *sink)
{
	while (first_index(sink) != end_index(sink))
		free_first(sink);
}

static void reclaim(struct sink *sink)
{
	/* Pairs with the release in reader_release(). */
	uint32_t done = load_acquire(&sink->queue->fragments_done) - first_index(sink);

	for (done = MIN(done, end_index(sink) - first_index(sink)); done; done--) {
		const struct fragment_view *run = &fragment_at(sink, first_index(sink))->run;
		if (run->end > sink_published(sink) && run->start < run->end)
			break;
		free_first(sink);
	}
}

void sink_rewind(struct sink *sink)
{
	uint64_t published = sink_published(sink);

	sink->need = (struct stream_need){ 0 };
	/* A remote flow keeps its allowance, which spares its next message a round trip. */
	if (published % 8 ||
	    reserved_end(sink) - published <= (sink->grants_ahead ? SINK_ALLOWANCE : 0))
		return;
	/* A stopped reader frees no entries, and a trickle of messages must not use them up. */
	if (end_index(sink) - first_index(sink) > QUEUE_FRAGMENTS / 2)
		return;
	seal_before(sink, end_index(sink), published);
	/* The reader has never seen into these, so their memory need not wait for it. */
	for (uint32_t i = first_index(sink); i != end_index(sink); i++)
		if (fragment_at(sink, i)->run.start >= published)
			free_memory(sink, fragment_at(sink, i));
	sink->credit = published;
	sink->window = SINK_ALLOWANCE;
}

void sink_stop(struct sink *sink)
{
	sink->need = (struct stream_need){ 0 };
	sink->grants_ahead = sink->starved = false;
}

void sink_note_need(struct sink *sink, const struct stream_need *need)
{
	uint64_t published = sink_published(sink);

	if (need->start >= need->end || need->end <= published || (need->start | need->end) % 8)
		return;
	sink->need = *need;
	if (need->backlog_end > published)
		sink->window = MAX(sink->window, 2 * MIN(need->backlog_end - published,
							 sink->allocator->window_max / 2));
}

/* The rest of the fragment that holds @position, or an empty extent. */
static struct extent extent_from(const struct sink *sink, uint64_t position)
{
	for (uint32_t i = first_index(sink); i != end_index(sink); i++) {
		const struct fragment_view *run = &fragment_at(sink, i)->run;
		if (position >= run->start && position < run->end)
			return (struct extent){ run->offset + (position - run->start),
						run->end - position };
	}
	return (struct extent){ 0 };
}

struct span sink_room(const struct sink *sink, uint64_t position)
{
	struct extent extent = extent_from(sink, position);

	return (struct span){ extent.size ? arena_at(&sink->allocator->arena, extent.offset) : NULL,
			      extent.size };
}

/* Copies whatever may have arrived of @run's part of the stream from the fragments it replaces. */
static bool take_over(const struct sink *sink, const struct fragment_view *run)
{
	struct arena *arena = &sink->allocator->arena;
	uint64_t end = MIN(sink->credit, run->end);

	if (run->start >= end)
		return true;
	if (arena_back(arena, (struct extent){ run->offset, end - run->start }) < 0)
		return false;
	for (uint64_t at = run->start; sink->grants_ahead && at < end;) {
		struct span old = sink_room(sink, at);
		if (!old.len)
			break;
		memcpy(arena_at(arena, run->offset) + (at - run->start), old.bytes,
		       MIN(old.len, end - at));
		at += old.len;
	}
	return true;
}

static bool add_fragment(struct sink *sink, struct fragment_view run, enum claim claim)
{
	uint64_t size = round_up_to(run.end - run.start, BLOCK_BYTES);
	uint32_t index = end_index(sink);
	struct extent extent;

	if (!share_allows(sink->share, RESOURCE_RECEIVE_BYTES, size)) {
		sink->is_over_share |= claim == CLAIM_EXACT;
		return false;
	}
	if (!sink->allocator->take(sink->allocator, size, claim, &extent))
		return false;
	run.offset = extent.offset;
	if (!take_over(sink, &run)) {
		sink->allocator->give(sink->allocator, extent);
		return false;
	}
	share_charge(sink->share, RESOURCE_RECEIVE_BYTES, (int64_t)extent.size);
	*fragment_at(sink, index) = (struct sink_fragment){ run, extent.size };
	store_release(&sink->record->count, index + 1);
	queue_set_fragment(sink->queue, index, &run);
	/* Pairs with the acquire in queue_find(). */
	store_release(&sink->queue->fragment_count, index + 1);
	/* Only now, so that a reader finds what was moved in one fragment or the other. */
	atomic_thread_fence(memory_order_release);
	seal_before(sink, index, run.start);
	return true;
}

/* As early as is cheap, so that the records lie whole and can be read in place. */
static uint64_t start_for_need(const struct sink *sink, uint64_t end)
{
	const struct stream_need *need = &sink->need;

	if (!sink->grants_ahead)
		return sink_published(sink) % 8 ? end : sink_published(sink);
	if (need->start < end && need->start >= sink_consumed(sink) &&
	    end - need->start <= MIN((need->end - need->start) / MOVE_SHARE, BACKING_STEP) &&
	    sink_room(sink, need->start).len)
		return need->start;
	return end;
}

/* Returns false if the allocator refused. */
static bool meet_need(struct sink *sink, uint64_t consumed, bool may_take_more)
{
	uint64_t end = reserved_end(sink), hold = MAX(sink->window, HOLD_MIN);
	uint64_t wanted = MIN(sink->need.end, (consumed & ~UINT64_C(7)) + (hold & ~UINT64_C(7)) +
						      record_size(sink->message_max));

	if (wanted <= end || sink->need.start >= consumed + hold ||
	    end_index(sink) - first_index(sink) == QUEUE_FRAGMENTS)
		return true;

	uint64_t start = start_for_need(sink, end);
	uint64_t length = MAX(wanted - start, fragment_length_for(wanted - consumed, hold));
	struct fragment_view run = { start, start + MIN(length, sink->allocator->fragment_max) };

	if (may_take_more && run.end > wanted && add_fragment(sink, run, CLAIM_NEEDED))
		return true;
	run.end = MIN(run.end, wanted);
	run.ends_record = run.end == sink->need.end;
	if (may_take_more && run.end > end && add_fragment(sink, run, CLAIM_EXACT))
		return true;
	if (end - consumed < SINK_ALLOWANCE)
		add_fragment(sink, (struct fragment_view){ end, end + SINK_ALLOWANCE },
			     CLAIM_ALLOWANCE);
	return reserved_end(sink) >= wanted;
}

static void grant_ahead(struct sink *sink, uint64_t consumed)
{
	uint64_t length = fragment_length_for(sink->window, sink->window), end;
	enum claim claim = sink->window > SINK_ALLOWANCE ? CLAIM_AHEAD : CLAIM_ALLOWANCE;

	while ((end = reserved_end(sink)) + length <= consumed + sink->window &&
	       end_index(sink) - first_index(sink) < QUEUE_FRAGMENTS - ENTRIES_FOR_NEEDS &&
	       add_fragment(sink, (struct fragment_view){ end, end + length }, claim))
		;
}

/* Raises the credit over reserved memory. Returns false if the kernel has no pages for it. */
static bool populate_credit(struct sink *sink, uint64_t turn_ns)
{
	struct arena *arena = &sink->allocator->arena;
	uint64_t limit = MIN(sink->credit + BACKING_STEP, sink_published(sink) + BACKING_AHEAD);
	bool has_had_step = sink->populated_ns == turn_ns && sink->credit > sink_published(sink);
	struct extent extent;

	while (sink->credit < limit && (extent = extent_from(sink, sink->credit)).size) {
		uint64_t size = MIN(extent.size, limit - sink->credit);

		if (!arena_is_backed(arena, (struct extent){ extent.offset, size })) {
			/* What arrives for the credit that is left brings the next step. */
			if (has_had_step)
				break;
			limit = MIN(limit, sink->credit + NEW_PAGES_STEP);
			sink->populated_ns = turn_ns;
		}
		extent.size = MIN(extent.size, round_up_to(limit, 8) - sink->credit);
		if (arena_back(arena, extent) < 0)
			return false;
		sink->credit += extent.size;
	}
	return true;
}

uint64_t sink_grant(struct sink *sink, bool may_take_more, uint64_t turn_ns)
{
	uint64_t consumed = sink_consumed(sink);

	reclaim(sink);
	sink->is_over_share &= !may_take_more;
	sink->starved = !meet_need(sink, consumed, may_take_more);
	if (sink->grants_ahead && !sink->starved)
		grant_ahead(sink, consumed);
	sink->starved |= !populate_credit(sink, turn_ns);
	return sink->credit;
}

void sink_publish(struct sink *sink, uint64_t position)
{
	/* The ledger first: a new daemon must never write again what the reader may have seen. */
	store_release(&sink->record->published, position);
	/* Pairs with the acquire in reader_peek(). */
	store_release(&sink->queue->tail, position);
}
