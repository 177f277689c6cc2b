#include "daemon/clients/inbox.h"

#include "daemon/base/util.h"
#include "daemon/clients/quota.h"
#include "daemon/config/config.h"

#include <errno.h>

#define SMALL_MAX MIB(2)
#define WINDOW_MAX MIB(8)

static struct inbox_pool *pool_holding(struct inbox *inbox, struct extent extent)
{
	return extent.offset < inbox->large.allotment.whole.offset ? &inbox->small : &inbox->large;
}

static bool take_from(struct inbox *inbox, struct inbox_pool *from, uint64_t size,
		      enum sink_claim claim, struct extent *extent)
{
	if (!pool_find(&from->pool, 0, size, extent))
		return false;

	uint64_t end = extent_end(*extent) - from->allotment.whole.offset;
	if (!allotment_grow(&from->allotment, end, *inbox->config, claim != CLAIM_ALLOWANCE) ||
	    pool_take(&from->pool, *extent) < 0)
		return false;
	from->wanted = MAX(from->wanted, end);
	return true;
}

static bool take(struct sink_supply *supply, uint64_t size, enum sink_claim claim,
		 struct extent *extent)
{
	static const unsigned quarters_usable[] = {
		[CLAIM_ALLOWANCE] = 4, [CLAIM_NEEDED] = 3, [CLAIM_EXACT] = 3, [CLAIM_AHEAD] = 2
	};
	struct inbox *inbox = CONTAINER_OF(supply, struct inbox, supply);
	struct inbox_pool *small = &inbox->small;

	if (size <= inbox->small_max &&
	    small->pool.taken_bytes + size <=
		    small->allotment.whole.size / 4 * quarters_usable[claim] &&
	    take_from(inbox, small, size, claim, extent))
		return true;
	return claim == CLAIM_EXACT && take_from(inbox, &inbox->large, size, claim, extent);
}

static void give(struct sink_supply *supply, struct extent extent)
{
	pool_give(&pool_holding(CONTAINER_OF(supply, struct inbox, supply), extent)->pool, extent);
}

static int pool_open(struct inbox_pool *pool, struct allotment place, struct extent whole,
		     uint64_t *granted)
{
	pool->allotment = place;
	pool->allotment.whole = whole;
	pool->allotment.granted = granted;
	allotment_start(&pool->allotment);
	return pool_init(&pool->pool, whole);
}

int inbox_open(struct inbox *inbox, struct arena arena, struct allotment place,
	       struct client_record *record, const struct config *const *config)
{
	struct extent small = { 0, round_up_to(arena.size / 4, PAGE_BYTES_MAX) };
	struct extent large = { small.size, arena.size - small.size };

	*inbox = (struct inbox){ .config = config, .small_max = MIN(small.size / 8, SMALL_MAX) };
	inbox->supply = (struct sink_supply){ .arena = arena,
					      .fragment_max = MIN(large.size, GIB(2)),
					      .window_max = MIN(4 * inbox->small_max, WINDOW_MAX),
					      .take = take,
					      .give = give };

	int small_result = pool_open(&inbox->small, place, small, &record->small_granted);
	int large_result = pool_open(&inbox->large, place, large, &record->large_granted);
	return small_result < 0 ? small_result : large_result;
}

static void pool_close(struct inbox_pool *pool)
{
	if (pool->allotment.granted)
		allotment_end(&pool->allotment);
	pool_destroy(&pool->pool);
}

void inbox_close(struct inbox *inbox)
{
	pool_close(&inbox->small);
	pool_close(&inbox->large);
	arena_destroy(&inbox->supply.arena);
	*inbox = (struct inbox){ 0 };
}

int inbox_reclaim(struct inbox *inbox, const struct sink_record *record)
{
	for (uint32_t i = record->first; i != record->count; i++) {
		struct extent extent =
			sink_fragment_extent(&record->fragments[i % QUEUE_FRAGMENTS]);
		int r = extent.size ? pool_take(&pool_holding(inbox, extent)->pool, extent) : 0;
		if (r < 0)
			return r;
	}
	return 0;
}

uint64_t inbox_message_max(const struct inbox *inbox)
{
	uint64_t quota = quota_for_large((*inbox->config)->quota.memory);

	/* The small pool is charged to the same account. */
	return MIN(inbox->supply.fragment_max, quota - quota / 4) - BLOCK_BYTES;
}

static void pool_plan_trim(struct inbox_pool *pool, bool thorough, const struct config *config)
{
	allotment_plan_trim(&pool->allotment, pool->wanted, thorough, config);
	pool->wanted = 0;
}

void inbox_plan_trim(struct inbox *inbox, bool thorough)
{
	pool_plan_trim(&inbox->small, thorough, *inbox->config);
	pool_plan_trim(&inbox->large, thorough, *inbox->config);
}

static bool pool_trim(struct inbox_pool *pool, struct arena *arena)
{
	struct allotment *allotment = &pool->allotment;

	if (!allotment_is_trimming(allotment))
		return false;

	uint64_t top = allotment->trim_from;
	allotment_trim(allotment, &pool->pool);

	uint64_t bottom = MAX(allotment->trim_from, allotment->keep);
	arena_forget(arena, (struct extent){ allotment->whole.offset + bottom, top - bottom });
	return allotment_is_trimming(allotment);
}

bool inbox_trim(struct inbox *inbox)
{
	bool more = pool_trim(&inbox->small, &inbox->supply.arena);

	return pool_trim(&inbox->large, &inbox->supply.arena) || more;
}
