/* The daemon's end of a queue that a client writes. It has no I/O and trusts nothing there: each
 * value is copied, checked, and then used. */
#pragma once

#include "daemon/link/stream.h"
#include "shm/arena.h"
#include "shm/queue.h"

struct source {
	struct queue *queue;
	struct arena *arena;
	const uint64_t *arena_size; /* as far as the client may use it */
	uint64_t tail, released;
	uint32_t fragments_done;
};

/* Carries on from @confirmed. */
void source_init(struct source *source, struct queue *queue, struct arena *arena,
		 const uint64_t *arena_size, uint64_t confirmed);

/* As far as it has been taken in. */
static inline uint64_t source_tail(const struct source *source)
{
	return source->tail;
}

static inline word32 *source_wakeup_flag(const struct source *source)
{
	return &source->queue->reader_need_wakeup;
}

static inline bool source_has_grown(const struct source *source)
{
	return load_relaxed(&source->queue->tail) != source->tail;
}

/* Takes in the tail. False: it is corrupt. */
bool source_refresh(struct source *source);
/* Empty if the queue is corrupt, or cannot be mapped. Good until the end of the turn. */
struct span source_bytes(const struct source *source, uint64_t position);
/* All zero if the queue is corrupt. */
struct stream_need source_need(const struct source *source, uint64_t position);
/* Gives the writer back all before @position. */
void source_release(struct source *source, uint64_t position);
/* Gives everything back unsent. */
void source_abandon(struct source *source);

/* Moves *@position, where a record starts, past messages that end by @confirmed or have up to
 * @len_max. Returns 0 at the tail, -EAGAIN after a bounded amount of work, -EMSGSIZE at a longer
 * one, or -EPROTO. */
int source_pass_within(const struct source *source, uint64_t *position, uint64_t confirmed,
		       uint32_t len_max);
