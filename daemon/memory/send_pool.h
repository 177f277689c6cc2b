/* A pool that a client allocates from: an endpoint's send arena, or a fast box. The daemon learns
 * what is wanted, and says what is granted, through the words of shm/grant.h. */
#pragma once

#include "daemon/memory/pool_grant.h"
#include "daemon/memory/reclaim.h"
#include "shm/grant.h"
#include "shm/queue.h"

struct send_pool;

/* Takes the client's fragments out of @live. False: it could not. */
typedef bool mark_live_fn(struct send_pool *pool, struct pool *live);

struct send_pool {
	struct pool_grant grant;
	struct grant *shared; /* NULL once the client has no more to say */
	word64 *readers_copy; /* of the size granted, for a box's receiver */
	uint32_t round;
	bool must_give_back; /* its user has run short in this round */
	mark_live_fn *mark_live;
	struct reclaimable *owner;
	struct send_pool *prev, *next; /* among the user's reserves */
};

void send_pool_open(struct send_pool *pool, const struct pool_place *place, struct grant *shared,
		    mark_live_fn *mark_live, struct reclaimable *owner);
void send_pool_close(struct send_pool *pool);
/* Keeps the size granted in *@copy too, or with NULL no longer. */
void send_pool_set_reader(struct send_pool *pool, word64 *copy);
/* Keeps @size of what is granted now for the client, until the user runs short. */
void send_pool_keep(struct send_pool *pool, uint64_t size);
/* The user is short of memory: its pools lose their reserves at the end of the round. */
void send_pools_give_back(struct user *user);
/* What it has queued stays, and the rest can be trimmed. */
void send_pool_lose_writer(struct send_pool *pool);
/* Grants what the client asks for, as far as the quota allows. */
void send_pool_serve(struct send_pool *pool);
/* Ends a round. The client must be woken, as it may be waiting on a request of that round. */
void send_pool_end_round(struct send_pool *pool, bool thorough);
/* Returns whether there is more to do. */
bool send_pool_trim(struct send_pool *pool);

static inline bool send_pool_is_starved(const struct send_pool *pool)
{
	return pool->shared && load_relaxed(&pool->shared->starved);
}

/* Takes out of @live the memory of each fragment that the reader of @queue has not done with.
 * False: the queue is corrupt, or there is no memory. */
bool queue_mark_live(const struct queue *queue, uint64_t arena_size, struct pool *live);
