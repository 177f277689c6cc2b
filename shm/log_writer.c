#include "shm/log_writer.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Room is cleared this far ahead at most. Each step costs every reader a cache miss. */
enum { CLEAR_STEP = 64 << 10 };

static uint64_t chunk_bytes(const struct log *log)
{
	return log->size / LOG_CHUNKS;
}

static word64 *mark_of(const struct log *log, uint64_t chunk)
{
	return &log->head->marks[chunk % (2 * (uint64_t)LOG_CHUNKS)];
}

int log_writer_start(struct log_writer *writer, const struct log *log)
{
	*writer = (struct log_writer){ .log = *log };
	if (log_find(log, LOG_END, &writer->end) < 0)
		return -EPROTO;
	writer->cursor = log_address(log, writer->end.position);
	writer->cleared = writer->end.position;
	store_relaxed(&log->head->sequence, writer->end.sequence);
	store_release(&log->head->tail, writer->end.position);
	return 0;
}

/* A record starts at @position. */
static void mark_chunks_passed(const struct log *log, uint64_t position)
{
	uint64_t last = position / chunk_bytes(log);
	uint64_t marked = load_relaxed(&log->head->marked);
	uint64_t chunk = MAX(marked, last - MIN(last, LOG_CHUNKS));

	for (; chunk <= last; chunk++)
		store_relaxed(mark_of(log, chunk), position);
	store_release(&log->head->marked, chunk);
}

/* In the first lap, so that running out of memory is an error and not a SIGBUS. */
static int populate(const struct log_writer *writer, uint64_t end)
{
	const struct log *log = &writer->log;
	uint8_t *from = log_address(log, writer->cleared);
	size_t before = (uintptr_t)from % getpagesize();

	if (writer->cleared - log->origin.position >= log->size)
		return 0;
	/* Before Linux 5.14 this is EINVAL, and pages come as they are touched. */
	if (madvise(from - before, before + end - writer->cleared, MADV_POPULATE_WRITE) &&
	    errno != EINVAL)
		return -ENOMEM;
	return 0;
}

static void announce_overwrite(const struct log *log, uint64_t overwritten)
{
	if (overwritten <= MAX(log->origin.position, load_relaxed(&log->head->overwritten)))
		return;
	store_relaxed(&log->head->oldest,
		      load_relaxed(mark_of(log, howmany(overwritten, chunk_bytes(log)))));
	store_release(&log->head->overwritten, overwritten);
	/* Pairs with the fence in log_still_holds(): the word is seen before any new byte. */
	atomic_thread_fence(memory_order_release);
}

int log_writer_clear(struct log_writer *writer, uint64_t size, uint64_t limit)
{
	const struct log *log = &writer->log;
	uint64_t position = writer->end.position, end = position + size;

	if (end > writer->cleared) {
		/* Steps start small, so that a quiet feed has few pages. */
		bool is_young = position - log->origin.position < CLEAR_STEP;
		uint64_t step = MIN(chunk_bytes(log), is_young ? BLOCK_BYTES : CLEAR_STEP);

		if (end > limit)
			return -EAGAIN;
		end = MIN(round_up_to(end, step), limit & ~UINT64_C(7));
		if (populate(writer, end) < 0)
			return -ENOMEM;
		mark_chunks_passed(log, position);
		store_relaxed(&log->head->sequence, writer->end.sequence);
		announce_overwrite(log, end - MIN(end, log->size));
		writer->cleared = end;
	}
	writer->cursor = log_address(log, position);
	writer->room = writer->cleared - position;
	return 0;
}

void log_writer_prewrite(struct log_writer *writer, uint64_t size)
{
	writer->room = MIN(writer->room, size);
	memset(writer->cursor, 0, writer->room);
}

int log_writer_take_in(struct log_writer *writer, uint64_t arrived)
{
	const struct log *log = &writer->log;
	struct log_point end = writer->end;
	uint64_t newest = end.position;
	int r = 0;

	while (end.position + RECORD_HEADER <= arrived) {
		uint64_t header = load_relaxed((const word64 *)log_address(log, end.position));
		uint32_t len = record_len_of(header);

		if (header != log_header(end.sequence, len) || len > log_message_max(log->size))
			r = -EPROTO;
		if (r < 0 || end.position + record_size(len) > arrived)
			break;
		newest = end.position;
		end = (struct log_point){ end.position + record_size(len), end.sequence + 1 };
		/* After a loss many chunks arrive at once, and each needs a mark of its own. */
		if ((newest ^ end.position) >= chunk_bytes(log))
			mark_chunks_passed(log, end.position);
	}
	if (end.position != writer->end.position) {
		writer->end = end;
		log_writer_show(writer, newest);
	}
	return r;
}
