#include "daemon/feeds/subscriber.h"

#include "daemon/feeds/lease.h"
#include "daemon/memory/quota.h"
#include "shm/clock.h"

/* A client could otherwise put anything into the node's count. */
enum { GAPS_PER_EVENT_MAX = 1 << 10 };
#define ANSWER_DUE_NS SEC(1)

struct subscriber *subscriber_adopt(struct feed *feed, const struct slot_link *link,
				    struct subscriber_record *record)
{
	struct subscriber *subscriber = malloc(sizeof(*subscriber));
	struct lease *lease = subscriber && feed_is_mirror(feed) ? lease_new(feed, record) : NULL;

	if (!subscriber || (feed_is_mirror(feed) && !lease)) {
		free(subscriber);
		return NULL;
	}
	*subscriber = (struct subscriber){ *link,
					   feed,
					   record,
					   lease,
					   .gaps = load_relaxed(&link->slot->gaps),
					   .adopted_ns = clock_now_ns() };
	quota_charge(endpoint_user(link->endpoint), RESOURCE_IN_FLOWS, 1);
	ENLIST(&feed->subscribers, subscriber, in_feed);
	return subscriber;
}

static void join(struct subscriber_record *record, const struct log_file *file)
{
	record->joined_log = log_file_id(file);
	record->joined = log_file_find(file, record->wants_oldest ? LOG_OLDEST : LOG_END);
	store_release(&record->log_id, record->joined_log);
}

struct subscriber *subscriber_open(struct feed *feed, const struct slot_link *link,
				   const struct feed_request *request)
{
	struct ledger *ledger = feed->table->runtime->ledger;
	struct subscriber_record *record = ledger_add(ledger, TABLE_SUBSCRIBERS);

	if (!record)
		return NULL;
	record->at = slot_link_ref(link);
	record->name = feed->name;
	record->id = ledger_next_id(ledger);
	record->to_user = request->user;
	record->wants_oldest = request->wants_oldest;
	store_relaxed(&record->log_id, record->id);
	/* It joins a mirror at once, since data may arrive before the lease's answer. */
	if (feed_is_mirror(feed) && feed_open_log(feed))
		join(record, feed_open_log(feed));

	struct subscriber *subscriber = subscriber_adopt(feed, link, record);
	if (subscriber)
		store_release(&record->state, SUBSCRIBER_LIVE);
	else
		ledger_remove(ledger, record);
	return subscriber;
}

void subscriber_forget(struct subscriber *subscriber)
{
	struct feed *feed = subscriber->feed;

	if (subscriber->lease)
		lease_forget(subscriber->lease);
	quota_charge(endpoint_user(subscriber->link.endpoint), RESOURCE_IN_FLOWS, -1);
	feed_count_subscribers(feed, -subscriber->is_counted);
	DELIST(&feed->sleepers, &subscriber->link, in_sleepers);
	DELIST(&feed->subscribers, subscriber, in_feed);
	feed_mark(feed, WORK_MEMBERS);
	free(subscriber);
}

void subscriber_leave(struct subscriber *subscriber)
{
	if (subscriber->lease)
		lease_close(subscriber->lease);
	else
		ledger_remove(subscriber->feed->table->runtime->ledger, subscriber->record);
	subscriber->lease = NULL;
	subscriber_forget(subscriber);
}

static struct log_file *current_log(const struct subscriber *subscriber)
{
	const struct subscriber_record *record = subscriber->record;

	return permit_next_log(&record->permit, subscriber->feed, load_relaxed(&record->log_id));
}

static bool has_mapped(const struct subscriber *subscriber, const struct log_file *file)
{
	/* Pairs with the client's release: its position is one in that log. */
	return load_acquire(&subscriber->link.slot->mapped) == log_file_id(file);
}

static bool has_finished(const struct subscriber *subscriber, const struct log_file *file)
{
	return !log_file_is_open(file) &&
	       load_acquire(&subscriber->link.slot->finished) >= log_file_id(file);
}

void subscriber_take_event(struct subscriber *subscriber)
{
	const struct log_file *file = current_log(subscriber);
	struct feed_slot *slot = subscriber->link.slot;
	struct feed *feed = subscriber->feed;
	uint32_t gaps = load_relaxed(&slot->gaps), parks = load_acquire(&slot->parks);

	feed->table->counters.feed_gaps += MIN(gaps - subscriber->gaps, GAPS_PER_EVENT_MAX);
	subscriber->gaps = gaps;
	feed_note_progress(feed);
	if (slot_link_take_report(&subscriber->link))
		feed_mark(feed, WORK_ROOM);
	if (file && (has_finished(subscriber, file) || !has_mapped(subscriber, file)))
		feed_mark(feed, WORK_MEMBERS);
	else if (file && log_file_is_open(file) && parks != subscriber->parks)
		feed_park(feed, &subscriber->link, load_relaxed(&slot->position));
	subscriber->parks = parks;
}

static struct log_point start_in(const struct subscriber_record *record,
				 const struct log_file *file)
{
	return log_file_id(file) == record->joined_log ? record->joined : file->record->origin;
}

