/* One process's view of the part of a shared file that holds fragments. An arena is large and
 * sparse: only what is in use has pages. */
#pragma once

#include "shm/pool.h"

struct arena {
	uint8_t *base;
	uint64_t size;
	uint64_t reached; /* accessible so far; mlockall() would fill all that is accessible */
	uint64_t *backed; /* a bit for each block known to have a page */
	size_t backed_words;
};

void arena_destroy(struct arena *arena);
/* Makes all below @end accessible. */
int arena_reach(struct arena *arena, uint64_t end);
/* Gives @extent its pages now, so that running out of memory is an error and not a SIGBUS. */
int arena_back(struct arena *arena, struct extent extent);
/* The pages of @extent may have been taken away. */
void arena_forget(struct arena *arena, struct extent extent);
