/* Preloaded into a daemon, this counts its allocations in the file "allocations". */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

static _Atomic uint64_t early, *allocations = &early;

__attribute__((constructor)) static void map_counter(void)
{
	int file = open("allocations", O_RDWR | O_CLOEXEC);

	allocations = mmap(NULL, sizeof(*allocations), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	if (allocations == MAP_FAILED)
		abort();
	close(file);
}

void *malloc(size_t size)
{
	++*allocations;
	return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
	++*allocations;
	return __libc_calloc(count, size);
}

void *realloc(void *memory, size_t size)
{
	++*allocations;
	return __libc_realloc(memory, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
	++*allocations;
	return __libc_memalign(alignment, size);
}
