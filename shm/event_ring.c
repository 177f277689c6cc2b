#include "shm/event_ring.h"

enum { KIND_BITS = 3 };

void event_ring_post(struct event_ring *ring, enum ring_event_kind kind, uint32_t slot)
{
	uint32_t posted = load_relaxed(&ring->posted);
	uint32_t waiting = posted - load_acquire(&ring->taken);

	if (waiting >= EVENT_RING_SIZE - 1) {
		/* Pairs with the fence in event_ring_take(): if the ring is still full after this,
		 * the taker's look at everything is yet to come, and will see our change. */
		fence_full();
		if (posted - load_acquire(&ring->taken) >= EVENT_RING_SIZE)
			return;
		kind = RING_EVERYTHING;
	}
	store_relaxed(&ring->items[posted % EVENT_RING_SIZE], slot << KIND_BITS | kind);
	store_release(&ring->posted, posted + 1);
}

bool event_ring_take(struct event_ring *ring, struct ring_event *item)
{
	uint32_t posted = load_acquire(&ring->posted), taken = load_relaxed(&ring->taken);

	if (posted == taken)
		return false;

	/* A count that the ring cannot hold is worth one item, and not billions. */
	bool is_corrupt = posted - taken > EVENT_RING_SIZE;
	uint32_t value =
		is_corrupt ? RING_EVERYTHING : load_relaxed(&ring->items[taken % EVENT_RING_SIZE]);

	store_release(&ring->taken, is_corrupt ? posted : taken + 1);
	item->kind = MIN(value % (1 << KIND_BITS), RING_EVERYTHING);
	item->slot = value >> KIND_BITS;
	if (item->kind == RING_EVERYTHING)
		fence_full();
	return true;
}
