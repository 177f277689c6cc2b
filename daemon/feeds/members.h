/* Which publisher or subscriber is behind each feed slot of each endpoint. One begins when its slot
 * comes into use, and ends when the client closes the slot or goes. */
#pragma once

#include "daemon/feeds/feed.h"

/* Starts zeroed, but for `table`. */
struct members {
	struct feed_table *table;
	struct net *net;
	struct member_slots *by_endpoint;
};

void members_take_event(struct members *all, struct endpoint *endpoint, uint32_t index);
void members_lose_endpoint(struct members *all, struct endpoint *endpoint, int error);
/* For the open log of a feed that is published here. Ends it if its publisher has gone. */
int members_restore_publisher(struct members *all, const struct restore *restore,
			      struct feed *feed);
int members_restore_subscriber(struct members *all, const struct restore *restore,
			       struct subscriber_record *record);
/* Frees this process's view alone. */
void members_forget(struct members *all);
