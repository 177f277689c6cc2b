#include "shm/log_reader.h"

#include <errno.h>

/* A subscription gives this much in a row, or one message, before another source has its turn. */
enum { TURN_BYTES = 32 << 10 };

void log_reader_seek(struct log_reader *reader, struct log_point point)
{
	reader->next = point;
	reader->readable = 0;
}

int log_reader_peek(struct log_reader *reader, uint64_t end)
{
	const struct log *log = &reader->log;
	uint64_t position = reader->next.position;

	reader->readable = 0;
	if (end <= position)
		return -EAGAIN;
	reader->cursor = log_address(log, position);

	uint64_t header = load_relaxed((const word64 *)reader->cursor);
	uint32_t len = record_len_of(header);

	if (!log_reader_is_intact(reader))
		return -EOVERFLOW;
	if (header != log_header(reader->next.sequence, len) || len > log_message_max(log->size) ||
	    record_size(len) > end - position)
		return -EPROTO;
	reader->readable = MIN(end - position, MAX(record_size(len), TURN_BYTES));
	return (int)len;
}
