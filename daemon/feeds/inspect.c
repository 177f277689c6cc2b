#include "daemon/feeds/inspect.h"

#include "daemon/feeds/publisher.h"
#include "daemon/feeds/remote.h"
#include "daemon/feeds/subscriber.h"
#include "shm/clock.h"

#define SAMPLE_EVERY_NS SEC(1)

/* Calls @visit for each admitted subscriber. */
static void visit_subscribers(const struct feed *feed,
			      void (*visit)(void *context, const struct feed_listing *listing),
			      void *context)
{
	const struct subscriber *subscriber;
	struct feed_listing listing;

	TAILQ_FOREACH(subscriber, &feed->subscribers, in_feed)
		if (subscriber_describe(subscriber, &listing))
			visit(context, &listing);
	for (const struct remote *at = NULL; (at = remotes_next(feed, at));)
		if (remote_describe(at, &listing))
			visit(context, &listing);
}

struct list_writer {
	struct feed_listing *list;
	uint32_t count, cap;
};

static void add_to_list(void *context, const struct feed_listing *listing)
{
	struct list_writer *writer = context;

	if (writer->count < writer->cap)
		writer->list[writer->count++] = *listing;
}

uint32_t feed_list(const struct feed *feed, struct feed_listing *list, uint32_t cap)
{
	struct list_writer writer = { list, 0, cap };

	visit_subscribers(feed, add_to_list, &writer);
	return writer.count;
}

void feed_take_sample(struct feed *feed)
{
	struct feed_sample now = { feed->table->runtime->now_ns, feed_sequence(feed) };

	if (!feed->samples[1].ns)
		feed->samples[0] = feed->samples[1] = now;
	if (now.ns - feed->samples[1].ns < SAMPLE_EVERY_NS)
		return;
	feed->samples[0] = feed->samples[1];
	feed->samples[1] = now;
}

/* Over the last second or two, or since the last look at a slow feed. */
static uint64_t rate_of(const struct feed *feed)
{
	const struct feed_sample *since = &feed->samples[0];
	uint64_t messages = feed_sequence(feed) - MIN(since->sequence, feed_sequence(feed));

	return (uint64_t)((double)messages * 1e9 / (double)(clock_now_ns() - since->ns + 1));
}

static void add_to_view(void *context, const struct feed_listing *listing)
{
	struct feed_view *view = context;

	view->subscribers++;
	view->left_behind += listing->left_behind;
	view->worst_lag = MAX(view->worst_lag, listing->lag);
	view->gaps += listing->gaps;
}

static bool is_used_by(const struct feed *feed, uid_t uid)
{
	const struct subscriber *subscriber;

	TAILQ_FOREACH(subscriber, &feed->subscribers, in_feed)
		if (endpoint_record(subscriber->link.endpoint)->uid == uid &&
		    permit_is_granted(&subscriber->record->permit))
			return true;
	return feed->publisher && endpoint_record(feed->publisher->link.endpoint)->uid == uid;
}

static uint64_t bytes_charged(const struct feed *feed)
{
	const struct log_file *file;
	uint64_t bytes = 0;

	TAILQ_FOREACH(file, &feed->logs, in_feed)
		bytes += file->charged;
	return bytes;
}

bool feed_describe(struct feed *feed, uid_t uid, struct feed_view *view)
{
	if (uid != (uid_t)-1 && !is_used_by(feed, uid))
		return false;
	if (feed->publisher) {
		publisher_refresh(feed->publisher);
		feed_mark(feed, WORK_DELIVERY);
	}
	feed_take_sample(feed);
	*view = (struct feed_view){ .node = feed->name.node,
				    .port = feed->name.port,
				    .topic = feed->name.topic,
				    .has_publisher = feed_open_log(feed),
				    .messages = feed_sequence(feed),
				    .messages_per_second = rate_of(feed),
				    .log_bytes = bytes_charged(feed) };
	visit_subscribers(feed, add_to_view, view);
	return true;
}

void feed_table_visit_counters(const struct feed_table *table, struct counter_visitor *visitor)
{
	const struct feed_counters *counters = &table->counters;

	FEED_COUNTERS(COUNTER_VISIT)
}