static void offer(struct subscriber *subscriber, const struct log_file *file)
{
	const struct subscriber_record *record = subscriber->record;
	struct log_point start = start_in(record, file);
	Control__LogOffer offer = CONTROL__LOG_OFFER__INIT;
	uint64_t generation = load_relaxed(&record->permit.generation);
	/* A mirror may keep less than its publisher does. */
	bool starts_here =
		!generation || (record->wants_oldest && log_file_id(file) == record->joined_log);

	offer.start_position = start.position;
	offer.start_sequence = start.sequence;
	offer.first_generation = starts_here ? file->record->generation : generation;
	offer.first_sequence = starts_here
				       ? start.sequence
				       : sequence_extend(start.sequence, record->permit.sequence);
	if (!slot_link_offer(&subscriber->link, file, &offer))
		feed_retry(subscriber->feed);
}

static void show_end(const struct subscriber *subscriber, const struct log_file *file)
{
	struct feed_slot *slot = subscriber->link.slot;

	if (log_file_is_open(file) || load_relaxed(&slot->ended) == log_file_id(file))
		return;
	/* The client reads `ended` before and after the other two. */
	store_relaxed(&slot->ended, 0);
	store_release(&slot->end_position, file->end.position);
	store_release(&slot->ending, file->record->ending);
	store_release(&slot->ended, log_file_id(file));
	slot_link_post(&subscriber->link);
}

/* Until its lease is answered, it holds its place in the mirror. But not for long, since no answer
 * comes while there is no publisher, and others may still need the rest of the last one's log. */
static uint64_t unanswered_hold_ns(const struct subscriber *subscriber)
{
	const struct feed *feed = subscriber->feed;
	uint64_t end_ns = MAX(subscriber->adopted_ns, feed->connected_ns) + ANSWER_DUE_NS;

	if (permit_is_granted(&subscriber->record->permit))
		return 0;
	return end_ns - MIN(end_ns, feed->table->runtime->now_ns);
}

uint64_t subscriber_review(struct subscriber *subscriber, const struct gate *gate)
{
	struct subscriber_record *record = subscriber->record;
	const struct credentials *credentials =
		&endpoint_record(subscriber->link.endpoint)->credentials;
	struct permit *permit = &record->permit;
	const struct log_file *file;

	if (permit_check(permit, gate, credentials, record->to_user)) {
		join(record, gate->file);
		permit_grant(permit, gate->file->record->generation, record->joined.sequence);
	}
	if (subscriber->lease)
		lease_review(subscriber->lease, subscriber->link.endpoint);
	if (subscriber->lease && unanswered_hold_ns(subscriber))
		feed_review_after(subscriber->feed, unanswered_hold_ns(subscriber));
	feed_count_subscribers(subscriber->feed, !permit_error(permit) - subscriber->is_counted);
	subscriber->is_counted = !permit_error(permit);
	while ((file = current_log(subscriber)) && has_finished(subscriber, file))
		store_release(&record->log_id, log_file_id(file) + 1);
	if (file) {
		store_release(&record->log_id, log_file_id(file));
		show_end(subscriber, file);
		offer(subscriber, file);
	} else if (permit_error(permit)) {
		slot_link_fail(&subscriber->link, permit_error(permit));
		return UINT64_MAX;
	}
	return load_relaxed(&record->log_id);
}

uint64_t subscriber_position(const struct subscriber *subscriber)
{
	const struct log_file *file = feed_open_log(subscriber->feed);
	const struct feed_slot *slot = subscriber->link.slot;
	const struct permit *permit = &subscriber->record->permit;

	if (permit_error(permit) || load_acquire(&slot->is_catching_up) ||
	    (!permit_allows(permit, file) && !unanswered_hold_ns(subscriber)))
		return UINT64_MAX;
	return has_mapped(subscriber, file) ? load_acquire(&slot->position)
					    : start_in(subscriber->record, file).position;
}

bool subscriber_await(struct subscriber *subscriber, uint64_t position)
{
	store_relaxed(&subscriber->link.slot->report_at, position);
	/* Pairs with the client's fence: it sees the request or we see its position. */
	fence_full();
	return subscriber_position(subscriber) < position;
}

bool subscriber_describe(const struct subscriber *subscriber, struct feed_listing *listing)
{
	const struct endpoint_record *endpoint = endpoint_record(subscriber->link.endpoint);
	const struct permit *permit = &subscriber->record->permit;
	const struct log_file *file = feed_open_log(subscriber->feed);
	const struct feed_slot *slot = subscriber->link.slot;
	uint64_t end = feed_sequence(subscriber->feed);
	uint64_t next = load_acquire(&slot->mapped) ? load_relaxed(&slot->sequence)
						    : sequence_extend(end, permit->sequence);
	uint64_t position = file ? subscriber_position(subscriber) : 0;

	*listing = (struct feed_listing){
		.incarnation = endpoint->incarnation,
		.lag = end - MIN(next, end),
		.missed = load_relaxed(&slot->missed),
		.uid = endpoint->uid,
		.gaps = load_relaxed(&slot->gaps),
		.port = endpoint->port,
		.left_behind = file && permit_allows(permit, file) &&
			       (position == UINT64_MAX || log_file_has_lost(file, position)),
	};
	return permit_is_granted(permit);
}

void subscriber_report(struct subscriber *subscriber)
{
	struct feed_listing listing;

	if (subscriber->lease && subscriber_describe(subscriber, &listing) &&
	    lease_report(subscriber->lease, &listing))
		feed_note_progress(subscriber->feed);
}
