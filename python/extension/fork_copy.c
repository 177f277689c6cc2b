#include "fork_copy.h"

#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* A thread that forks need not hold the GIL. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, fork_copy) copies;

void fork_copy_add(struct fork_copy *copy, void *bytes, size_t len)
{
	*copy = (struct fork_copy){ .bytes = bytes, .len = len };
	pthread_mutex_lock(&mutex);
	LIST_INSERT_HEAD(&copies, copy, entry);
	pthread_mutex_unlock(&mutex);
}

void fork_copy_remove(struct fork_copy *copy)
{
	pthread_mutex_lock(&mutex);
	LIST_REMOVE(copy, entry);
	pthread_mutex_unlock(&mutex);
}

static size_t offset_in_page(const struct fork_copy *copy)
{
	return (uintptr_t)copy->bytes % (uintptr_t)getpagesize();
}

static size_t mapped_len(const struct fork_copy *copy)
{
	return offset_in_page(copy) + copy->len;
}

static void before_fork(void)
{
	struct fork_copy *copy;

	pthread_mutex_lock(&mutex);
	LIST_FOREACH(copy, &copies, entry) {
		copy->pages = mmap(NULL, mapped_len(copy), PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		if (copy->pages != MAP_FAILED)
			memcpy(copy->pages + offset_in_page(copy), copy->bytes, copy->len);
	}
}

/* Where the memory is still mapped, as in the parent or for a message in the heap, it stays. */
static void after_fork(void)
{
	struct fork_copy *copy;

	LIST_FOREACH(copy, &copies, entry) {
		char *home = copy->bytes - offset_in_page(copy);
		size_t len = mapped_len(copy);

		if (copy->pages == MAP_FAILED)
			continue;
		if (msync(home, len, MS_ASYNC) < 0 && errno == ENOMEM)
			mremap(copy->pages, len, len, MREMAP_MAYMOVE | MREMAP_FIXED, home);
		else
			munmap(copy->pages, len);
	}
	pthread_mutex_unlock(&mutex);
}

int fork_copy_init(void)
{
	return -pthread_atfork(before_fork, after_fork, after_fork);
}
