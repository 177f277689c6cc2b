/* The calls that receive. */
#include "libclient/blocking.h"

#include <limits.h>

/* A receive that finds the connection ended sooner than this was not blocked when it ended. */
enum { BLOCKED_AFTER_NS = 10000000 };
enum { QUICK_POLLS_MAX = 16 };

static int wait_for_message(struct xport *ep, struct record *record, int timeout_ms)
{
	struct wait wait = { .timeout_ms = timeout_ms };
	unsigned losses = ep->connection.losses;
	int r;

	while ((r = endpoint_peek(ep, record)) == -EAGAIN) {
		/* What it waits for may have been lost with the daemon's state. */
		if (ep->connection.losses != losses && wait_elapsed_ns(&wait) > BLOCKED_AFTER_NS) {
			r = -ECONNRESET;
			break;
		}
		losses = ep->connection.losses;
		if ((r = wait_more(ep, &wait)))
			break;
	}
	wait_end(ep, &wait, r);
	return r;
}

/* Gives up the lock for a call that returns @result. A gap is reported once, here. */
static inline ssize_t leave_with(struct xport *ep, ssize_t result)
{
	if (unlikely(result == -EOVERFLOW))
		subscription_end_gap(ep->receiver.current);
	endpoint_leave(ep);
	return result;
}

/* On success the lock is held, and @record is the receiver's next message. */
static inline int enter_with_message(struct xport *ep, struct xport_addr *from,
				     struct record *record, int timeout_ms)
{
	int r = timeout_valid(timeout_ms) ? endpoint_enter(ep) : -EINVAL;

	if (r < 0)
		return r;

	uint64_t header = receiver_quick_header(&ep->receiver);
	if (header && receiver_is_quick(&ep->receiver, header, ep->options.message_max))
		*record = receiver_quick_record(&ep->receiver, header);
	else
		r = wait_for_message(ep, record, timeout_ms);
	if (from && (!r || r == -EOVERFLOW))
		*from = *receiver_from(&ep->receiver);
	return r < 0 ? (int)leave_with(ep, r) : 0;
}

__attribute__((noinline)) static ssize_t recv_slowly(struct xport *ep, struct xport_addr *from,
						     void *buf, size_t cap, int timeout_ms)
{
	struct record record = { 0 };
	ssize_t r =
		ep && (buf || !cap) ? enter_with_message(ep, from, &record, timeout_ms) : -EINVAL;

	if (r < 0)
		return r;
	return leave_with(ep, receiver_take(&ep->receiver, &record, buf, cap));
}

/* Apart from xport_recv(), so that it costs the quick path of flows nothing. Gives up @bias. */
__attribute__((noinline)) static ssize_t recv_from_feed(struct xport *ep, struct xport_addr *from,
							void *buf, size_t cap, int timeout_ms,
							struct bias_slot *bias)
{
	ssize_t len =
		subscription_take_quickly(subscription_at_turn(&ep->receiver), from, buf, cap);

	bias_leave(bias);
	return likely(len >= 0) ? len : recv_slowly(ep, from, buf, cap, timeout_ms);
}

/* The shorter an empty poll, the sooner a loop of them sees a message. Now and then one goes the
 * long way, for whatever is not checked here. */
static inline bool finds_nothing_quickly(struct xport *ep)
{
	return receiver_has_lone_box(&ep->receiver) && ep->connection.attachment &&
	       !event_ring_pending(&connection_segment(&ep->connection)->to_client) &&
	       !events_pending(&ep->events) && ++ep->quick_polls % QUICK_POLLS_MAX;
}

ssize_t xport_recv(struct xport *ep, struct xport_addr *from, void *buf, size_t cap, int timeout_ms)
{
	struct bias_slot *bias =
		ep && buf && timeout_valid(timeout_ms) ? lock_take_biased(&ep->lock) : NULL;

	if (unlikely(!bias))
		return recv_slowly(ep, from, buf, cap, timeout_ms);

	struct receiver *receiver = &ep->receiver;
	uint64_t header = receiver_quick_header(receiver);
	if (!header && subscription_at_turn(receiver))
		return recv_from_feed(ep, from, buf, cap, timeout_ms, bias);
	if (!header && timeout_waits(timeout_ms) && ep->connection.attachment) {
		header = receiver_poll_lone_box(receiver,
						&connection_segment(&ep->connection)->to_client,
						sender_activity(&ep->sender), QUICK_POLLS);
		if (header)
			sender_prefetch(&ep->sender);
	}
	if (!header && timeout_ms == XPORT_POLL && finds_nothing_quickly(ep)) {
		bias_leave(bias);
		return -EAGAIN;
	}
	if (unlikely(!header || !receiver_is_quick(receiver, header, cap))) {
		bias_leave(bias);
		return recv_slowly(ep, from, buf, cap, timeout_ms);
	}

	uint32_t len = receiver_take_quickly(receiver, header, from, buf);
	bias_leave(bias);
	return len;
}

