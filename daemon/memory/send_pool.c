#include "daemon/memory/send_pool.h"

#include "daemon/config/config.h"

static void publish(const struct send_pool *pool)
{
	const struct pool_place *place = &pool->grant.place;
	uint64_t ceiling =
		MIN(place->whole.size, quota_for_large(quota_limit(place->user, place->resource)));

	store_relaxed(&pool->shared->ceiling, MAX(ceiling, place->floor));
	store_release(&pool->shared->granted, pool_grant_size(&pool->grant));
}

static void leave_trim(struct grant *shared)
{
	store_relaxed(&shared->trims, load_relaxed(&shared->trims) + 1);
	grant_leave(&shared->trimming);
}

void send_pool_open(struct send_pool *pool, const struct pool_place *place, struct grant *shared,
		    mark_live_fn *mark_live)
{
	*pool = (struct send_pool){ .shared = shared, .mark_live = mark_live };
	pool_grant_start(&pool->grant, place);
	if (!shared)
		return;
	pool->round = load_relaxed(&shared->round);
	publish(pool);
	/* The last daemon may have died in the middle of a trim. */
	if (load_relaxed(&shared->trimming))
		leave_trim(shared);
}

void send_pool_close(struct send_pool *pool)
{
	pool_grant_end(&pool->grant);
}

void send_pool_lose_writer(struct send_pool *pool)
{
	pool->shared = NULL;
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
		quota_note_refusal(place->user, place->resource);
	store_relaxed(&pool->shared->starved, !served);
	publish(pool);
}

void send_pool_end_round(struct send_pool *pool, bool thorough)
{
	uint64_t wanted = wanted_this_round(pool);

	/* One that is starved gives up what it is not using, or two such could block each other. */
	if (wanted > pool_grant_size(&pool->grant))
		wanted = 0;
	pool_grant_plan_trim(&pool->grant, wanted, thorough);
	if (!pool->shared)
		return;
	publish(pool);
	store_relaxed(&pool->shared->round, ++pool->round);
}

bool send_pool_trim(struct send_pool *pool)
{
	struct grant *shared = pool->shared;
	struct pool live = { 0 };

	if (!pool_grant_is_trimming(&pool->grant))
		return false;

	/* A client that is allocating is not idle. The next round will see. */
	bool entered = !shared || grant_enter(&shared->trimming, &shared->allocating);
	bool marked = entered && !pool_init(&live, pool->grant.place.whole) &&
		      pool->mark_live(pool, &live);

	pool_grant_trim(&pool->grant, wanted_this_round(pool), marked ? &live : NULL);
	pool_destroy(&live);
	if (shared && entered) {
		store_relaxed(&shared->granted, pool_grant_size(&pool->grant));
		leave_trim(shared);
	}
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
