/* The daemon's end of a queue that a client reads, and the credit that it gives. It has no I/O.
 *
 * Credit is reserved memory. A flow is granted what its sender needs, in whole records, unless its
 * reader is far behind; a remote one is also granted a window ahead, which grows with its sender's
 * backlog. What must last is kept in the ledger and only mirrored to the client. */
#pragma once

#include "daemon/link/stream.h"
#include "shm/arena.h"
#include "shm/queue.h"

/* What a flow can have even when memory is short. */
enum { SINK_ALLOWANCE = 16 << 10 };

struct sink_fragment {
	struct fragment_view run;
	uint64_t size;
};

struct sink_record {
	word64 published;
	word32 first, count;
	struct sink_fragment fragments[QUEUE_FRAGMENTS];
};

enum sink_claim {
	CLAIM_ALLOWANCE,
	CLAIM_NEEDED, /* with room to spare, which an idle flow would keep */
	CLAIM_EXACT,  /* just for records that are on their way */
	CLAIM_AHEAD,
};

/* Where a client's sinks get memory. */
struct sink_supply {
	struct arena arena;
	uint64_t fragment_max, window_max;
	bool (*take)(struct sink_supply *supply, uint64_t size, enum sink_claim claim,
		     struct extent *extent);
	void (*give)(struct sink_supply *supply, struct extent extent);
};

struct sink {
	struct sink_record *record;
	struct queue *queue;
	struct sink_supply *supply;
	uint32_t message_max;
	bool grants_ahead;
	bool starved; /* the sender waits for memory that the supply refused */
	uint64_t credit, window;
	struct stream_need need;
};

/* Starts from @sink->record, which is new or was left by an earlier daemon. The caller has set the
 * first five fields, and has taken the record's fragments out of the supply. */
void sink_start(struct sink *sink);
/* Gives all memory back. */
void sink_destroy(struct sink *sink);
/* The sender has finished: nothing more is reserved. */
void sink_stop(struct sink *sink);
/* Takes back the credit of a flow that has nothing in flight. */
void sink_rewind(struct sink *sink);

void sink_note_need(struct sink *sink, const struct stream_need *need);
/* Frees what has been read and reserves more. Returns the credit. Unless it @may_take_more, it
 * takes only its allowance, and leaves the rest to flows that have waited longer. */
uint64_t sink_grant(struct sink *sink, bool may_take_more);
/* @position is at least what is published, and below the credit. */
struct span sink_room(const struct sink *sink, uint64_t position);
void sink_publish(struct sink *sink, uint64_t position);

static inline uint64_t sink_published(const struct sink *sink)
{
	return load_relaxed(&sink->record->published);
}

static inline uint64_t sink_consumed(const struct sink *sink)
{
	uint64_t consumed = load_acquire(&sink->queue->consumed);

	return MIN(consumed, sink_published(sink));
}

static inline struct extent sink_fragment_extent(const struct sink_fragment *fragment)
{
	return (struct extent){ fragment->run.offset, fragment->size };
}
