/* A client's end of a queue that it reads. It trusts nothing in the queue or the arena. */
#pragma once

#include "shm/arena.h"
#include "shm/queue.h"

struct reader {
	const uint8_t *cursor;
	uint64_t readable; /* bytes at the cursor that may be looked at with no further check */
	uint64_t position;
	struct queue *queue;
	struct arena *arena;
	const word64 *granted; /* if set, a fragment beyond it is a lie */
	uint64_t released;
	uint32_t fragment, fragments_done;
	bool polls_headers; /* a box; otherwise it follows the tail */
};

struct record {
	enum record_kind kind;
	uint32_t len;
	const uint8_t *payload; /* NULL if it lies in pieces: use reader_copy_part() */
};

void reader_init(struct reader *reader, struct queue *queue, struct arena *arena, uint64_t position,
		 bool polls_headers);
/* Finds the next whole record and leaves it queued. -EAGAIN: none yet. -EMSGSIZE: it is over
 * @len_max. -EPROTO: the writer broke the format. */
int reader_peek(struct reader *reader, uint32_t len_max, struct record *record);
/* Copies @len bytes of the message, from @offset on. */
int reader_copy_part(struct reader *reader, const struct record *record, size_t offset, void *buf,
		     size_t len);
void reader_skip(struct reader *reader, const struct record *record);
/* Gives room back to the writer on @writer_cpu, if enough has been read. Returns whether it did. */
bool reader_release(struct reader *reader, uint32_t writer_cpu);

/* The next header, or zero if only reader_peek() can tell. */
static inline uint64_t reader_header(const struct reader *reader)
{
	/* Pairs with the release in writer_publish(). */
	return reader->readable ? load_acquire((const word64 *)reader->cursor) : 0;
}

/* @size is at most what is readable. */
static inline void reader_advance(struct reader *reader, uint64_t size)
{
	reader->cursor += size;
	reader->readable -= size;
	reader->position += size;
	store_release(&reader->queue->consumed, reader->position);
}
