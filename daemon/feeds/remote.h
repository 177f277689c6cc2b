/* A subscriber on another node, as the publisher's daemon knows it from its lease. It reads no log
 * itself: it only keeps a replica going, and tells how it is doing. */
#pragma once

#include "daemon/feeds/permit.h"

struct remote;

/* Those of all feeds. Starts zeroed, but for `table`. */
struct remotes {
	struct feed_table *table;
	struct remote *by_key;
};

void remotes_take_offer(struct remotes *all, struct in_stream *stream, const struct ip *from,
			uint64_t node_id, const struct stream_offer *offer);
int remotes_restore(struct remotes *all, struct remote_record *record);
/* Has their nodes offer the restored leases again. */
void remotes_dial(const struct remotes *all);
/* Frees this process's view alone. */
void remotes_forget(struct remotes *all);
/* All but in_offered(). */
void remotes_fill_host(struct stream_host *host);

/* Answers their leases, and counts them with their replicas. Returns how many are admitted. */
uint32_t remotes_review(struct feed *feed, const struct gate *gate);
/* The first if @remote is NULL, and NULL after the last. */
struct remote *remotes_next(const struct feed *feed, const struct remote *remote);
/* False: it is not yet, or no longer, one of the feed's subscribers. */
bool remote_describe(const struct remote *remote, struct feed_listing *listing);
