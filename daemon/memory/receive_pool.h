/* The memory in which one endpoint receives. Small fragments and large ones have a part each. The
 * large part holds only fragments that go with their messages, so no idle flow can leave it in
 * useless pieces, and no large message can take what the small flows need. */
#pragma once

#include "daemon/memory/allocator.h"
#include "daemon/memory/pool_grant.h"

struct receive_part {
	struct pool pool;
	struct pool_grant grant;
	uint64_t wanted; /* this round */
};

struct receive_pool {
	struct sink_allocator allocator;
	struct receive_part small, large;
	uint64_t small_max; /* the longest fragment that counts as small */
};

/* Divides @place, whose extent and size are not used, between the two parts. */
int receive_pool_open(struct receive_pool *pool, struct arena arena, struct pool_place place,
		      uint64_t *small_granted, uint64_t *large_granted);
/* Also for one that is zeroed, or closed. */
void receive_pool_close(struct receive_pool *pool);
/* The longest message that can ever be granted. */
uint64_t receive_pool_message_max(const struct receive_pool *pool);

void receive_pool_end_round(struct receive_pool *pool, bool thorough);
/* Returns whether there is more to do. */
bool receive_pool_trim(struct receive_pool *pool);
