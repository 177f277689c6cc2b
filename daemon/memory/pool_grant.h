/* The prefix of a pool that may have pages, charged to a user. It grows in steps, and is trimmed
 * back to what was wanted lately. A *reserve* keeps more of it granted, though with no pages, so
 * that a client can use it without waiting for the daemon. */
#pragma once

#include "daemon/memory/quota.h"
#include "shm/pool.h"

/* The first size of a pool, and its step, while its user's quota is tight. */
enum { POOL_TIGHT_BYTES = 64 << 10 };

/* Where a pool lies, and who pays for it. */
struct pool_place {
	const struct config *config;
	int fd;
	uint64_t file_offset; /* of offset 0 of the arena */
	struct extent whole;
	uint64_t *granted; /* a size, in the ledger */
	uint64_t floor;	   /* never granted less */
	struct user *user;
	enum resource resource;
};

struct pool_grant {
	struct pool_place place;
	uint64_t active, reserve; /* the greater is granted */
	uint64_t keep, trim_from; /* a trim under way works down from the second to the first */
};

/* Charges what the ledger says is granted. */
void pool_grant_start(struct pool_grant *grant, const struct pool_place *place);
/* Also for one that is zeroed, or has ended. */
void pool_grant_end(struct pool_grant *grant);
/* Returns whether at least @size is granted now. */
bool pool_grant_grow(struct pool_grant *grant, uint64_t size, bool is_large);
void pool_grant_drop_floor(struct pool_grant *grant);
/* Raising it charges the user without asking. What lowering it frees goes at the next trim. */
void pool_grant_set_reserve(struct pool_grant *grant, uint64_t reserve);

/* Begins a trim if much more than @wanted is granted, or in any case if @thorough. */
void pool_grant_plan_trim(struct pool_grant *grant, uint64_t wanted, bool thorough);
/* Frees pages above @wanted in the holes of @live, for a bounded time and this time no lower than
 * @bottom. Returns the extent that it has passed over. With no @live it gives the trim up. */
struct extent pool_grant_trim(struct pool_grant *grant, uint64_t wanted, uint64_t bottom,
			      const struct pool *live);
/* Frees every page from *@from to @to, which may lie beyond the pool, for a bounded time. Moves
 * *@from, and returns whether there is more to do. */
bool pool_grant_shed(const struct pool_grant *grant, uint64_t *from, uint64_t to);

static inline uint64_t pool_grant_size(const struct pool_grant *grant)
{
	return *grant->place.granted;
}

static inline bool pool_grant_is_trimming(const struct pool_grant *grant)
{
	return grant->trim_from > grant->keep;
}
