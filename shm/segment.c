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

struct arena mapping_arena(const struct mapping *mapping, uint64_t head_size, uint64_t arena_size,
			   unsigned index)
{
	return (struct arena){ .base = (uint8_t *)mapping->base + head_size + index * arena_size,
			       .size = arena_size };
}
