#include "shm/arena.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { WORD_BITS = 64 };

struct arena arena_of(int fd, uint64_t file_offset, uint64_t size, uint64_t low_size)
{
	return (struct arena){ size, region_of(fd, file_offset, low_size),
			       region_of(fd, file_offset + low_size, size - low_size) };
}

int arena_anchor(struct arena *arena)
{
	return region_anchor(&arena->low) ?: region_anchor(&arena->high);
}

void arena_destroy(struct arena *arena)
{
	region_close(&arena->low);
	region_close(&arena->high);
	free(arena->backed);
	*arena = (struct arena){ 0 };
}

int arena_reach(struct arena *arena, struct extent extent)
{
	uint64_t start = extent.offset < arena->low.size ? 0 : arena->low.size;
	struct region *part = start ? &arena->high : &arena->low;
	uint64_t end = extent_end(extent) - start;

	if (likely(end <= part->mapped))
		return 0;
	if (end > part->size)
		return -EPROTO;
	/* The new mapping has no page table entries, and arena_back() makes them in bulk. */
	arena_forget(arena, (struct extent){ start, part->mapped });
	return region_grow(part, end);
}

void arena_unmap_old(struct arena *arena)
{
	region_unmap_old(&arena->low);
	region_unmap_old(&arena->high);
}

void arena_shrink(struct arena *arena, uint64_t low_length, uint64_t high_length)
{
	region_shrink(&arena->low, low_length);
	region_shrink(&arena->high, high_length);
}

static int bitmap_cover(struct arena *arena, uint64_t blocks)
{
	size_t words = howmany(blocks, WORD_BITS);

	if (words <= arena->backed_words)
		return 0;
	words = MAX(words, 2 * arena->backed_words);

	uint64_t *backed = reallocarray(arena->backed, words, sizeof(*backed));
	if (!backed)
		return -ENOMEM;
	memset(backed + arena->backed_words, 0, (words - arena->backed_words) * sizeof(*backed));
	arena->backed = backed;
	arena->backed_words = words;
	return 0;
}

static uint64_t first_unbacked(const struct arena *arena, uint64_t block, uint64_t end)
{
	while (block < end) {
		uint64_t unbacked = ~arena->backed[block / WORD_BITS] >> block % WORD_BITS;
		if (unbacked)
			return block + __builtin_ctzll(unbacked);
		block += WORD_BITS - block % WORD_BITS;
	}
	return end;
}

bool arena_is_backed(const struct arena *arena, struct extent extent)
{
	uint64_t end = howmany(extent_end(extent), BLOCK_BYTES);

	return end <= arena->backed_words * WORD_BITS &&
	       first_unbacked(arena, extent.offset / BLOCK_BYTES, end) >= end;
}

int arena_back(struct arena *arena, struct extent extent)
{
	uint64_t end = howmany(extent_end(extent), BLOCK_BYTES);

	if (arena_reach(arena, extent) < 0 || bitmap_cover(arena, end) < 0)
		return -ENOMEM;

	uint64_t block = first_unbacked(arena, extent.offset / BLOCK_BYTES, end);
	if (block >= end)
		return 0;

	uint64_t from = block * BLOCK_BYTES & ~((uint64_t)getpagesize() - 1);
	/* Before Linux 5.14 this is EINVAL, and pages come as they are touched. */
	if (madvise(arena_at(arena, from), end * BLOCK_BYTES - from, MADV_POPULATE_WRITE) &&
	    errno != EINVAL)
		return -ENOMEM;
	for (; block < end; block++)
		arena->backed[block / WORD_BITS] |= UINT64_C(1) << block % WORD_BITS;
	return 0;
}

void arena_release(struct arena *arena, struct extent extent)
{
	uint64_t page = (uint64_t)getpagesize(), from = round_up_to(extent.offset, page);
	uint64_t end = extent_end(extent) & ~(page - 1);

	if (from < end)
		madvise(arena_at(arena, from), end - from, MADV_REMOVE);
	arena_forget(arena, extent);
}

void arena_forget(struct arena *arena, struct extent extent)
{
	uint64_t end = MIN(extent_end(extent) / BLOCK_BYTES, arena->backed_words * WORD_BITS);

	for (uint64_t block = extent.offset / BLOCK_BYTES; block < end; block++)
		arena->backed[block / WORD_BITS] &= ~(UINT64_C(1) << block % WORD_BITS);
}
