/* A feed's log: a ring of records with one writer and any number of readers, who map it read-only.
 *
 * The writer knows nothing of the readers. It announces which bytes it is about to overwrite, and a
 * reader copies a record first and then checks that announcement, as with a sequence lock. So a
 * reader that is too slow gets an error, never a torn message. Readers trust nothing in the log.
 *
 * A record is a little-endian header (length << 32 | low half of its sequence number) and a
 * payload, padded to a multiple of 8. The ring is mapped twice in a row, so no record wraps. */
#pragma once

#include "shm/queue.h"

enum { LOG_BYTES_MIN = 64 << 10, LOG_BYTES_MAX = 1 << 30 };
/* So far from the end that no sum of positions can wrap. */
#define LOG_POSITION_MAX (UINT64_C(1) << 63)
/* The ring is divided into this many chunks, each with a mark. */
enum { LOG_CHUNKS = 64 };
enum { LOG_HEAD_BYTES = PAGE_BYTES_MAX };

struct log_head {
	OWN_LINE_PAIR word64 tail;
	word64 newest; /* the last record's position plus one; 0 while there is none */

	OWN_LINE_PAIR word64 overwritten; /* bytes before this position may be gone */
	word64 oldest;			  /* a record that starts at or after that */
	word64 sequence;		  /* a recent one, to complete those in headers */

	/* For each chunk before `marked`, a record that starts in it or soon after. */
	OWN_LINE_PAIR word64 marked;
	word64 marks[2 * LOG_CHUNKS];
};

/* A boundary between records, and the sequence number of the one that follows it. */
struct log_point {
	uint64_t position, sequence;
};

/* One process's mapping. */
struct log {
	struct log_head *head;
	uint8_t *ring;
	uint64_t size;
	struct log_point origin;
};

enum log_place { LOG_OLDEST, LOG_NEWEST, LOG_END };

static inline bool log_size_is_valid(uint64_t size)
{
	return size >= LOG_BYTES_MIN && size <= LOG_BYTES_MAX && powerof2(size);
}

static inline uint64_t log_message_max(uint64_t size)
{
	return size / 4;
}

static inline uint8_t *log_address(const struct log *log, uint64_t position)
{
	return log->ring + (position & (log->size - 1));
}

static inline uint64_t log_header(uint64_t sequence, uint64_t len)
{
	return htole64(len << 32 | (uint32_t)sequence);
}

/* The number nearest to @near whose low half is @low. */
static inline uint64_t sequence_extend(uint64_t near, uint32_t low)
{
	return near + (int32_t)(low - (uint32_t)near);
}

/* Whether all that has been read so far from @position on was intact. */
static inline bool log_still_holds(const struct log *log, uint64_t position)
{
	/* Pairs with the fence in log_writer_clear(): if we read a new byte, we see the word. */
	atomic_thread_fence(memory_order_acquire);
	return load_relaxed(&log->head->overwritten) <= position;
}

/* @size is valid, and the file is LOG_HEAD_BYTES longer. */
int log_map(struct log *log, int fd, uint64_t size, struct log_point origin, bool writable);
void log_unmap(struct log *log);
/* The oldest or newest record, which in an empty log is its end. -EPROTO: the log is corrupt. */
int log_find(const struct log *log, enum log_place place, struct log_point *point);
