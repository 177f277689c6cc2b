/* Descriptors by name, in the order of their arrival. A shelf never closes one. */
#pragma once

#include "daemon/state/store.h"

#include <stdbool.h>
#include <uthash.h>

#define LISTENER_NAME "listener"

struct shelved {
	struct stored_fd stored;
	UT_hash_handle hh;
};

/* Zeroed, it is empty. */
struct shelf {
	struct shelved *first;
};

#define SHELF_FOREACH(item, shelf)                                                                 \
	for (const struct shelved *(item) = (shelf)->first; (item); (item) = (item)->hh.next)

/* -EEXIST, -ENAMETOOLONG or -ENOMEM. */
int shelf_add(struct shelf *shelf, const char *name, int fd);
/* These two return the descriptor, or -1. */
int shelf_find(const struct shelf *shelf, const char *name);
int shelf_remove(struct shelf *shelf, const char *name);
size_t shelf_count(const struct shelf *shelf);
void shelf_clear(struct shelf *shelf);

/* What follows @prefix in @text, or NULL if that does not begin with it. */
static inline const char *after_prefix(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}
