/* This node's rails, which the paths of all links share. */
#pragma once

#include "daemon/base/rail.h"
#include "daemon/link/paths/counters.h"
#include "proto/packet.h"

struct rails {
	struct rail *home; /* reaches any routable address, and is not offered to peers */
	struct rail *offered[GREETING_RAILS_MAX];
	size_t count;
	struct rail *unflushed[GREETING_RAILS_MAX + 1];
	size_t unflushed_count;
	uint64_t poll_until_ns; /* a rail with nothing to sleep on is in use */
	struct path_counters counters;
};

/* False: there are too many. */
bool rails_add(struct rails *rails, struct rail *rail);
/* Its place among those offered, or -1. */
int rails_find(const struct rails *rails, const struct rail *rail);
void rails_remove(struct rails *rails, size_t index);
/* Lists as many in @greeting as leave it within @len_max bytes. */
void rails_describe(const struct rails *rails, struct greeting *greeting, size_t len_max);
struct rail_info rail_info_of(const struct greeting_rail *rail);

/* Notes that @rail may be holding packets back. */
static inline void rails_owe_flush(struct rails *rails, struct rail *rail)
{
	for (size_t i = 0; i < rails->unflushed_count; i++)
		if (rails->unflushed[i] == rail)
			return;
	rails->unflushed[rails->unflushed_count++] = rail;
}

static inline void rails_flush(struct rails *rails)
{
	while (rails->unflushed_count) {
		struct rail *rail = rails->unflushed[--rails->unflushed_count];

		rail->ops->flush(rail);
	}
}

static inline void route_release(struct route **route)
{
	if (*route)
		(*route)->rail->ops->route_close(*route);
	*route = NULL;
}
