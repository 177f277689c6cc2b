#include "daemon/feeds/review.h"

#include "daemon/feeds/inspect.h"
#include "daemon/feeds/mirror.h"
#include "daemon/feeds/publisher.h"
#include "daemon/feeds/remote.h"
#include "daemon/feeds/replica.h"
#include "daemon/feeds/subscriber.h"

static void refresh(struct feed *feed)
{
	if (feed->publisher)
		publisher_refresh(feed->publisher);
	else if (feed_open_log(feed))
		log_file_refresh(feed_open_log(feed));
}

/* Returns how many subscribers are admitted. */
static uint32_t review_members(struct feed *feed)
{
	struct gate gate =
		feed->publisher ? publisher_prepare(feed->publisher) : (struct gate){ 0 };
	struct subscriber *subscriber;
	uint64_t needed = UINT64_MAX;
	uint32_t admitted = 0;

	feed_drop_logs(feed, 0);
	TAILQ_FOREACH(subscriber, &feed->subscribers, in_feed) {
		uint64_t first = subscriber_review(subscriber, &gate);

		needed = MIN(needed, first);
		admitted += permit_is_granted(&subscriber->record->permit);
	}
	admitted += remotes_review(feed, &gate);

	uint64_t first = replicas_review(feed);
	feed_drop_logs(feed, MIN(needed, first));
	return admitted;
}

static void review_room(struct feed *feed, const struct log_file *file)
{
	struct retention retention = retention_begin(file, feed->table->runtime->now_ns);
	struct subscriber *subscriber, *slowest = NULL;
	struct replica *slowest_replica = NULL;

	TAILQ_FOREACH(subscriber, &feed->subscribers, in_feed) {
		uint64_t position = subscriber_position(subscriber);

		if (position != UINT64_MAX && retention_hold(&retention, position))
			slowest = subscriber;
	}
	for (struct replica *at = NULL; (at = replicas_next(feed, at));) {
		uint64_t position = replica_position(at);

		if (position != UINT64_MAX && retention_hold(&retention, position))
			slowest_replica = at;
	}

	/* Only the slowest is asked to report. When it has, the next slowest is. */
	uint64_t report_at = retention_report_at(&retention);
	if (report_at != UINT64_MAX && slowest_replica)
		replica_await(slowest_replica, report_at);
	else if (report_at != UINT64_MAX && slowest && !subscriber_await(slowest, report_at))
		feed_mark(feed, WORK_ROOM);
	if (report_at != UINT64_MAX && retention.deadline_ns != NEVER)
		feed_review_after(feed, retention.deadline_ns - retention.now_ns);
	if (feed->publisher)
		publisher_set_room(feed->publisher, &retention);
	else if (feed->mirror)
		mirror_set_room(feed, &retention);
	feed_take_sample(feed);
}

static void deliver(struct feed *feed)
{
	uint64_t confirmed = replicas_send(feed);

	if (!feed_open_log(feed))
		return;
	feed_wake_sleepers(feed);
	if (feed->publisher)
		publisher_set_confirmed(feed->publisher, confirmed);
}

static void report_progress(struct feed *feed)
{
	struct subscriber *subscriber;

	feed->has_progress = false;
	TAILQ_FOREACH(subscriber, &feed->subscribers, in_feed)
		subscriber_report(subscriber);
}

static void answer_publisher(struct feed *feed, uint32_t admitted)
{
	publisher_show(feed->publisher, admitted);
	if (!publisher_wants_list(feed->publisher))
		return;

	AUTO_FREE struct feed_listing *list = calloc(admitted + 1, sizeof(*list));
	publisher_send_list(feed->publisher, list, list ? feed_list(feed, list, admitted) : 0);
}

bool feed_review(struct feed *feed)
{
	unsigned work = feed->work;
	uint32_t admitted = 0;

	feed->work = 0;
	refresh(feed);
	if (work & WORK_MEMBERS)
		admitted = review_members(feed);
	if (!feed->publisher && TAILQ_EMPTY(&feed->subscribers) && TAILQ_EMPTY(&feed->remotes) &&
	    TAILQ_EMPTY(&feed->replicas)) {
		mirror_close(feed);
		feed_free(feed, true);
		return false;
	}
	if (work & (WORK_MEMBERS | WORK_ROOM) && feed_open_log(feed))
		review_room(feed, feed_open_log(feed));
	deliver(feed);
	if (work & WORK_MEMBERS && feed->publisher)
		answer_publisher(feed, admitted);
	if (work & WORK_TIMER && feed->has_progress)
		report_progress(feed);
	if (work & WORK_TIMER && feed->timer_ns == NEVER)
		feed_end_retries(feed);
	return true;
}
