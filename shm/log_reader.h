/* One subscriber's place in a log. */
#pragma once

#include "shm/copy.h"
#include "shm/log.h"

struct log_reader {
	const uint8_t *cursor;
	uint64_t readable; /* bytes at the cursor that are published, and within one turn */
	struct log_point next;
	struct log log;
};

void log_reader_seek(struct log_reader *reader, struct log_point point);
/* Returns the length of the next message before @end, and makes it readable. -EAGAIN: none yet.
 * -EOVERFLOW: it has been overwritten. -EPROTO: the writer broke the format. */
int log_reader_peek(struct log_reader *reader, uint64_t end);

/* The published end. It pairs with the release in log_writer_show(). */
static inline uint64_t log_reader_tail(const struct log_reader *reader)
{
	return load_acquire(&reader->log.head->tail);
}

/* The next message's length if it is readable, or else more than any buffer holds. */
static inline uint64_t log_reader_quick_len(const struct log_reader *reader)
{
	if (unlikely(!reader->readable))
		return UINT64_MAX;

	uint64_t header = load_relaxed((const word64 *)reader->cursor);
	uint64_t len = record_len_of(header);

	return header == log_header(reader->next.sequence, len) &&
			       record_size(len) <= reader->readable
		       ? len
		       : UINT64_MAX;
}

static inline const uint8_t *log_reader_payload(const struct log_reader *reader)
{
	return reader->cursor + RECORD_HEADER;
}

/* Ask this after copying the payload. False: the copy may be torn. */
static inline bool log_reader_is_intact(const struct log_reader *reader)
{
	return log_still_holds(&reader->log, reader->next.position);
}

static inline void log_reader_advance(struct log_reader *reader, uint64_t len)
{
	uint64_t size = record_size(len);

	reader->cursor += size;
	reader->readable -= size;
	reader->next.position += size;
	reader->next.sequence++;
}
