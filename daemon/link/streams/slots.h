/* A link's streams of one direction, by id. An id is a serial number that rises with each offer,
 * above the index of a slot that the sender reuses. */
#pragma once

#include "daemon/base/util.h"

#include <stdbool.h>
#include <string.h>

enum { SLOT_BITS = 20, SLOTS_MAX = 1 << SLOT_BITS };

struct slot {
	void *stream;
	uint64_t id; /* stays when the stream has gone */
};

struct slots {
	struct slot *items;
	uint32_t capacity;
};

static inline uint32_t slot_index(uint64_t id)
{
	return id % SLOTS_MAX;
}

static inline void *slots_find(const struct slots *slots, uint64_t id)
{
	uint32_t index = slot_index(id);

	return index < slots->capacity && slots->items[index].id == id ? slots->items[index].stream
								       : NULL;
}

/* Grows the table to hold @index. NULL: no memory. */
static inline struct slot *slots_reach(struct slots *slots, uint32_t index)
{
	if (index >= slots->capacity) {
		uint32_t capacity = MIN(2 * index + 2, SLOTS_MAX);
		struct slot *items = reallocarray(slots->items, capacity, sizeof(*items));

		if (!items)
			return NULL;
		memset(items + slots->capacity, 0, (capacity - slots->capacity) * sizeof(*items));
		*slots = (struct slots){ items, capacity };
	}
	return &slots->items[index];
}
