/* A set of positions, as sorted ranges that neither touch nor overlap. Positions wrap, so all in a
 * set must lie within 2^63 of each other. All zero is the empty set. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct range {
	uint64_t start, end;
};

struct ranges {
	struct range *items;
	uint32_t count, capacity;
};

static inline bool before(uint64_t a, uint64_t b)
{
	return (int64_t)(a - b) < 0;
}

static inline uint64_t earlier(uint64_t a, uint64_t b)
{
	return before(a, b) ? a : b;
}

static inline uint64_t later(uint64_t a, uint64_t b)
{
	return before(a, b) ? b : a;
}

/* False, with the set unchanged, if it would need more memory than it may or can have. */
bool ranges_add(struct ranges *set, struct range range);
void ranges_drop_before(struct ranges *set, uint64_t position);
bool ranges_overlap(const struct ranges *set, struct range range);
/* Empties the set and frees its memory. */
void ranges_clear(struct ranges *set);
