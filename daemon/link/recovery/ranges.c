#include "daemon/link/recovery/ranges.h"

#include <stdlib.h>
#include <string.h>

enum { CAPACITY_MIN = 4, CAPACITY_MAX = 16384 };

static uint32_t first_reaching(const struct ranges *set, uint64_t position)
{
	uint32_t low = 0, high = set->count;

	while (low < high) {
		uint32_t middle = (low + high) / 2;

		if (before(set->items[middle].end, position))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool grow(struct ranges *set)
{
	uint32_t capacity = set->capacity ? 2 * set->capacity : CAPACITY_MIN;

	if (capacity > CAPACITY_MAX)
		return false;
	struct range *items = reallocarray(set->items, capacity, sizeof(*items));
	if (!items)
		return false;
	set->items = items;
	set->capacity = capacity;
	return true;
}

/* Moves the items from @from on, so that they start at @to. */
static void shift(struct ranges *set, uint32_t from, uint32_t to)
{
	if (from != to && from < set->count)
		memmove(set->items + to, set->items + from,
			(set->count - from) * sizeof(*set->items));
	set->count += to - from;
}

bool ranges_add(struct ranges *set, struct range range)
{
	uint32_t first = first_reaching(set, range.start), past = first;

	for (; past < set->count && !before(range.end, set->items[past].start); past++) {
		range.start = earlier(range.start, set->items[past].start);
		range.end = later(range.end, set->items[past].end);
	}
	if (past == first && set->count == set->capacity && !grow(set))
		return false;
	shift(set, past, first + 1);
	set->items[first] = range;
	return true;
}

void ranges_drop_before(struct ranges *set, uint64_t position)
{
	if (!set->count || !before(set->items[0].start, position))
		return;
	shift(set, first_reaching(set, position + 1), 0);
	if (set->count)
		set->items[0].start = later(set->items[0].start, position);
}

bool ranges_overlap(const struct ranges *set, struct range range)
{
	uint32_t first = first_reaching(set, range.start + 1);

	return first < set->count && before(set->items[first].start, range.end);
}

void ranges_clear(struct ranges *set)
{
	free(set->items);
	*set = (struct ranges){ 0 };
}
