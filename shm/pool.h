/* Hands out extents of an arena, lowest first, so that a busy flow reuses warm memory and a pool
 * stays as short as it can. The bookkeeping is private: nothing of it lies in the arena. */
#pragma once

#include "shm/word.h"

struct extent {
	uint64_t offset, size; /* multiples of BLOCK_BYTES */
};

struct pool {
	struct extent *holes; /* in order, and never adjacent */
	size_t hole_count, capacity;
	size_t taken_count;
	uint64_t taken_bytes;
};

int pool_init(struct pool *pool, struct extent whole);
void pool_destroy(struct pool *pool);
/* The lowest place for @size that is not below @from, or false if there is none. */
bool pool_find(const struct pool *pool, uint64_t from, uint64_t size, struct extent *found);
/* -EBUSY: some of @extent is not free. */
int pool_take(struct pool *pool, struct extent extent);
void pool_give(struct pool *pool, struct extent extent);

static inline uint64_t extent_end(struct extent extent)
{
	return extent.offset + extent.size;
}
