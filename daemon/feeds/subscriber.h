/* A client that subscribes. The daemon hands it the feed's logs in turn, watches its position on
 * the writer's behalf, and wakes it. */
#pragma once

#include "daemon/feeds/permit.h"

struct subscriber {
	struct slot_link link;
	struct feed *feed;
	struct subscriber_record *record;
	struct lease *lease; /* with the publisher's node, if that is another */
	uint32_t parks, gaps;
	uint64_t adopted_ns;
	bool is_counted; /* from its first review until it is refused */
	TAILQ_ENTRY(subscriber) in_feed;
};

/* Both give NULL if there is no memory. */
struct subscriber *subscriber_open(struct feed *feed, const struct slot_link *link,
				   const struct feed_request *request);
struct subscriber *subscriber_adopt(struct feed *feed, const struct slot_link *link,
				    struct subscriber_record *record);
void subscriber_leave(struct subscriber *subscriber);
/* Frees this process's view alone. */
void subscriber_forget(struct subscriber *subscriber);

void subscriber_take_event(struct subscriber *subscriber);
/* Moves it on, and returns the first log that it may still need. */
uint64_t subscriber_review(struct subscriber *subscriber, const struct gate *gate);
/* Its position in the open log, or UINT64_MAX if the writer does not wait for it. */
uint64_t subscriber_position(const struct subscriber *subscriber);
/* Asks it to report from @position. False: it is there already. */
bool subscriber_await(struct subscriber *subscriber, uint64_t position);
/* False: it is not yet, or no longer, one of the feed's subscribers. */
bool subscriber_describe(const struct subscriber *subscriber, struct feed_listing *listing);
/* Tells the publisher's node how it is doing. */
void subscriber_report(struct subscriber *subscriber);
