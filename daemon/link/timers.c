#include "daemon/link/timers.h"

#include "daemon/base/util.h"

static void place(struct timers *timers, struct timer *timer, uint32_t index)
{
	timers->heap[index] = timer;
	timer->index = index;
}

void timers_set(struct timers *timers, struct timer *timer, uint64_t due_ns)
{
	struct timer **heap = timers->heap;
	uint32_t index = timer->index;

	timer->due_ns = due_ns;
	for (; index && heap[(index - 1) / 2]->due_ns > due_ns; index = (index - 1) / 2)
		place(timers, heap[(index - 1) / 2], index);
	for (uint32_t child; (child = 2 * index + 1) < timers->count; index = child) {
		child += child + 1 < timers->count && heap[child + 1]->due_ns < heap[child]->due_ns;
		if (heap[child]->due_ns >= due_ns)
			break;
		place(timers, heap[child], index);
	}
	place(timers, timer, index);
}

bool timers_add(struct timers *timers, struct timer *timer)
{
	if (timers->count == timers->capacity) {
		uint32_t capacity = MAX(2 * timers->capacity, 16);
		struct timer **heap = reallocarray(timers->heap, capacity, sizeof(*heap));

		if (!heap)
			return false;
		timers->heap = heap;
		timers->capacity = capacity;
	}
	timer->due_ns = NEVER;
	place(timers, timer, timers->count++);
	return true;
}

void timers_remove(struct timers *timers, struct timer *timer)
{
	struct timer *last = timers->heap[--timers->count];

	if (last == timer)
		return;
	place(timers, last, timer->index);
	timers_set(timers, last, last->due_ns);
}
