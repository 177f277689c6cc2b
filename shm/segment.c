#include "shm/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void slot_wipe(struct slot_use *use, size_t slot_size)
{
	memset(use + 1, 0, slot_size - sizeof(*use));
}

int shared_file_create(const char *name, uint64_t size)
{
	int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0)
		return -errno;
	/* Sealed, or one holder could shrink the file and SIGBUS the others. */
	if (!ftruncate(fd, (off_t)size) &&
	    !fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
		return fd;

	int error = errno;
	close(fd);
	return -error;
}

int mapping_open(struct mapping *mapping, int fd, uint64_t size, uint64_t open_size)
{
	void *base = mmap(NULL, size, PROT_NONE, MAP_SHARED | MAP_NORESERVE, fd, 0);

	if (base == MAP_FAILED)
		return -ENOMEM;
	/* A core dump would fill every hole, and a child has no use for any of it. */
	madvise(base, size, MADV_DONTDUMP);
	madvise(base, size, MADV_DONTFORK);
	if (mprotect(base, open_size, PROT_READ | PROT_WRITE)) {
		munmap(base, size);
		return -ENOMEM;
	}
	*mapping = (struct mapping){ base, size };
	return 0;
}

void mapping_close(struct mapping *mapping)
{
	if (mapping->base)
		munmap(mapping->base, mapping->size);
	*mapping = (struct mapping){ 0 };
}

int segment_map_open(struct segment_map *map, int fd)
{
	*map = (struct segment_map){ .more_slots = region_of(fd, SEGMENT_STRUCT_BYTES,
							     MORE_SLOTS_BYTES) };
	if (mapping_open(&map->mapping, fd, SEGMENT_STRUCT_BYTES, SEGMENT_STRUCT_BYTES) < 0)
		return -ENOMEM;
	map->segment = map->mapping.base;
	return 0;
}

int segment_map_anchor(struct segment_map *map)
{
	return region_anchor(&map->more_slots);
}

void segment_map_close(struct segment_map *map)
{
	region_close(&map->more_slots);
	mapping_close(&map->mapping);
}

struct slot_pair *segment_slot(struct segment_map *map, uint32_t index)
{
	if (index < SEGMENT_FIRST_SLOTS)
		return &map->segment->first_slots[index];

	uint64_t offset = (uint64_t)(index - SEGMENT_FIRST_SLOTS) * sizeof(struct slot_pair);
	if (index >= SEGMENT_SLOTS ||
	    region_reach(&map->more_slots, offset + sizeof(struct slot_pair)) < 0)
		return NULL;
	return (struct slot_pair *)(map->more_slots.base + offset);
}

struct arena segment_send_arena(int fd, uint64_t size)
{
	return arena_of(fd, SEGMENT_HEAD_BYTES, size, size);
}

struct arena segment_receive_arena(int fd, uint64_t size)
{
	return arena_of(fd, SEGMENT_HEAD_BYTES + size, size, round_up_to(size / 4, PAGE_BYTES_MAX));
}

struct arena box_arena(int fd, uint64_t size)
{
	return arena_of(fd, BOX_HEAD_BYTES, size, size);
}
