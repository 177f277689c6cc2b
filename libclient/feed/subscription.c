#include "libclient/feed/subscription.h"

#include <stdlib.h>

/* Idle subscriptions share about this many looks before they leave the receiver's ring. */
enum { IDLE_LOOKS = 4096 };
/* The oldest message may be overwritten again and again before it can be read. */
enum { JUMPS_PER_LOOK = 4 };

static struct subscription *subscription_of(struct source *source)
{
	return CONTAINER_OF(source, struct subscription, source);
}

static struct xport_addr key_of(struct xport_addr feed)
{
	feed.incarnation = 0;
	return feed;
}

struct subscription *subscriptions_find(const struct subscriptions *all,
					const struct xport_addr *feed)
{
	struct xport_addr key = key_of(*feed);
	struct subscription *subscription;

	HASH_FIND(hh, all->by_feed, &key, sizeof(key), subscription);
	return subscription;
}

static void leave_unparked(struct subscription *subscription)
{
	if (subscription->in_unparked.le_prev)
		LIST_REMOVE(subscription, in_unparked);
	subscription->in_unparked.le_prev = NULL;
}

static void make_ready(struct subscription *subscription)
{
	subscription->empty_looks = 0;
	receiver_make_ready(subscription->all->receiver, &subscription->source);
	if (!subscription->in_unparked.le_prev)
		LIST_INSERT_HEAD(&subscription->all->unparked, subscription, in_unparked);
}

static void drop_log(struct subscription *subscription)
{
	const struct receiver *receiver = subscription->all->receiver;

	if (receiver->viewed == &subscription->source && !subscription->view_is_past) {
		subscription->view_is_past = true;
		subscription->reader.next.sequence++;
	}
	log_unmap(&subscription->reader.log);
	subscription->reader.readable = 0;
	subscription->state.has_publisher = false;
	leave_unparked(subscription);
}

static void fail(struct subscription *subscription, int error)
{
	drop_log(subscription);
	feed_member_close(&subscription->member);
	subscription->state.error = error;
	if (subscription->was_answered)
		events_post(subscription->all->events, XPORT_EVENT_FAILED, error,
			    &subscription->source.from);
	feed_slots_announce(subscription->all->slots);
}

static void open_slot(struct subscription *subscription)
{
	struct feed_member *member = &subscription->member;

	if (!member->all->connection->attachment || feed_member_has_slot(member) ||
	    subscription_has_log(subscription) || subscription->state.error)
		return;
	/* After a loss, whatever is still kept of what came meanwhile is wanted. */
	member->request.wants_oldest |= subscription->generation != 0;

	int r = feed_member_open(member);
	if (r < 0)
		fail(subscription, r);
}

int subscriptions_add(struct subscriptions *all, const struct xport_addr *feed,
		      const struct xport_subscribe_options *options)
{
	struct feed_request request = { .user = addr_user_tag(feed),
					.port = feed->port,
					.topic = addr_topic(feed),
					.wants_oldest = options->start == XPORT_FEED_OLDEST };
	struct subscription *subscription = malloc(sizeof(*subscription));

	if (!subscription)
		return -ENOMEM;
	*subscription = (struct subscription){
		.source = { .from = *feed, .ops = &subscription_ops },
		.all = all,
		.resume = options->resume == XPORT_FEED_OLDEST ? LOG_OLDEST : LOG_NEWEST,
		.key = key_of(*feed),
	};
	HASH_ADD(hh, all->by_feed, key, sizeof(subscription->key), subscription);
	if (!subscription->hh.tbl) {
		free(subscription);
		return -ENOMEM;
	}
	memcpy(request.node, feed->node, sizeof(request.node));
	feed_member_init(&subscription->member, all->slots, &request);
	open_slot(subscription);
	return 0;
}

int subscription_remove(struct subscription *subscription)
{
	struct subscriptions *all = subscription->all;

	if (all->receiver->viewed == &subscription->source)
		return -EBUSY;
	drop_log(subscription);
	feed_member_close(&subscription->member);
	receiver_make_unready(all->receiver, &subscription->source);
	HASH_DEL(all->by_feed, subscription);
	free(subscription);
	return 0;
}

void subscriptions_close(struct subscriptions *all)
{
	while (all->by_feed)
		subscription_remove(all->by_feed);
}

void subscriptions_lose(struct subscriptions *all)
{
	for (struct subscription *at = all->by_feed; at; at = at->hh.next) {
		bool had_slot = feed_member_has_slot(&at->member);

		feed_member_close(&at->member);
		if (had_slot && subscription_has_log(at)) {
			at->lost_end = log_reader_tail(&at->reader);
			make_ready(at);
		}
	}
}

void subscriptions_reopen(struct subscriptions *all)
{
	for (struct subscription *at = all->by_feed; at; at = at->hh.next)
		open_slot(at);
}

static void park(struct subscription *subscription)
{
	if (!subscription->in_unparked.le_prev)
		return;
	leave_unparked(subscription);
	word_raise(&subscription->member.slot->parks);
	feed_member_tell(&subscription->member);
}

