#include "daemon/memory/send_pool.h"

#include "daemon/base/util.h"
#include "daemon/config/config.h"

#include <utlist.h>

/* While three quarters of a user's quota are free, each pool has this much in reserve, so that a
 * first large message needs no answer from the daemon. */
#define RESERVE_AHEAD MIB(16)

static void publish(const struct send_pool *pool)
{
	const struct pool_place *place = &pool->grant.place;
	uint64_t ceiling =
		MIN(place->whole.size, quota_for_large(quota_limit(place->user, place->resource)));

	/* First, so that the reader never refuses what the writer has been allowed. */
	if (pool->readers_copy)
		store_release(pool->readers_copy, pool_grant_size(&pool->grant));
	if (!pool->shared)
		return;
	store_relaxed(&pool->shared->ceiling, MAX(ceiling, place->floor));
	store_relaxed(&pool->shared->active, pool->grant.active);
	store_release(&pool->shared->granted, pool_grant_size(&pool->grant));
}

static void set_reserve(struct send_pool *pool, uint64_t reserve)
{
	if (reserve && !pool->grant.reserve)
		DL_APPEND(*user_reserves(pool->grant.place.user), pool);
	else if (!reserve && pool->grant.reserve)
		DL_DELETE(*user_reserves(pool->grant.place.user), pool);
	pool_grant_set_reserve(&pool->grant, reserve);
}

static void reserve_ahead(struct send_pool *pool)
{
	const struct pool_place *place = &pool->grant.place;
	uint64_t limit = quota_limit(place->user, place->resource);
	uint64_t reserve = MIN(RESERVE_AHEAD, place->whole.size);
	uint64_t extra = reserve - MIN(reserve, pool_grant_size(&pool->grant));

	if (pool->shared && pool->grant.reserve < reserve &&
	    quota_spare(place->user, place->resource) >= limit - limit / 4 + extra)
		set_reserve(pool, reserve);
}

void send_pool_keep(struct send_pool *pool, uint64_t size)
{
	const struct pool_place *place = &pool->grant.place;

	size = MIN(round_up_to(size, BLOCK_BYTES), pool_grant_size(&pool->grant));
	if (size > MAX(pool->grant.reserve, place->floor) && !pool->must_give_back)
		set_reserve(pool, size);
}

void send_pools_give_back(struct user *user)
{
	struct send_pool *pool;

	while ((pool = *user_reserves(user))) {
		set_reserve(pool, 0);
		pool->must_give_back = true;
		reclaim_mark(pool->owner);
	}
}

/* Other users give up their reserves too, if it is only for them that @bytes are not spare. */
static void make_room(struct user *user, uint64_t bytes)
{
	uint64_t limit = quota_for_large(quota_limit(user, RESOURCE_SEND_BYTES));

	send_pools_give_back(user);
	if (quota_used(user, RESOURCE_SEND_BYTES) + bytes > limit)
		return;
	for (struct user *other = NULL; (other = quotas_next_user(user_quotas(user), other));)
		send_pools_give_back(other);
}

void send_pool_set_reader(struct send_pool *pool, word64 *copy)
{
	pool->readers_copy = copy;
	publish(pool);
}

static void leave_trim(struct grant *shared)
{
	store_relaxed(&shared->trims, load_relaxed(&shared->trims) + 1);
	grant_leave(&shared->trimming);
}

void send_pool_open(struct send_pool *pool, const struct pool_place *place, struct grant *shared,
		    mark_live_fn *mark_live, struct reclaimable *owner)
{
	*pool = (struct send_pool){ .shared = shared, .mark_live = mark_live, .owner = owner };
	pool_grant_start(&pool->grant, place);
	if (!shared)
		return;
	pool->round = load_relaxed(&shared->round);
	reserve_ahead(pool);
	publish(pool);
	/* The last daemon may have died in the middle of a trim. */
	if (load_relaxed(&shared->trimming))
		leave_trim(shared);
}

