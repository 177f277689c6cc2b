#include "daemon/feeds/publisher.h"

#include "daemon/base/random.h"
#include "daemon/memory/quota.h"
#include "shm/wakeup.h"

#include <errno.h>
#include <sys/mman.h>

/* A hot publisher skips its fence, but ending that costs a timer, so only long streams get it. */
enum { HOT_AFTER_BYTES = 64 << 10 };

struct publisher *publisher_open(struct feed *feed, const struct slot_link *link,
				 uint32_t log_bytes, int32_t max_lag_ms)
{
	struct publisher *publisher = malloc(sizeof(*publisher));

	if (!publisher)
		return NULL;
	/* An earlier daemon may have left any limit, and the flag hot. */
	*publisher = (struct publisher){ .link = *link,
					 .feed = feed,
					 .log_bytes = log_bytes,
					 .max_lag_ms = max_lag_ms,
					 .limit = UINT64_MAX,
					 .epoch = (uint32_t)random_id() << 1,
					 .is_hot = true };
	publisher->link.publishes = true;
	store_relaxed(&link->slot->need_wakeup, WAKEUP_HOT);
	quota_charge(endpoint_user(link->endpoint), RESOURCE_OUT_FLOWS, 1);
	feed->publisher = publisher;
	return publisher;
}

void publisher_forget(struct publisher *publisher)
{
	struct feed *feed = publisher->feed;

	quota_charge(endpoint_user(publisher->link.endpoint), RESOURCE_OUT_FLOWS, -1);
	DELIST(&feed->table->polled, feed, in_polled);
	feed->publisher = NULL;
	feed_mark(feed, WORK_MEMBERS);
	free(publisher);
}

void publisher_take_event(struct publisher *publisher)
{
	struct feed *feed = publisher->feed;

	ENLIST(&feed->table->polled, feed, in_polled);
	publisher->was_busy = true;
	feed_mark(feed, WORK_DELIVERY | (slot_link_take_report(&publisher->link) ? WORK_ROOM : 0) |
				(publisher_wants_list(publisher) ? WORK_MEMBERS : 0));
}

void publisher_refresh(struct publisher *publisher)
{
	struct log_file *file = feed_open_log(publisher->feed);

	if (!file || log_file_refresh(file))
		return;
	endpoint_note_fault(publisher->link.endpoint);
	slot_link_fail(&publisher->link, EPROTO);
	feed_end_log(publisher->feed, EPROTO);
}

static void set_limit(struct publisher *publisher, struct log_file *file, uint64_t limit)
{
	uint64_t before = publisher->limit, size = file->log.size;

	publisher->limit = limit;
	store_release(&publisher->link.slot->limit, limit);
	if (limit > before)
		channel_note_progress(endpoint_channel(publisher->link.endpoint));
	/* The publisher may be clearing room for one more message under the old limit. */
	if (limit < before) {
		fence_full();
		publisher_refresh(publisher);
		publisher->unsafe_below = file->end.position - MIN(file->end.position, size / 2);
	}
	file->safe_from = MAX(limit - MIN(limit, size), publisher->unsafe_below);
}

static void begin_log(struct publisher *publisher)
{
	struct feed *feed = publisher->feed;
	const struct runtime *runtime = feed->table->runtime;
	const struct log_file *last = feed_last_log(feed);
	struct log_record wanted = {
		.payer = endpoint_record(publisher->link.endpoint)->uid,
		.size = publisher->log_bytes,
		.max_lag_ms = publisher->max_lag_ms,
		.name = feed->name,
		/* Far from wrapping round to 0, which is no generation. */
		.generation = last ? last->record->generation + 1 : random_id() / 2 + 1,
		.origin.sequence = feed_sequence(feed),
		.at = slot_link_ref(&publisher->link),
	};
	struct log_file *file;
	int r = log_file_create(&file, runtime, &wanted);

	if (!r)
		feed_add_log(feed, file);
	else if (r == -EAGAIN)
		feed_retry(feed);
	else
		slot_link_fail(&publisher->link, -r);
}

/* A subscriber that the publisher does not wait for now may count once it has joined or caught up.
 * So while there are any, the limit is at most one log's size ahead. */
static uint64_t furthest_limit(const struct publisher *publisher, const struct log_file *file)
{
	const struct feed *feed = publisher->feed;

	if (!publisher->max_lag_ms ||
	    (TAILQ_EMPTY(&feed->subscribers) && TAILQ_EMPTY(&feed->remotes)))
		return UINT64_MAX;
	return file->end.position + file->log.size;
}

struct gate publisher_prepare(struct publisher *publisher)
{
	struct feed *feed = publisher->feed;
	const struct feed_slot *slot = publisher->link.slot;

	if (!feed_open_log(feed) && !load_relaxed(&slot->error) && !publisher->link.offered)
		begin_log(publisher);
	publisher_refresh(publisher);

