/* How much of an arena a client may fill. The daemon grants a prefix, charged to the user's quota.
 * Once a round it takes back what was not wanted in that round, so memory returns after a burst
 * even if the client never calls the library again. */
#pragma once

#include "shm/word.h"

struct grant {
	/* The client's. */
	word64 wanted;
	word32 wanted_round;
	word32 allocating;

	/* The daemon's. */
	word64 granted;
	word64 active;	/* the client says when it goes past this, so that it is trimmed later */
	word64 ceiling; /* the most that can ever be granted */
	word64 trim_start, trim_end; /* what the trim under way may take */
	word32 round;
	word32 trimming;
	word32 trims;	/* rises when free pages have been taken away */
	word32 starved; /* `wanted` cannot be granted now */
};

/* Each side raises its flag with this, and learns whether the other's is down. The daemon trims
 * only if so, and the client otherwise keeps out of the trim's range. So the daemon never takes the
 * pages of a fragment that is about to enter a table, and a stopped daemon holds up no client. */
static inline bool grant_enter(word32 *mine, const word32 *theirs)
{
	store_release(mine, 1);
	fence_full();
	return !load_acquire(theirs);
}

static inline void grant_leave(word32 *mine)
{
	store_release(mine, 0);
}
