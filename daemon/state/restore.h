/* Takes over from an earlier daemon: each module matches its records with the stored descriptors,
 * and whatever lacks its other half is dropped. */
#pragma once

#include "daemon/state/ledger.h"

struct restore {
	struct store *store;
	struct ledger *ledger;
	struct stored_fd *fds; /* by name; -1 once taken */
	size_t fd_count;
	void **objects[TABLE_COUNT];
};

/* Makes this process's object for @record. -ENOENT: the record is stale, and is removed. Any other
 * error leaves all for the next daemon to try. */
typedef int restore_fn(void *context, struct restore *restore, void *record, void **object);

/* Opens the ledger, which is new unless a usable one is stored. Takes every descriptor. */
int restore_begin(struct restore *restore, struct ledger **ledger, struct store *store,
		  const struct store_contents *contents);
int restore_table(struct restore *restore, enum ledger_table table, restore_fn *restore_one,
		  void *context);
/* Closes the descriptors that nobody took, and if @succeeded drops them from the store. */
void restore_end(struct restore *restore, bool succeeded);

/* Points at -1 if it was not stored. Whoever takes it leaves -1. */
int *restore_fd(const struct restore *restore, const void *record, const char *prefix);
/* What was made for a record of a table that has been restored, or NULL. */
void *restore_object(const struct restore *restore, enum ledger_table table, uint32_t index);
