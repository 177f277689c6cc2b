/* Read-only views of feeds, for reports and for publishers. */
#pragma once

#include "daemon/feeds/feed.h"

struct feed_view {
	struct ip node; /* none if it is published here */
	uint16_t port, topic;
	bool has_publisher;
	uint64_t messages, messages_per_second;
	uint32_t subscribers, left_behind; /* of a mirror: those on this node */
	uint64_t worst_lag, gaps;
	uint64_t log_bytes;
};

/* Writes up to @cap of the subscribers to @list, and returns how many. */
uint32_t feed_list(const struct feed *feed, struct feed_listing *list, uint32_t cap);
/* Notes how far the feed is, if it is time to. */
void feed_take_sample(struct feed *feed);
/* False: it is none of @uid's, who neither publishes nor subscribes. @uid -1 sees all. */
bool feed_describe(struct feed *feed, uid_t uid, struct feed_view *view);
void feed_table_visit_counters(const struct feed_table *table, struct counter_visitor *visitor);
