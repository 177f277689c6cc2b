/* Where the queues that the daemon fills get their fragments. */
#pragma once

#include "shm/arena.h"

/* What a fragment is for, which says how much of the memory it may use. */
enum claim {
	CLAIM_ALLOWANCE, /* the little that any flow can count on */
	CLAIM_NEEDED,	 /* with room to spare, which an idle flow would keep */
	CLAIM_EXACT,	 /* just for records that are on their way */
	CLAIM_AHEAD,	 /* for what may never be sent */
};

struct sink_allocator {
	struct arena arena;
	uint64_t fragment_max, window_max;
	bool (*take)(struct sink_allocator *allocator, uint64_t size, enum claim claim,
		     struct extent *extent);
	/* For what an earlier daemon took. */
	bool (*retake)(struct sink_allocator *allocator, struct extent extent);
	void (*give)(struct sink_allocator *allocator, struct extent extent);
};
