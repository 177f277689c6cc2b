/* A ring that tells the other side which flows have news, so that idle flows cost no polling.
 * One poster, one taker, and all state in the ring: either may be replaced at any moment. It never
 * refuses: the item that fills it says "look at everything". */
#pragma once

#include "shm/word.h"

enum { NEWS_ITEMS = 512 };

enum news_topic {
	NEWS_OUT_SLOT,
	NEWS_IN_SLOT,
	NEWS_POOL,   /* to the daemon: the send pool wants to grow */
	NEWS_NOTICE, /* to the client: a message waits on the control socket */
	NEWS_EVERYTHING,
};

struct news_item {
	enum news_topic topic;
	uint32_t slot;
};

struct news {
	OWN_LINE word32 posted;
	OWN_LINE word32 taken;
	OWN_LINE word32 watch; /* the taker's */
	OWN_LINE word32 items[NEWS_ITEMS];
};

static inline bool news_waits(const struct news *news)
{
	return load_acquire(&news->posted) != load_relaxed(&news->taken);
}

void news_post(struct news *news, enum news_topic topic, uint32_t slot);
bool news_take(struct news *news, struct news_item *item);
