/* One process's view of the part of a shared file that holds fragments. An arena is large and
 * sparse: only what is in use has pages or addresses. It may have a second part, which is also
 * filled from its start; no fragment lies in both. */
#pragma once

#include "shm/pool.h"
#include "shm/region.h"

struct arena {
	uint64_t size;
	struct region low, high;
	uint64_t *backed; /* a bit for each block known to have a page */
	size_t backed_words;
};

/* The first part is @low_size of it. See region_of() for the rest. */
struct arena arena_of(int fd, uint64_t file_offset, uint64_t size, uint64_t low_size);
/* Lets the descriptor be closed. */
int arena_anchor(struct arena *arena);
/* Also for one that is zeroed. */
void arena_destroy(struct arena *arena);

/* Maps @extent, which need not be whole blocks. -EPROTO: it is not within one part. */
int arena_reach(struct arena *arena, struct extent extent);
/* Maps @extent and gives it its pages now, so that a shortage is an error and not a SIGBUS. */
int arena_back(struct arena *arena, struct extent extent);
bool arena_is_backed(const struct arena *arena, struct extent extent);
/* The pages of @extent may have been taken away. */
void arena_forget(struct arena *arena, struct extent extent);
/* Takes away the pages of @extent, which has been reached. */
void arena_release(struct arena *arena, struct extent extent);

/* For an offset that has been reached. The address stays good until one of the calls below. */
static inline uint8_t *arena_at(const struct arena *arena, uint64_t offset)
{
	return offset < arena->low.size ? arena->low.base + offset
					: arena->high.base + (offset - arena->low.size);
}

/* No address is in use that was taken before the latest reach. */
void arena_unmap_old(struct arena *arena);
/* No address is in use at all. Unmaps each part beyond the given length. */
void arena_shrink(struct arena *arena, uint64_t low_length, uint64_t high_length);
