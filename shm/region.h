/* A part of a shared file, of which only a prefix is mapped: a process pays in address space for
 * what it uses, and not for what it may. Growing makes a second, longer mapping of the same pages,
 * so pointers into the old one stay good until the owner says that there are none. */
#pragma once

#include "shm/word.h"

struct region {
	uint8_t *base;
	uint64_t mapped, size;
	uint64_t file_offset;
	int fd;
	struct old_mapping *old;
};

/* Maps nothing yet. @file_offset is a positive multiple of PAGE_BYTES_MAX. @fd stays the caller's,
 * and must stay open until something is mapped. */
static inline struct region region_of(int fd, uint64_t file_offset, uint64_t size)
{
	return (struct region){ .size = size, .file_offset = file_offset, .fd = fd };
}

/* Maps just enough to grow from, so that the descriptor may be closed. */
int region_anchor(struct region *region);
/* Also for one that is zeroed. */
void region_close(struct region *region);
int region_grow(struct region *region, uint64_t end);

/* Maps all below @end, which is at most the size. May change `base`. */
static inline int region_reach(struct region *region, uint64_t end)
{
	return likely(end <= region->mapped) ? 0 : region_grow(region, end);
}

/* Nothing points into any mapping but the newest. */
void region_unmap_old(struct region *region);
/* Nor above @end in that one. */
void region_shrink(struct region *region, uint64_t end);
