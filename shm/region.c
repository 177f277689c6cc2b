#include "shm/region.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { STEP = 1 << 20, LARGE = 32 << 20 };
/* A mapping starts this far before its region, and that part is never touched. mremap() moves it
 * away and stretches it into the next mapping, so a client needs no descriptor for the file. */
enum { ANCHOR = PAGE_BYTES_MAX };

struct old_mapping {
	void *base;
	size_t size;
	struct old_mapping *next;
};

static uint8_t *map(const struct region *region, uint64_t size)
{
	void *start = region->base
			      ? mremap(region->base - ANCHOR, ANCHOR, ANCHOR + size, MREMAP_MAYMOVE)
			      : mmap(NULL, ANCHOR + size, PROT_READ | PROT_WRITE,
				     MAP_SHARED | MAP_NORESERVE, region->fd,
				     (off_t)(region->file_offset - ANCHOR));

	if (start == MAP_FAILED)
		return NULL;
	/* A core dump would fill every hole, and a child has no use for any of it. */
	if (!region->base) {
		madvise(start, ANCHOR + size, MADV_DONTDUMP);
		madvise(start, ANCHOR + size, MADV_DONTFORK);
	}
	return (uint8_t *)start + ANCHOR;
}

int region_anchor(struct region *region)
{
	if (region->size)
		region->base = map(region, 0);
	region->fd = -1;
	return region->base || !region->size ? 0 : -ENOMEM;
}

/* Leaving a mapping takes time for each of its pages, which the daemon's loop cannot spare. So
 * while a region with a descriptor is large, it is mapped whole. */
static bool is_large(const struct region *region, uint64_t end)
{
	return region->fd >= 0 && end > LARGE;
}

int region_grow(struct region *region, uint64_t end)
{
	uint64_t least = MIN(round_up_to(end, STEP), region->size);
	uint64_t ample = is_large(region, least) ? region->size : 2 * region->mapped;
	uint64_t size = MIN(MAX(least, ample), region->size);
	struct old_mapping *old = region->mapped ? malloc(sizeof(*old)) : NULL;
	uint8_t *base = old || !region->mapped ? map(region, size) : NULL;

	/* Near a limit on address space, doubling may be too much. */
	if (!base && (old || !region->mapped) && size > least)
		base = map(region, size = least);
	if (!base) {
		free(old);
		return -ENOMEM;
	}
	if (old) {
		*old = (struct old_mapping){ region->base, region->mapped, region->old };
		region->old = old;
		/* Or its pages would count twice as resident. The file keeps their contents. */
		madvise(old->base, old->size, MADV_DONTNEED);
	}
	region->base = base;
	region->mapped = size;
	return 0;
}

void region_unmap_old(struct region *region)
{
	for (struct old_mapping *old; (old = region->old); free(old)) {
		munmap(old->base, old->size);
		region->old = old->next;
	}
}

void region_shrink(struct region *region, uint64_t end)
{
	region_unmap_old(region);
	end = round_up_to(end, STEP);
	if (end < region->mapped && !is_large(region, end) &&
	    !munmap(region->base + end, region->mapped - end))
		region->mapped = end;
}

void region_close(struct region *region)
{
	region_unmap_old(region);
	if (region->base)
		munmap(region->base - ANCHOR, ANCHOR + region->mapped);
	*region = (struct region){ 0 };
}
