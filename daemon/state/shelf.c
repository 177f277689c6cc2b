#include "daemon/state/shelf.h"

#include <errno.h>

static struct shelved *find(const struct shelf *shelf, const char *name)
{
	struct shelved *item;

	HASH_FIND_STR(shelf->first, name, item);
	return item;
}

int shelf_add(struct shelf *shelf, const char *name, int fd)
{
	if (strlen(name) >= STORE_NAME_MAX)
		return -ENAMETOOLONG;
	if (find(shelf, name))
		return -EEXIST;

	struct shelved *item = calloc(1, sizeof(*item));
	if (!item)
		return -ENOMEM;
	memcpy(item->stored.name, name, strlen(name));
	item->stored.fd = fd;
	HASH_ADD_STR(shelf->first, stored.name, item);
	if (item->hh.tbl)
		return 0;
	free(item);
	return -ENOMEM;
}

int shelf_find(const struct shelf *shelf, const char *name)
{
	const struct shelved *item = find(shelf, name);

	return item ? item->stored.fd : -1;
}

int shelf_remove(struct shelf *shelf, const char *name)
{
	struct shelved *item = find(shelf, name);

	if (!item)
		return -1;

	int fd = item->stored.fd;
	HASH_DEL(shelf->first, item);
	free(item);
	return fd;
}

size_t shelf_count(const struct shelf *shelf)
{
	return HASH_COUNT(shelf->first);
}

void shelf_clear(struct shelf *shelf)
{
	struct shelved *item = shelf->first;

	HASH_CLEAR(hh, shelf->first);
	while (item) {
		struct shelved *next = item->hh.next;

		free(item);
		item = next;
	}
}
