/* The one writer of a log: a publisher, or the daemon of a node that mirrors its feed. */
#pragma once

#include "shm/log.h"

struct log_writer {
	uint8_t *cursor;
	uint64_t room; /* that may be written with no further check */
	struct log_point end;
	struct log log;
	uint64_t cleared; /* readers have been told of writes up to here */
};

/* Goes on from the log's end. -EPROTO: it is corrupt. */
int log_writer_start(struct log_writer *writer, const struct log *log);
/* Makes room for @size more bytes, which is at most half the log. It overwrites nothing at or
 * after @limit less the log's size. -EAGAIN: it would have to. -ENOMEM: there are no pages. */
int log_writer_clear(struct log_writer *writer, uint64_t size, uint64_t limit);
/* Cuts the room to at most @size, and fills it with zeros. */
void log_writer_prewrite(struct log_writer *writer, uint64_t size);
/* For a mirror, whose records come as bytes: publishes those that are whole before @arrived.
 * -EPROTO: the next is out of sequence or too long. */
int log_writer_take_in(struct log_writer *writer, uint64_t arrived);

static inline uint8_t *log_writer_payload(const struct log_writer *writer)
{
	return writer->cursor + RECORD_HEADER;
}

static inline void log_writer_advance(struct log_writer *writer, uint64_t size)
{
	writer->cursor += size;
	writer->room -= size;
	writer->end.position += size;
	writer->end.sequence++;
}

/* In this order, so that no reader gets past the end that log_find() gives if the writer dies. */
static inline void log_writer_show(const struct log_writer *writer, uint64_t newest)
{
	struct log_head *head = writer->log.head;
	uint64_t tail = writer->end.position;

	/* These pair with the readers' acquire of one or the other: they see the record whole. */
	store_release(&head->newest, newest + 1);
	store_release(&head->tail, tail);
}

/* Publishes the record whose payload has been written. */
static inline void log_writer_publish(struct log_writer *writer, uint64_t len)
{
	uint64_t position = writer->end.position;

	store_relaxed((word64 *)writer->cursor, log_header(writer->end.sequence, len));
	log_writer_advance(writer, record_size(len));
	log_writer_show(writer, position);
}
