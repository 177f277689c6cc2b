/* A lease is the stream by which a subscriber's daemon asks the publisher's for a feed. Its answer
 * admits or refuses that one subscriber, and it stays open for as long as the subscription. */
#pragma once

#include "daemon/feeds/feed.h"

struct lease;

/* NULL: no memory. */
struct lease *lease_new(struct feed *feed, struct subscriber_record *record);
/* For a record whose subscriber left under an earlier daemon. */
int lease_restore_closing(struct feed_table *table, struct subscriber_record *record);
/* Opens or closes its stream, as the subscriber's permit calls for. */
void lease_review(struct lease *lease, const struct endpoint *subscriber);
/* Returns whether anything was new, so that more may follow. */
bool lease_report(struct lease *lease, const struct feed_listing *listing);
/* Frees the lease and its record once the other node has heard. */
void lease_close(struct lease *lease);
/* Frees this process's view alone. */
void lease_forget(struct lease *lease);

/* Goes on with the restored ones that were closing. */
void leases_resume(struct feed_table *table);
void leases_forget(struct feed_table *table);
void leases_fill_host(struct stream_host *host);
