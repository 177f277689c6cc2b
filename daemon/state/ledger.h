/* The ledger holds what must outlive the daemon: tables of records, in a file that only daemons
 * map, and the descriptors that belong to those records, in the store. */
#pragma once

#include "daemon/state/records.h"
#include "daemon/state/store.h"

enum ledger_table {
	TABLE_ENDPOINTS,
	TABLE_OUTBOUNDS,
	TABLE_INBOUNDS,
	TABLE_BOXES,
	TABLE_WATCHERS,
	TABLE_LOGS,
	TABLE_SUBSCRIBERS,
	TABLE_REMOTES,
	TABLE_REPLICAS,
	TABLE_COUNT
};

struct ledger;

struct stored_name {
	char text[STORE_NAME_MAX];
};

#define LEDGER_NAME "ledger"

/* Takes @fd, or with -1 makes and stores a new ledger. -EPROTO: @fd is of another layout. */
int ledger_open(struct ledger **ledger, struct store *store, int fd);
void ledger_close(struct ledger *ledger);

uint64_t ledger_node_id(const struct ledger *ledger);
/* Rises with each call, also across restarts. */
uint64_t ledger_next_id(struct ledger *ledger);

/* A zeroed record, or NULL. It counts from the store to its state. */
void *ledger_add(struct ledger *ledger, enum ledger_table table);
void ledger_remove(struct ledger *ledger, void *record);
uint32_t ledger_index(const struct ledger *ledger, const void *record);
/* Indexes in use are below this. */
uint32_t ledger_count(const struct ledger *ledger, enum ledger_table table);
/* NULL if it is not in use. */
void *ledger_get(const struct ledger *ledger, enum ledger_table table, uint32_t index);

/* A record's descriptors are told apart by a @prefix from store.h. */
struct stored_name ledger_fd_name(const struct ledger *ledger, const void *record,
				  const char *prefix);
int ledger_put_fd(struct ledger *ledger, const void *record, const char *prefix, int fd);
void ledger_drop_fd(struct ledger *ledger, const void *record, const char *prefix);
