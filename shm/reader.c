#include "shm/reader.h"

#include "shm/copy.h"
#include "shm/dirty.h"

#include <errno.h>
#include <string.h>

/* Well below the smallest backlog limit, so a writer never waits for a reader that has read all. */
enum { RELEASE_STEP = 32 << 10 };
enum { GRANT_TRIES = 3 };
/* From this length, a box's writer does as well by writing past the cache. */
enum { BOX_DIRTY_LEN_LIMIT = 8 << 10 };

void reader_init(struct reader *reader, struct queue *queue, struct arena *arena, uint64_t position,
		 bool polls_headers)
{
	*reader = (struct reader){ .position = position,
				   .queue = queue,
				   .arena = arena,
				   .released = position,
				   .polls_headers = polls_headers };
}

static struct extent extent_of(const struct fragment_view *run)
{
	return (struct extent){ run->offset, run->end - run->start };
}

/* Reading outside the grant would fault in pages that no quota counts. The writer may seal a
 * fragment, and the daemon take its rest back, between our two loads: hence the further tries. */
static int find(struct reader *reader, uint32_t *index, uint64_t position,
		struct fragment_view *run)
{
	for (int tries = 0; tries < GRANT_TRIES; tries++) {
		int r = queue_find(reader->queue, index, position, reader->arena->size, run);

		if (r < 0)
			return r;
		if (!reader->granted || extent_end(extent_of(run)) <= load_acquire(reader->granted))
			return arena_reach(reader->arena, extent_of(run));
	}
	return -EPROTO;
}

static uint8_t *address_of(const struct reader *reader, const struct fragment_view *run,
			   uint64_t position)
{
	return arena_at(reader->arena, run->offset) + (position - run->start);
}

/* Looks up the cursor afresh. Only the stream below @tail counts. */
static int refresh(struct reader *reader, uint64_t tail)
{
	struct fragment_view run;
	int r = find(reader, &reader->fragment, reader->position, &run);

	reader->readable = 0;
	if (r < 0)
		return r;
	if (tail <= reader->position)
		return -EAGAIN;
	reader->cursor = address_of(reader, &run, reader->position);
	reader->readable = MIN(run.end, tail) - reader->position;
	/* A box's arena has no other reader. */
	if (reader->polls_headers)
		arena_unmap_old(reader->arena);
	return 0;
}

/* For a record that runs past what is readable. Its fragments often lie end to end, and it can then
 * be read in place. */
static int check_whole(struct reader *reader, uint64_t end, uint64_t tail, struct record *record)
{
	uint32_t index = reader->fragment;
	struct fragment_view run = { .end = reader->position };
	bool is_contiguous = true;

	while (run.end < end) {
		if (run.ends_record)
			return -EPROTO;

		uint64_t at = run.end;
		int r = find(reader, &index, at, &run);
		if (r < 0)
			return r;
		is_contiguous &=
			address_of(reader, &run, at) == reader->cursor + (at - reader->position);
	}
	if (end > tail)
		return -EAGAIN;
	record->payload = is_contiguous ? reader->cursor + RECORD_HEADER : NULL;
	return 0;
}

static int decode(const struct reader *reader, uint64_t header, uint32_t len_max,
		  struct record *record)
{
	uint32_t kind = record_kind_of(header);

	if (kind != RECORD_MESSAGE && kind != RECORD_SWITCH)
		return -EPROTO;
	*record = (struct record){ kind, record_len_of(header) };
	if (record_size(record->len) <= reader->readable)
		record->payload = reader->cursor + RECORD_HEADER;
	return record->len <= len_max ? 0 : -EMSGSIZE;
}

static int peek_by_header(struct reader *reader, uint32_t len_max, struct record *record)
{
	uint64_t header = reader_header(reader);
	int r;

	if (!reader->readable || record_kind_of(header) == RECORD_SEAL) {
		r = refresh(reader, UINT64_MAX);
		if (r < 0)
			return r;
		header = reader_header(reader);
	}
	/* A seal here is on a fragment that was left empty just now. The next look moves on. */
	if (!header || record_kind_of(header) == RECORD_SEAL)
		return -EAGAIN;
	r = decode(reader, header, len_max, record);
	return r || record->payload ? r : -EPROTO;
}

static int peek_by_tail(struct reader *reader, uint32_t len_max, struct record *record)
{
	/* Loaded before the fragments, so that a seal below the tail is seen. */
	uint64_t tail = load_acquire(&reader->queue->tail) & ~UINT64_C(7);
	int r = refresh(reader, tail);

	if (!r)
		r = decode(reader, reader_header(reader), len_max, record);
	if (r || record->payload)
		return r;

	uint64_t end = reader->position + record_size(record->len);
	store_relaxed(&reader->queue->awaited, end);
	return check_whole(reader, end, tail, record);
}

int reader_peek(struct reader *reader, uint32_t len_max, struct record *record)
{
	return reader->polls_headers ? peek_by_header(reader, len_max, record)
				     : peek_by_tail(reader, len_max, record);
}

int reader_copy_part(struct reader *reader, const struct record *record, size_t offset, void *buf,
		     size_t len)
{
	uint64_t start = reader->position + RECORD_HEADER + offset, end = start + len;
	uint32_t index = reader->fragment;
	struct fragment_view run;

	if (record->payload && len)
		copy_message(buf, record->payload + offset, len);
	for (uint64_t at = start; !record->payload && at < end; at = run.end) {
		int r = find(reader, &index, at, &run);

		/* The daemon moved this part between our look at the count and at the fragment. */
		if (r == -EAGAIN) {
			atomic_thread_fence(memory_order_acquire);
			r = find(reader, &index, at, &run);
		}
		if (r < 0)
			return -EPROTO;
		copy_message((uint8_t *)buf + (at - start), address_of(reader, &run, at),
			     MIN(run.end, end) - at);
	}
	return 0;
}

void reader_skip(struct reader *reader, const struct record *record)
{
	uint64_t size = record_size(record->len);
	struct fragment_view run;

	reader->position += size - MIN(size, reader->readable);
	reader_advance(reader, MIN(size, reader->readable));
	/* Step off the finished fragments now, so that a large one is freed at once. A fault in the
	 * table shows at the next peek. */
	if (!reader->readable)
		find(reader, &reader->fragment, reader->position, &run);
}

static void dirty_unreleased(struct reader *reader)
{
	uint32_t index = reader->fragments_done;
	struct fragment_view run;

	for (uint64_t at = reader->released; at < reader->position; at = run.end) {
		if (find(reader, &index, at, &run) < 0)
			return;

		uint8_t *bytes = address_of(reader, &run, at);
		if (reader->polls_headers &&
		    record_len_of(load_relaxed((word64 *)bytes)) >= BOX_DIRTY_LEN_LIMIT)
			return;
		dirty_lines(bytes, MIN(run.end, reader->position) - at);
	}
}

bool reader_release(struct reader *reader, uint32_t writer_cpu)
{
	if (reader->fragment == reader->fragments_done &&
	    reader->position - reader->released < RELEASE_STEP)
		return false;
	if (dirty_lines_pays(reader->position - reader->released, writer_cpu))
		dirty_unreleased(reader);
	reader->released = reader->position;
	reader->fragments_done = reader->fragment;
	/* Pairs with the acquire in writer_reclaim(). */
	store_release(&reader->queue->fragments_done, reader->fragments_done);
	store_release(&reader->queue->released, reader->released);
	return true;
}
