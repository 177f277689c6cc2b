/* Deadlines in a binary heap. A timer is embedded in its owner. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct timer {
	uint64_t due_ns;
	uint32_t index;
};

struct timers {
	struct timer **heap;
	uint32_t count, capacity;
};

/* The timer starts as never due. False: no memory. */
bool timers_add(struct timers *timers, struct timer *timer);
void timers_remove(struct timers *timers, struct timer *timer);
void timers_set(struct timers *timers, struct timer *timer, uint64_t due_ns);

static inline uint64_t timers_next_ns(const struct timers *timers)
{
	return timers->count ? timers->heap[0]->due_ns : UINT64_MAX;
}
