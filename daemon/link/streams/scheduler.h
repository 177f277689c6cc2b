/* Whose bytes go next on one channel of a link.
 *
 * Users share the channel equally, however many streams each has, by start-time fair queuing: the
 * one who has been served least goes first. Within a user's share, *light* streams, which have
 * little in flight, go ahead of the others, and those take turns. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>
#include <sys/types.h>

/* One user's queues. */
struct share;

TAILQ_HEAD(scheduler_queue, scheduler_entry);

/* A stream's place in a scheduler. */
struct scheduler_entry {
	TAILQ_ENTRY(scheduler_entry) entry;
	struct scheduler_queue *queue; /* NULL while it has nothing to send */
	struct share *share;
};

struct scheduler {
	LIST_HEAD(, share) shares;
	TAILQ_HEAD(share_queue, share) backlogged; /* least served first */
	uint64_t virtual_time;			   /* in bytes: where the last service began */
};

enum demand { DEMAND_NONE, DEMAND_LIGHT, DEMAND_HEAVY };

void scheduler_init(struct scheduler *scheduler);
/* The entry starts with no demand. False: no memory. */
bool scheduler_join(struct scheduler *scheduler, struct scheduler_entry *entry, uid_t user);
void scheduler_leave(struct scheduler_entry *entry);
/* An entry keeps its place for as long as its demand stays the same. */
void scheduler_set_demand(struct scheduler_entry *entry, enum demand demand);

/* NULL if none has a demand. */
struct scheduler_entry *scheduler_next(const struct scheduler *scheduler);
/* @entry, which was next, has sent @bytes. A heavy stream's turn lasts @quantum bytes. */
void scheduler_charge(struct scheduler_entry *entry, uint64_t bytes, uint64_t quantum);

static inline bool scheduler_is_idle(const struct scheduler *scheduler)
{
	return TAILQ_EMPTY(&scheduler->backlogged);
}