void subscriptions_arm(struct subscriptions *all)
{
	for (struct subscription *at = LIST_FIRST(&all->unparked), *next; at; at = next) {
		next = LIST_NEXT(at, in_unparked);
		/* Records that will be skipped leave it with nothing to read. */
		if (log_reader_tail(&at->reader) <= at->reader.next.position ||
		    at->reader.next.sequence < at->skip_until)
			park(at);
	}
}

void subscription_take_event(struct subscription *subscription)
{
	int error = -(int)load_acquire(&subscription->member.slot->error);

	if (error) {
		fail(subscription, error);
	} else if (subscription_has_log(subscription)) {
		make_ready(subscription);
		/* It is no longer parked, so whoever was about to sleep must arm again. */
		waiter_wake_all(subscription->member.all->connection->waiter);
	}
}

static uint64_t next_due(const struct subscription *subscription)
{
	return MAX(subscription->reader.next.sequence, subscription->skip_until);
}

static void add_to_gap(struct subscription *subscription, uint64_t missed)
{
	subscription->gap += MIN(missed, XPORT_MISSED_UNKNOWN - subscription->gap);
}

static void seek(struct subscription *subscription, struct log_point point)
{
	struct feed_slot *slot = subscription->member.slot;

	log_reader_seek(&subscription->reader, point);
	store_relaxed(&slot->sequence, next_due(subscription));
	store_release(&slot->position, point.position);
}

/* Sequence numbers go on from one log to the next, so any gap between the two shows. */
static void join_up(struct subscription *subscription, const Control__LogOffer *offer)
{
	uint64_t generation = subscription->generation ?: offer->first_generation;
	uint64_t due = subscription->generation ? next_due(subscription) : offer->first_sequence;

	subscription->skip_until = 0;
	if (generation_follows(offer->generation, generation) && offer->start_sequence >= due)
		add_to_gap(subscription, offer->start_sequence - due);
	else if (offer->generation == generation)
		subscription->skip_until = due;
	else
		add_to_gap(subscription, XPORT_MISSED_UNKNOWN);
	subscription->generation = offer->generation;
	seek(subscription, (struct log_point){ offer->start_position, offer->start_sequence });
}

void subscription_take_log(struct subscription *subscription, const Control__LogOffer *offer,
			   int fd)
{
	struct log_point origin = { offer->origin_position, offer->origin_sequence };
	struct feed_slot *slot = subscription->member.slot;

	if (offer->id <= load_relaxed(&slot->mapped))
		return;
	drop_log(subscription);

	int r = fd < 0 ? -EMFILE
		       : log_map(&subscription->reader.log, fd, offer->size, origin, false);
	if (r < 0) {
		fail(subscription, r);
		return;
	}
	join_up(subscription, offer);
	subscription->logs_taken++;
	subscription->state.has_publisher = true;
	subscription->reported_at = subscription->checked_position = UINT64_MAX;
	store_relaxed(&slot->is_catching_up, 0);
	store_release(&slot->mapped, offer->id);
	feed_member_report(&subscription->member);
	make_ready(subscription);
	feed_slots_announce(subscription->all->slots);
}

/* The daemon asks this of the subscriber that holds the writer back. */
static void report_if_asked(struct subscription *subscription)
{
	uint64_t position = subscription->reader.next.position;

	if (position == subscription->checked_position)
		return;
	subscription->checked_position = position;
	/* Pairs with the fence in subscriber_await(): it sees our position or we see its request.
	 */
	fence_full();

	uint64_t report_at = load_relaxed(&subscription->member.slot->report_at);
	if (position >= report_at && report_at != subscription->reported_at) {
		subscription->reported_at = report_at;
		feed_member_report(&subscription->member);
	}
}

void subscription_end_turn(struct subscription *subscription)
{
	report_if_asked(subscription);
	receiver_end_turn(subscription->all->receiver);
}

/* Our place has been overwritten. One that goes back to the oldest is not waited for until it has
 * caught up. */
static int jump(struct subscription *subscription)
{
	struct log_point point;

	if (log_find(&subscription->reader.log, subscription->resume, &point) < 0 ||
	    point.sequence <= subscription->reader.next.sequence ||
	    point.position <= subscription->reader.next.position)
		return -EPROTO;
	add_to_gap(subscription, point.sequence - MIN(point.sequence, next_due(subscription)));
	store_relaxed(&subscription->member.slot->is_catching_up,
		      subscription->resume == LOG_OLDEST);
	seek(subscription, point);
	if (subscription->resume == LOG_NEWEST)
		feed_member_report(&subscription->member);
	return 0;
}

/* Returns whether the log has ended, and gives where it does, or else its tail. */
static bool find_end(const struct subscription *subscription, uint64_t *end, uint32_t *ending)
{
	const struct feed_slot *slot = subscription->member.slot;
	uint64_t mapped = load_relaxed(&slot->mapped);

	if (!feed_member_has_slot(&subscription->member)) {
		*end = subscription->lost_end;
		*ending = ECONNRESET;
		return true;
	}
	if (load_acquire(&slot->ended) == mapped) {
		*end = load_acquire(&slot->end_position);
		*ending = load_acquire(&slot->ending);
		if (load_relaxed(&slot->ended) == mapped)
			return true;
	}
	*end = log_reader_tail(&subscription->reader);
	return false;
}

