#include "daemon/state/fd_table.h"

#include <errno.h>

static struct fd_entry *find(const struct fd_table *table, const char *name)
{
	struct fd_entry *entry;

	HASH_FIND_STR(table->first, name, entry);
	return entry;
}

int fd_table_add(struct fd_table *table, const char *name, int fd)
{
	if (strlen(name) >= STORE_NAME_MAX)
		return -ENAMETOOLONG;
	if (find(table, name))
		return -EEXIST;

	struct fd_entry *entry = calloc(1, sizeof(*entry));
	if (!entry)
		return -ENOMEM;
	memcpy(entry->stored.name, name, strlen(name));
	entry->stored.fd = fd;
	HASH_ADD_STR(table->first, stored.name, entry);
	if (entry->hh.tbl)
		return 0;
	free(entry);
	return -ENOMEM;
}

int fd_table_find(const struct fd_table *table, const char *name)
{
	const struct fd_entry *entry = find(table, name);

	return entry ? entry->stored.fd : -1;
}

int fd_table_remove(struct fd_table *table, const char *name)
{
	struct fd_entry *entry = find(table, name);

	if (!entry)
		return -1;

	int fd = entry->stored.fd;
	HASH_DEL(table->first, entry);
	free(entry);
	return fd;
}

size_t fd_table_count(const struct fd_table *table)
{
	return HASH_COUNT(table->first);
}

void fd_table_clear(struct fd_table *table)
{
	struct fd_entry *entry = table->first;

	HASH_CLEAR(hh, table->first);
	while (entry) {
		struct fd_entry *next = entry->hh.next;

		free(entry);
		entry = next;
	}
}
