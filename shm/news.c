#include "shm/news.h"

enum { TOPIC_BITS = 3 };

void news_post(struct news *news, enum news_topic topic, uint32_t slot)
{
	uint32_t posted = load_relaxed(&news->posted);
	uint32_t waiting = posted - load_acquire(&news->taken);

	if (waiting >= NEWS_ITEMS - 1) {
		/* Pairs with the fence in news_take(): if the ring is still full after this, the
		 * taker's look at everything is yet to come, and will see our news. */
		fence_full();
		if (posted - load_acquire(&news->taken) >= NEWS_ITEMS)
			return;
		topic = NEWS_EVERYTHING;
	}
	store_relaxed(&news->items[posted % NEWS_ITEMS], slot << TOPIC_BITS | topic);
	store_release(&news->posted, posted + 1);
}

bool news_take(struct news *news, struct news_item *item)
{
	uint32_t posted = load_acquire(&news->posted), taken = load_relaxed(&news->taken);

	if (posted == taken)
		return false;

	/* A count that the ring cannot hold is worth one item, and not billions. */
	bool is_corrupt = posted - taken > NEWS_ITEMS;
	uint32_t value =
		is_corrupt ? NEWS_EVERYTHING : load_relaxed(&news->items[taken % NEWS_ITEMS]);

	store_release(&news->taken, is_corrupt ? posted : taken + 1);
	item->topic = MIN(value % (1 << TOPIC_BITS), NEWS_EVERYTHING);
	item->slot = value >> TOPIC_BITS;
	if (item->topic == NEWS_EVERYTHING)
		fence_full();
	return true;
}
