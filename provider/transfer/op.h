/* Operations in progress, and the table by which a peer's answer finds one. */
#pragma once

#include "provider/base/buffers.h"
#include "provider/match/posted.h"
#include "provider/transfer/wire.h"

enum op_state {
	OP_FREE,
	OP_NEW,
	OP_POSTED,	 /* a receive that waits for a message */
	OP_DRAINING,	 /* a multi-receive buffer that takes no more, but is still being written */
	OP_QUEUED,	 /* in its peer's outbox */
	OP_AWAITS_REPLY, /* a PULL or an ACK */
	OP_AWAITS_DATA,
};

struct op {
	struct posted posted; /* every operation keeps its context here */
	struct op *prev, *next;
	uint64_t id; /* never 0; the lower half is its place in the table */
	enum op_state state;
	enum op_state after_sending; /* OP_FREE: it is then complete */
	/* Those of its completion, and FI_COMPLETION to report success too. 0 for an answer. */
	uint64_t flags;
	struct peer *peer;
	struct buffers buffers;
	size_t done, end;     /* the part of the buffers that is still to move */
	struct header header; /* to send, or of the message that a receive has matched */
	struct op *parent;    /* the multi-receive buffer that this receive fills a part of */
	unsigned children;
	int error;	       /* why a draining buffer was withdrawn */
	struct region *region; /* held while the buffers lie in it */
	void *copy;	       /* owned memory that the buffers lie in */
};

/* Starts zeroed. */
struct op_table {
	struct op *free;
	struct op **all;
	uint32_t count, capacity;
};

bool op_table_grow(struct op_table *table);
void op_table_destroy(struct op_table *table);
void op_release_memory(struct op *op);

/* The caller sets the buffers and the header. NULL if there is no memory. */
static inline struct op *op_new(struct op_table *table, struct peer *peer, uint64_t flags,
				void *context)
{
	if (unlikely(!table->free) && !op_table_grow(table))
		return NULL;

	struct op *op = table->free;
	table->free = op->next;
	op->state = OP_NEW;
	op->after_sending = OP_FREE;
	op->peer = peer;
	op->flags = flags;
	op->posted.context = context;
	op->done = op->end = 0;
	op->parent = NULL;
	return op;
}

static inline void op_free(struct op_table *table, struct op *op)
{
	if (unlikely(op->region || op->copy))
		op_release_memory(op);
	op->id += UINT64_C(1) << 32;
	op->state = OP_FREE;
	op->next = table->free;
	table->free = op;
}

/* NULL unless @id is an operation in progress with @peer. */
static inline struct op *op_find(const struct op_table *table, const struct peer *peer, uint64_t id)
{
	uint32_t index = (uint32_t)id - 1;
	struct op *op = index < table->count ? table->all[index] : NULL;

	return op && op->id == id && op->state != OP_FREE && op->peer == peer ? op : NULL;
}
