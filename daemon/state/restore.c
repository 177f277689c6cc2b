#include "daemon/state/restore.h"

#include "daemon/base/log.h"
#include "daemon/base/util.h"

#include <errno.h>
#include <string.h>

static int by_name(const void *a, const void *b)
{
	return strcmp(a, b);
}

static int *find_fd(const struct restore *restore, const char *name)
{
	static int none = -1;
	struct stored_fd *found =
		bsearch(name, restore->fds, restore->fd_count, sizeof(*found), by_name);

	return found ? &found->fd : &none;
}

int *restore_fd(const struct restore *restore, const void *record, const char *prefix)
{
	return find_fd(restore, ledger_fd_name(restore->ledger, record, prefix).text);
}

int restore_begin(struct restore *restore, struct ledger **ledger, struct store *store,
		  const struct store_contents *contents)
{
	*restore = (struct restore){ .store = store,
				     .fds = calloc(contents->count + 1, sizeof(*restore->fds)) };
	if (!restore->fds)
		return -ENOMEM;
	for (; restore->fd_count < contents->count; restore->fd_count++)
		restore->fds[restore->fd_count] = contents->fds[restore->fd_count];
	qsort(restore->fds, restore->fd_count, sizeof(*restore->fds), by_name);

	int r = ledger_open(&restore->ledger, store, take_fd(find_fd(restore, LEDGER_NAME)));
	if (r == -EPROTO) {
		log_warning("the stored state is of another version: endpoints must attach again");
		store_drop(store, LEDGER_NAME);
		r = ledger_open(&restore->ledger, store, -1);
	}
	*ledger = restore->ledger;
	return r;
}

int restore_table(struct restore *restore, enum ledger_table table, restore_fn *restore_one,
		  void *context)
{
	uint32_t count = ledger_count(restore->ledger, table);
	void **objects = restore->objects[table] = calloc(count + 1, sizeof(void *));

	for (uint32_t index = 0; objects && index < count; index++) {
		void *record = ledger_get(restore->ledger, table, index);
		int r = record ? restore_one(context, restore, record, &objects[index]) : 0;

		if (r == -ENOENT)
			ledger_remove(restore->ledger, record);
		else if (r < 0)
			return r;
	}
	return objects ? 0 : -ENOMEM;
}

void *restore_object(const struct restore *restore, enum ledger_table table, uint32_t index)
{
	return index < ledger_count(restore->ledger, table) ? restore->objects[table][index] : NULL;
}

void restore_end(struct restore *restore, bool succeeded)
{
	for (size_t i = 0; i < restore->fd_count; i++) {
		if (succeeded && restore->fds[i].fd >= 0)
			store_drop(restore->store, restore->fds[i].name);
		close_if_valid(&restore->fds[i].fd);
	}
	for (enum ledger_table table = 0; table < TABLE_COUNT; table++)
		free(restore->objects[table]);
	free(restore->fds);
}
