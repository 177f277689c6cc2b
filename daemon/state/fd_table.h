/* Descriptors by name, in the order of their arrival. A table never closes one. */
#pragma once

#include "daemon/state/store.h"

#include <uthash.h>

struct fd_entry {
	struct stored_fd stored;
	UT_hash_handle hh;
};

/* Zeroed, it is empty. */
struct fd_table {
	struct fd_entry *first;
};

#define FD_TABLE_FOREACH(entry, table)                                                             \
	for (const struct fd_entry *(entry) = (table)->first; (entry); (entry) = (entry)->hh.next)

/* NULL after the last. */
static inline const struct fd_entry *fd_table_next(const struct fd_entry *entry)
{
	return entry->hh.next;
}

/* -EEXIST, -ENAMETOOLONG or -ENOMEM. */
int fd_table_add(struct fd_table *table, const char *name, int fd);
/* These two return the descriptor, or -1. */
int fd_table_find(const struct fd_table *table, const char *name);
int fd_table_remove(struct fd_table *table, const char *name);
size_t fd_table_count(const struct fd_table *table);
void fd_table_clear(struct fd_table *table);

/* What follows @prefix in @text, or NULL if that does not begin with it. */
static inline const char *after_prefix(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}