ssize_t xport_recvv(struct xport *ep, struct xport_addr *from, const struct iovec *parts,
		    size_t count, int timeout_ms)
{
	struct record record = { 0 };
	size_t cap = 0;

	for (size_t i = 0; i < count; i++) {
		if (!parts || (!parts[i].iov_base && parts[i].iov_len))
			return -EINVAL;
		cap += MIN(parts[i].iov_len, XPORT_MESSAGE_MAX - cap);
	}

	ssize_t r = enter_with_message(ep, from, &record, timeout_ms);
	if (r < 0)
		return r;
	r = record.len <= cap ? receiver_scatter(&ep->receiver, &record, parts) : -EMSGSIZE;
	return leave_with(ep, r);
}

ssize_t xport_discard(struct xport *ep, struct xport_addr *from, int timeout_ms)
{
	struct record record = { 0 };
	ssize_t r = enter_with_message(ep, from, &record, timeout_ms);

	if (r < 0)
		return r;
	r = receiver_scatter(&ep->receiver, &record, NULL);
	endpoint_leave(ep);
	return r;
}

static ssize_t take_into(struct xport *ep, struct xport_message *message)
{
	struct receiver *receiver = &ep->receiver;
	uint64_t header = receiver_quick_header(receiver);
	struct record record = { 0 };

	if (header && receiver_is_quick(receiver, header, message->cap))
		return receiver_take_quickly(receiver, header, &message->from, message->buf);

	struct subscription *feed = subscription_at_turn(receiver);
	ssize_t r =
		feed ? subscription_take_quickly(feed, &message->from, message->buf, message->cap)
		     : -EAGAIN;
	if (r >= 0)
		return r;
	r = endpoint_peek(ep, &record);
	if (r < 0)
		return r;
	message->from = *receiver_from(receiver);
	return receiver_take(receiver, &record, message->buf, message->cap);
}

int xport_recv_batch(struct xport *ep, struct xport_message *messages, size_t count, int timeout_ms)
{
	struct record record = { 0 };
	int taken = 0;

	if (!messages || !count || (!messages->buf && messages->cap))
		return -EINVAL;

	ssize_t r = enter_with_message(ep, &messages->from, &record, timeout_ms);
	if (r < 0)
		return (int)r;
	for (r = receiver_take(&ep->receiver, &record, messages->buf, messages->cap); r >= 0;) {
		struct xport_message *next = &messages[taken + 1];

		messages[taken++].len = (size_t)r;
		if ((size_t)taken == MIN(count, INT_MAX) || (!next->buf && next->cap))
			break;
		r = take_into(ep, next);
	}
	return (int)leave_with(ep, taken ? taken : r);
}

ssize_t xport_peek(struct xport *ep, struct xport_addr *from, int timeout_ms)
{
	struct record record = { 0 };
	int r = enter_with_message(ep, from, &record, timeout_ms);

	if (r < 0)
		return r;
	endpoint_leave(ep);
	return record.len;
}

ssize_t xport_view(struct xport *ep, struct xport_addr *from, const void **buf, int timeout_ms)
{
	struct record record = { 0 };
	int r = buf ? enter_with_message(ep, from, &record, timeout_ms) : -EINVAL;

	if (r < 0)
		return r;
	r = receiver_begin_view(&ep->receiver, &record, buf);
	return leave_with(ep, r < 0 ? r : (ssize_t)record.len);
}

int xport_release(struct xport *ep)
{
	int r = endpoint_enter(ep);

	if (r < 0)
		return r;
	r = receiver_end_view(&ep->receiver);
	endpoint_leave(ep);
	return r;
}

int xport_next_event(struct xport *ep, struct xport_event *event)
{
	struct record record = { 0 };
	int r = event ? endpoint_enter(ep) : -EINVAL;

	if (r < 0)
		return r;
	/* A sender is found to be gone by looking for its next message. */
	endpoint_peek(ep, &record);
	r = events_take(&ep->events, event);
	wait_end(ep, &(struct wait){ 0 }, r);
	endpoint_leave(ep);
	return r;
}