void send_pool_close(struct send_pool *pool)
{
	if (pool->grant.reserve)
		set_reserve(pool, 0);
	pool_grant_end(&pool->grant);
}

void send_pool_lose_writer(struct send_pool *pool)
{
	pool->shared = NULL;
	set_reserve(pool, 0);
	pool_grant_drop_floor(&pool->grant);
}

static uint64_t wanted_this_round(const struct send_pool *pool)
{
	if (!pool->shared || load_acquire(&pool->shared->wanted_round) != pool->round)
		return 0;
	return load_relaxed(&pool->shared->wanted);
}

void send_pool_serve(struct send_pool *pool)
{
	const struct pool_place *place = &pool->grant.place;
	uint64_t wanted = wanted_this_round(pool);

	if (!pool->shared)
		return;

	bool is_large = wanted > pool_grant_size(&pool->grant) + place->config->shm.pool_step;
	bool served = pool_grant_grow(&pool->grant, wanted, is_large);
	if (!served)
		quota_note_starved(place->user);
	if (!served && wanted <= place->whole.size)
		make_room(place->user, wanted - pool_grant_size(&pool->grant));
	store_relaxed(&pool->shared->starved, !served);
	publish(pool);
}

void send_pool_end_round(struct send_pool *pool, bool thorough)
{
	uint64_t wanted = wanted_this_round(pool);

	/* One that is starved gives up what it is not using, or two such could block each other. */
	if (wanted > pool_grant_size(&pool->grant))
		wanted = 0;
	if (!pool->must_give_back)
		reserve_ahead(pool);
	pool->must_give_back = false;
	pool_grant_plan_trim(&pool->grant, wanted, thorough);
	if (!pool->shared)
		return;
	publish(pool);
	store_relaxed(&pool->shared->round, ++pool->round);
}

/* What the next slice of a trim may take. Half of what the client can count on is always left out,
 * so that it can go on even if the daemon stops in the middle. */
static struct extent next_slice(const struct pool_grant *grant)
{
	uint64_t usable = MAX(grant->reserve, grant->place.floor);
	uint64_t half = round_up_to(usable / 2, BLOCK_BYTES), top = grant->trim_from;
	uint64_t bottom = MAX(top > usable ? usable : top > half ? half : 0, grant->keep);

	return (struct extent){ bottom, (top > usable ? grant->place.whole.size : top) - bottom };
}

bool send_pool_trim(struct send_pool *pool)
{
	struct grant *shared = pool->shared;
	struct pool live = { 0 };

	if (!pool_grant_is_trimming(&pool->grant))
		return false;

	struct extent slice = next_slice(&pool->grant);
	if (shared) {
		store_release(&shared->trim_start, slice.offset);
		store_release(&shared->trim_end, extent_end(slice));
	}

	/* A client that is allocating is not idle. The next round will see. */
	bool entered = !shared || grant_enter(&shared->trimming, &shared->allocating);
	bool marked = entered && !pool_init(&live, pool->grant.place.whole) &&
		      pool->mark_live(pool, &live);

	pool_grant_trim(&pool->grant, wanted_this_round(pool), slice.offset, marked ? &live : NULL);
	pool_destroy(&live);
	publish(pool);
	if (shared)
		leave_trim(shared);
	return pool_grant_is_trimming(&pool->grant);
}

bool queue_mark_live(const struct queue *queue, uint64_t arena_size, struct pool *live)
{
	uint32_t count = load_acquire(&queue->fragment_count);
	uint32_t index = load_relaxed(&queue->fragments_done);
	struct fragment_view run;

	if (count - index > QUEUE_FRAGMENTS)
		return false;
	for (; index != count; index++) {
		if (!queue_get_fragment(queue, index, arena_size, &run))
			return false;

		uint64_t size = round_up_to(run.end - run.start + RECORD_HEADER, BLOCK_BYTES);
		if (pool_take(live, (struct extent){ run.offset, size }) < 0)
			return false;
	}
	return true;
}
