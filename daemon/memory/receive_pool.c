#include "daemon/memory/receive_pool.h"

#include "daemon/base/util.h"

#define SMALL_MAX MIB(2)
#define WINDOW_MAX MIB(8)

static struct pool *pool_holding(struct sink_allocator *allocator, struct extent extent)
{
	struct receive_pool *pool = CONTAINER_OF(allocator, struct receive_pool, allocator);

	return extent.offset < pool->large.grant.place.whole.offset ? &pool->small.pool
								    : &pool->large.pool;
}

static bool take_from(struct arena *arena, struct receive_part *part, uint64_t size,
		      enum claim claim, struct extent *extent)
{
	if (!pool_find(&part->pool, 0, size, extent))
		return false;

	uint64_t end = extent_end(*extent) - part->grant.place.whole.offset;
	if (!pool_grant_grow(&part->grant, end, claim != CLAIM_ALLOWANCE) ||
	    arena_reach(arena, *extent) < 0 || pool_take(&part->pool, *extent) < 0)
		return false;
	part->wanted = MAX(part->wanted, end);
	return true;
}

static bool take(struct sink_allocator *allocator, uint64_t size, enum claim claim,
		 struct extent *extent)
{
	static const unsigned quarters_usable[] = {
		[CLAIM_ALLOWANCE] = 4, [CLAIM_NEEDED] = 3, [CLAIM_EXACT] = 3, [CLAIM_AHEAD] = 2
	};
	struct receive_pool *pool = CONTAINER_OF(allocator, struct receive_pool, allocator);
	struct receive_part *small = &pool->small;
	uint64_t usable = small->grant.place.whole.size;

	/* An idle flow's fragment keeps all below it charged, and large messages need the rest. */
	if (claim != CLAIM_ALLOWANCE)
		usable = MIN(usable,
			     quota_limit(small->grant.place.user, RESOURCE_RECEIVE_BYTES) / 4);
	if (size <= pool->small_max &&
	    small->pool.taken_bytes + size <= usable / 4 * quarters_usable[claim] &&
	    take_from(&allocator->arena, small, size, claim, extent))
		return true;
	return claim == CLAIM_EXACT &&
	       take_from(&allocator->arena, &pool->large, size, claim, extent);
}

static bool retake(struct sink_allocator *allocator, struct extent extent)
{
	return !arena_reach(&allocator->arena, extent) &&
	       !pool_take(pool_holding(allocator, extent), extent);
}

static void give(struct sink_allocator *allocator, struct extent extent)
{
	pool_give(pool_holding(allocator, extent), extent);
}

static int part_open(struct receive_part *part, struct pool_place place, struct extent whole,
		     uint64_t *granted)
{
	place.whole = whole;
	place.granted = granted;
	pool_grant_start(&part->grant, &place);
	return pool_init(&part->pool, whole);
}

int receive_pool_open(struct receive_pool *pool, struct arena arena, struct pool_place place,
		      uint64_t *small_granted, uint64_t *large_granted)
{
	struct extent small = { 0, arena.low.size };
	struct extent large = { small.size, arena.size - small.size };

	*pool = (struct receive_pool){ .small_max = MIN(small.size / 8, SMALL_MAX) };
	pool->allocator =
		(struct sink_allocator){ .arena = arena,
					 .fragment_max = MIN(large.size, GIB(2)),
					 .window_max = MIN(4 * pool->small_max, WINDOW_MAX),
					 .take = take,
					 .retake = retake,
					 .give = give };
	return part_open(&pool->small, place, small, small_granted)
		       ?: part_open(&pool->large, place, large, large_granted);
}

static void part_close(struct receive_part *part)
{
	pool_grant_end(&part->grant);
	pool_destroy(&part->pool);
}

void receive_pool_close(struct receive_pool *pool)
{
	part_close(&pool->small);
	part_close(&pool->large);
	arena_destroy(&pool->allocator.arena);
}

uint64_t receive_pool_message_max(const struct receive_pool *pool)
{
	uint64_t quota =
		quota_for_large(quota_limit(pool->large.grant.place.user, RESOURCE_RECEIVE_BYTES));

	/* The small part is charged to the same account. */
	return MIN(pool->allocator.fragment_max, quota - quota / 4) - BLOCK_BYTES;
}

static void part_end_round(struct receive_part *part, bool thorough)
{
	pool_grant_plan_trim(&part->grant, part->wanted, thorough);
	part->wanted = 0;
}

void receive_pool_end_round(struct receive_pool *pool, bool thorough)
{
	part_end_round(&pool->small, thorough);
	part_end_round(&pool->large, thorough);
}

static bool part_trim(struct receive_part *part, struct arena *arena)
{
	if (pool_grant_is_trimming(&part->grant))
		arena_forget(arena, pool_grant_trim(&part->grant, 0, 0, &part->pool));
	return pool_grant_is_trimming(&part->grant);
}

bool receive_pool_trim(struct receive_pool *pool)
{
	bool more = part_trim(&pool->small, &pool->allocator.arena);

	more |= part_trim(&pool->large, &pool->allocator.arena);
	arena_shrink(&pool->allocator.arena, pool_grant_size(&pool->small.grant),
		     pool_grant_size(&pool->large.grant));
	return more;
}