	struct log_file *file = feed_open_log(feed);
	if (file && publisher->limit > furthest_limit(publisher, file)) {
		/* An earlier daemon's limit may be lower, and stands until the room is known. */
		uint64_t shown = load_relaxed(&slot->limit);

		set_limit(publisher, file, MIN(shown, furthest_limit(publisher, file)));
	}
	file = feed_open_log(feed);
	return (struct gate){ file, file ? publisher->link.endpoint : NULL };
}

void publisher_set_room(struct publisher *publisher, const struct retention *retention)
{
	struct log_file *file = feed_open_log(publisher->feed);
	struct feed_slot *slot = publisher->link.slot;
	uint64_t wanted = load_relaxed(&slot->position);
	uint64_t paid_for = log_file_grow(file, wanted);
	bool starved = wanted > paid_for;

	store_relaxed(&slot->report_at, retention_review_at(retention));
	if (starved != load_relaxed(&slot->starved))
		channel_note_progress(endpoint_channel(publisher->link.endpoint));
	store_relaxed(&slot->starved, starved);

	uint64_t limit = MIN(retention_limit(retention), furthest_limit(publisher, file));
	set_limit(publisher, file, MIN(limit, paid_for));
}

void publisher_set_confirmed(struct publisher *publisher, uint64_t position)
{
	word64 *confirmed = &publisher->link.slot->confirmed;

	if (load_relaxed(confirmed) == position)
		return;
	store_release(confirmed, position);
	channel_note_progress(endpoint_channel(publisher->link.endpoint));
}

void publisher_show(struct publisher *publisher, uint32_t subscribers)
{
	const struct log_file *file = feed_open_log(publisher->feed);
	struct slot_link *link = &publisher->link;

	if (!file)
		return;
	if (load_relaxed(&link->slot->subscribers) != subscribers) {
		store_release(&link->slot->subscribers, subscribers);
		slot_link_post(link);
	}
	if (!slot_link_offer(link, file, &(Control__LogOffer)CONTROL__LOG_OFFER__INIT))
		feed_retry(publisher->feed);
}

bool publisher_wants_list(const struct publisher *publisher)
{
	const struct feed_slot *slot = publisher->link.slot;
	uint32_t wanted = load_acquire(&slot->list_wanted);

	return wanted != publisher->listed && wanted != load_relaxed(&slot->list_received);
}

void publisher_send_list(struct publisher *publisher, const struct feed_listing *list,
			 uint32_t count)
{
	Control__SubscriberList body = CONTROL__SUBSCRIBER_LIST__INIT;
	Control__Notice notice = CONTROL__NOTICE__INIT;
	AUTO_CLOSE int fd = memfd_create("xport-subscribers", MFD_CLOEXEC);
	size_t len = count * sizeof(*list);

	body.slot = publisher->link.index;
	body.serial = publisher->link.serial;
	body.request = load_relaxed(&publisher->link.slot->list_wanted);
	body.count = count;
	notice.body_case = CONTROL__NOTICE__BODY_SUBSCRIBER_LIST;
	notice.subscriber_list = &body;
	if (list && fd >= 0 && write(fd, list, len) == (ssize_t)len &&
	    !endpoint_notify(publisher->link.endpoint, &notice, &fd, 1))
		publisher->listed = body.request;
	else
		feed_retry(publisher->feed);
}

/* NULL if nobody needs the daemon to see new messages. Reading the tail would slow the writer. */
static const struct log_file *watched_log(const struct feed *feed)
{
	return TAILQ_EMPTY(&feed->sleepers) && TAILQ_EMPTY(&feed->replicas) ? NULL
									    : feed_open_log(feed);
}

static void heat(struct publisher *publisher)
{
	store_if_changed(&publisher->link.slot->need_wakeup, WAKEUP_HOT);
	publisher->is_hot = true;
}

bool publisher_poll(struct publisher *publisher)
{
	const struct log_file *file = watched_log(publisher->feed);

	if (!file || !log_file_has_grown(file))
		return false;
	publisher->was_busy = true;
	if (file->end.position - publisher->polled_from >= HOT_AFTER_BYTES)
		heat(publisher);
	return true;
}

bool publisher_cool(struct publisher *publisher, bool in_any_case)
{
	const struct log_file *file = watched_log(publisher->feed);
	bool stays = publisher->was_busy && !in_any_case;

	publisher->was_busy = false;
	if (stays)
		return false;
	if (!file) {
		heat(publisher);
		return true;
	}
	wakeup_request(&publisher->link.slot->need_wakeup, &publisher->epoch);
	/* Pairs with the fence in wakeup_needed(), which a hot publisher skips. */
	fence_full();
	if (publisher->is_hot)
		feed_review_after(publisher->feed, WAKEUP_RECHECK_NS);
	publisher->is_hot = false;
	publisher->polled_from = file->end.position;
	return !log_file_has_grown(file);
}
