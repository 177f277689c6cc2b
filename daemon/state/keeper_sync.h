/* Keeps the keeper's descriptor table equal to the daemon's, without waiting for it.
 *
 * A descriptor is safe once it is in the keeper's socket, so a put is one non-blocking send. While
 * that socket is full, puts are refused and drops are queued. A keeper that dies, or reads nothing
 * for some seconds, is replaced on a control thread and filled again in slices. */
#pragma once

#include "daemon/state/keeper_client.h"

#include <stdbool.h>
#include <stdint.h>

struct keeper_sync;

/* Takes over from the keeper at @address, or starts one. This waits, and logs any failure. */
int keeper_sync_open(struct keeper_sync **sync, const struct keeper_address *address,
		     struct event_base *events);
/* @sync may be NULL. With @dismiss, the keeper lets go of everything. */
void keeper_sync_close(struct keeper_sync *sync, bool dismiss);

/* By the daemon's own descriptors. */
const struct fd_table *keeper_sync_table(const struct keeper_sync *sync);
/* Until the first call, a new keeper does not outlive the daemon. */
void keeper_sync_set_timeout(struct keeper_sync *sync, uint64_t timeout_ns);

/* As the calls of store.h. */
int keeper_sync_put(struct keeper_sync *sync, const char *name, int fd);
void keeper_sync_drop(struct keeper_sync *sync, const char *name);
const int *keeper_sync_error(const struct keeper_sync *sync);
void keeper_sync_flush(struct keeper_sync *sync);
