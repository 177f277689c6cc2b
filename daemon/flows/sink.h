/* The daemon's end of a queue that a client reads, and the credit that it gives. It has no I/O.
 *
 * Credit is reserved memory. A flow is granted what its sender needs, in whole records, unless its
 * reader is far behind; a remote one is also granted a window ahead, which grows with its sender's
 * backlog. What must last is kept in the ledger and only mirrored to the client. */
#pragma once

#include "daemon/memory/allocator.h"
#include "daemon/memory/share.h"
#include "daemon/state/records.h"

/* What a flow can have even when memory is short. */
enum { SINK_ALLOWANCE = 16 << 10 };

struct sink {
	struct sink_record *record;
	struct queue *queue;
	struct sink_allocator *allocator;
	uint32_t message_max;
	bool grants_ahead;
	struct share *share; /* of its sender, or NULL */
	bool is_over_share;  /* so it is starved, though others need not be */
	bool starved;	     /* the sender waits for memory that the allocator refused */
	uint64_t credit, window;
	uint64_t populated_ns; /* the last turn that took new pages */
	struct stream_need need;
};

/* Takes the fragments that an earlier daemon left in the record out of the allocator. */
int sink_retake(struct sink *sink);
/* Starts from @sink->record, which is new or was left by an earlier daemon. The caller has set the
 * first six fields. */
void sink_start(struct sink *sink);
/* Gives all memory back. */
void sink_destroy(struct sink *sink);
/* The sender has finished: nothing more is reserved. */
void sink_stop(struct sink *sink);
/* Takes back the credit of a flow that has nothing in flight. */
void sink_rewind(struct sink *sink);

void sink_note_need(struct sink *sink, const struct stream_need *need);
/* Frees what has been read and reserves more. Returns the credit. Unless it @may_take_more, it
 * takes only its allowance, and leaves the rest to flows that have waited longer. @turn_ns is when
 * the loop's turn began. */
uint64_t sink_grant(struct sink *sink, bool may_take_more, uint64_t turn_ns);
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
