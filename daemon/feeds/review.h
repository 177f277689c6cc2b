/* Does the work that a feed has been marked for. */
#pragma once

#include "daemon/feeds/feed.h"

/* False: nobody used the feed any more, and it is freed. */
bool feed_review(struct feed *feed);
