/* A client's end of a queue that it writes. Its records never span fragments. */
#pragma once

#include "shm/arena.h"
#include "shm/grant.h"
#include "shm/queue.h"

#include <string.h>

enum { PREFETCH_SIZE_MAX = 128, PREFETCH_DISTANCE = 512 };

/* Where writers get their fragments. */
struct allocator {
	struct arena arena;
	struct pool pool;
	struct grant *grant;
	uint32_t trims;
	struct extent trim;	   /* what the daemon may be taking away just now */
	struct extent ungranted;   /* the latest that lay beyond the grant */
	uint64_t lap_at, taken_ns; /* the end of the last fragment taken, and when that was */
	bool asked;		   /* the grant has a request that the daemon must be told of */
};

struct writer {
	uint8_t *cursor;
	uint64_t room; /* that may be written with no further check */
	uint64_t position;
	struct queue *queue;
	struct allocator *allocator;
	struct fragment_view last;
	uint32_t first, count; /* the fragments held */
	struct extent held[QUEUE_FRAGMENTS];
};

struct write_limits {
	uint64_t backlog;      /* a record is taken while the backlog is below this */
	uint64_t fragment_min; /* for an ordinary fragment */
	uint64_t lap;	       /* a fast stream goes round this much memory; 0 for none */
	bool may_commit_less;  /* so a large record's fragment gets room for more */
};

int allocator_init(struct allocator *allocator, struct arena arena, struct grant *grant);
void allocator_destroy(struct allocator *allocator);

/* Returns true, once, when the grant has a request that the daemon must be told of. */
static inline bool allocator_take_request(struct allocator *allocator)
{
	bool asked = allocator->asked;

	allocator->asked = false;
	return asked;
}

/* For when the daemon has just been asked for more. Gets the pages of a large fragment that was
 * refused, which takes longer than an answer does, and returns whether it has been granted. */
bool allocator_prepare(struct allocator *allocator);

void writer_init(struct writer *writer, struct queue *queue, struct allocator *allocator);
/* Frees every fragment. The reader must have stopped. */
void writer_destroy(struct writer *writer);
/* Frees the fragments that the reader has done with. */
void writer_reclaim(struct writer *writer);
/* Ends the last fragment, so that it too can be freed. Returns whether there was one to end. */
bool writer_seal(struct writer *writer);
/* Makes room for a record of @size. -EAGAIN: the reader is behind. -ENOBUFS: the allocator is short
 * for now. -EDQUOT: it always will be. */
int writer_make_room(struct writer *writer, uint64_t size, const struct write_limits *limits);

static inline uint64_t writer_backlog(const struct writer *writer)
{
	return writer->position - MIN(load_acquire(&writer->queue->released), writer->position);
}

/* Asks to hear of room only once the backlog is down to @backlog. */
static inline void writer_wake_at(const struct writer *writer, uint64_t backlog)
{
	uint64_t position = writer->position - MIN(backlog, writer->position);

	if (position == load_relaxed(&writer->queue->wake_at))
		return;
	store_relaxed(&writer->queue->wake_at, position);
	fence_full();
}

static inline uint8_t *writer_payload(const struct writer *writer)
{
	return writer->cursor + RECORD_HEADER;
}

/* Publishes the record whose payload has been written. */
static inline void writer_publish(struct writer *writer, enum record_kind kind, uint64_t len)
{
	uint64_t size = record_size(len), position = writer->position + size;
	uint8_t *record = writer->cursor;

	/* The padding would show this receiver what was sent to another. It may run into the next
	 * header, which must be zero too; a fragment has 8 spare bytes for that. */
	if (len % 8)
		memset(record + RECORD_HEADER + len, 0, 8);
	store_relaxed((word64 *)(record + size), 0);
	/* These pair with the reader's acquire of one or the other: it sees the record whole. */
	store_release((word64 *)record, record_header(kind, len));
	store_release(&writer->queue->tail, position);
	/* Small records come too slowly for the processor to see a stream and prefetch. */
	if (size <= PREFETCH_SIZE_MAX)
		__builtin_prefetch(record + PREFETCH_DISTANCE, 1);
	writer->cursor = record + size;
	writer->room -= size;
	writer->position = position;
}