static void finish_log(struct subscription *subscription, uint32_t ending)
{
	struct feed_slot *slot = subscription->member.slot;

	drop_log(subscription);
	if (ending != FEED_GOES_ON)
		events_post(subscription->all->events, XPORT_EVENT_GONE, -(int)ending,
			    &subscription->source.from);
	/* A corrupt log may still be open, and must not wait for us. */
	store_relaxed(&slot->is_catching_up, ending == EPROTO);
	store_release(&slot->finished, load_relaxed(&slot->mapped));
	feed_member_report(&subscription->member);
	open_slot(subscription);
}

static void note_idle(struct subscription *subscription)
{
	struct receiver *receiver = subscription->all->receiver;
	struct feed_slot *slot = subscription->member.slot;

	if (load_relaxed(&slot->is_catching_up)) {
		store_release(&slot->is_catching_up, 0);
		feed_member_report(&subscription->member);
	}
	if (receiver->ready_count > 1 &&
	    ++subscription->empty_looks > IDLE_LOOKS / receiver->ready_count) {
		park(subscription);
		receiver_make_unready(receiver, &subscription->source);
	}
}

/* Returns the length of the next message that is due to us, or an error of log_reader_peek(). */
static int find_message(struct subscription *subscription, uint64_t end)
{
	struct log_reader *reader = &subscription->reader;
	int len;

	while ((len = log_reader_peek(reader, end)) >= 0 &&
	       reader->next.sequence < subscription->skip_until)
		subscription_advance(subscription, len);
	if (len < 0 || (uint32_t)len <= subscription->all->message_max)
		return len;
	subscription_advance(subscription, len);
	add_to_gap(subscription, 1);
	return -EAGAIN;
}

static int peek_in_log(struct subscription *subscription)
{
	uint32_t ending = 0;
	bool has_ended;
	uint64_t end;
	int len;

	for (int jumps = 1;; jumps++) {
		has_ended = find_end(subscription, &end, &ending);
		len = find_message(subscription, end);
		if (len != -EOVERFLOW)
			break;
		len = jump(subscription) ?: -EAGAIN;
		if (len != -EAGAIN || (jumps >= JUMPS_PER_LOOK && subscription->gap))
			break;
	}
	report_if_asked(subscription);
	if (subscription->gap)
		return -EOVERFLOW;
	if (len >= 0)
		subscription->empty_looks = 0;
	else if (len == -EPROTO || has_ended)
		finish_log(subscription, len == -EPROTO ? EPROTO : ending);
	else
		note_idle(subscription);
	return len >= 0 ? len : -EAGAIN;
}

static int peek(struct source *source, struct record *record)
{
	struct subscription *subscription = subscription_of(source);
	int len = subscription_has_log(subscription) ? peek_in_log(subscription) : -EAGAIN;

	/* Nothing may pass the gap by the quick path. */
	if (subscription->gap) {
		subscription->reader.readable = 0;
		return -EOVERFLOW;
	}
	if (!subscription_has_log(subscription))
		receiver_make_unready(subscription->all->receiver, source);
	if (len < 0)
		return len;
	/* With no payload, a view gets a copy, which no publisher can overwrite. */
	*record = (struct record){ RECORD_MESSAGE, (uint32_t)len };
	return 0;
}

static int copy(struct source *source, const struct record *record, size_t offset, void *buf,
		size_t len)
{
	struct subscription *subscription = subscription_of(source);

	copy_message(buf, log_reader_payload(&subscription->reader) + offset, len);
	if (log_reader_is_intact(&subscription->reader))
		return 0;
	if (jump(subscription) < 0) {
		add_to_gap(subscription, 1);
		subscription_advance(subscription, record->len);
		subscription->reader.readable = 0;
	}
	return -EOVERFLOW;
}

static void consume(struct source *source, const struct record *record)
{
	struct subscription *subscription = subscription_of(source);

	subscription->state.received++;
	if (subscription->view_is_past) {
		subscription->view_is_past = false;
		return;
	}
	subscription_advance(subscription, record->len);
	if (!subscription->reader.readable)
		report_if_asked(subscription);
}

static void end_turn(struct source *source, unsigned messages)
{
}

const struct source_ops subscription_ops = { peek, copy, consume, end_turn };

void subscription_end_gap(struct source *source)
{
	struct subscription *subscription = subscription_of(source);
	struct xport_subscription_state *state = &subscription->state;
	struct feed_slot *slot = subscription->member.slot;

	state->last_gap = subscription->gap;
	state->missed += subscription->gap == XPORT_MISSED_UNKNOWN ? 0 : subscription->gap;
	state->gaps++;
	subscription->gap = 0;
	store_relaxed(&slot->missed, state->missed);
	word_raise(&slot->gaps);
	feed_member_tell(&subscription->member);
}
