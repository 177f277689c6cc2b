#include "shm/log.h"

#include <errno.h>
#include <sys/mman.h>

/* A try fails only if the writer laps the ring within it, or tramples the oldest record. */
enum { FIND_TRIES = 64 };

int log_map(struct log *log, int fd, uint64_t size, struct log_point origin, bool writable)
{
	int protection = writable ? PROT_READ | PROT_WRITE : PROT_READ;
	size_t length = LOG_HEAD_BYTES + 2 * size;
	uint8_t *base = mmap(NULL, length, protection, MAP_SHARED | MAP_NORESERVE, fd, 0);

	if (base == MAP_FAILED)
		return -ENOMEM;
	if (mmap(base + LOG_HEAD_BYTES + size, size, protection,
		 MAP_SHARED | MAP_NORESERVE | MAP_FIXED, fd, LOG_HEAD_BYTES) == MAP_FAILED) {
		munmap(base, length);
		return -ENOMEM;
	}
	/* A core dump would fill every hole, and a child has no use for any of it. */
	madvise(base, length, MADV_DONTDUMP);
	madvise(base, length, MADV_DONTFORK);
	*log = (struct log){ (struct log_head *)base, base + LOG_HEAD_BYTES, size, origin };
	return 0;
}

void log_unmap(struct log *log)
{
	if (log->head)
		munmap(log->head, LOG_HEAD_BYTES + 2 * log->size);
	*log = (struct log){ 0 };
}

static int read_point(const struct log *log, uint64_t position, bool after, struct log_point *point)
{
	if (position % 8 || position < log->origin.position)
		return -EPROTO;

	uint64_t header = load_relaxed((const word64 *)log_address(log, position));
	uint64_t near = load_relaxed(&log->head->sequence);

	if (!log_still_holds(log, position))
		return -EAGAIN;
	if (record_len_of(header) > log_message_max(log->size))
		return -EPROTO;
	*point = (struct log_point){ position + (after ? record_size(record_len_of(header)) : 0),
				     sequence_extend(near, (uint32_t)le64toh(header)) + after };
	return 0;
}

static int try_find(const struct log *log, enum log_place place, struct log_point *point)
{
	/* Pairs with the release in log_writer_show(): that record is whole, and all before it. */
	uint64_t newest = load_acquire(&log->head->newest);
	uint64_t position = newest - 1;

	if (!newest) {
		*point = log->origin;
		return 0;
	}
	if (place == LOG_OLDEST) {
		uint64_t oldest = load_relaxed(&log->head->oldest);

		position = MIN(position, MAX(oldest, log->origin.position));
	}
	return read_point(log, position, place == LOG_END, point);
}

int log_find(const struct log *log, enum log_place place, struct log_point *point)
{
	for (int i = 0; i < FIND_TRIES; i++) {
		int r = try_find(log, place, point);

		if (r != -EAGAIN)
			return r;
	}
	return -EPROTO;
}
