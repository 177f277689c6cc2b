/* Gives a forked child its own copy of lent memory, at the same address.
 *
 * A child inherits none of the library's mappings, but it does inherit every memoryview and array
 * that points into them. */
#pragma once

#include <stddef.h>
#include <sys/queue.h>

struct fork_copy {
	LIST_ENTRY(fork_copy) entry;
	char *bytes;
	size_t len;
	char *pages; /* the copy, during a fork */
};

/* Returns 0 or a negative errno. */
int fork_copy_init(void);
void fork_copy_add(struct fork_copy *copy, void *bytes, size_t len);
void fork_copy_remove(struct fork_copy *copy);
