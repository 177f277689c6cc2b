/* The calls that send. */
#include "libclient/blocking.h"

/* With no daemon to take it, a message waits for one as it would for its node. */
static int wait_for_room(struct xport *ep, struct wait *wait)
{
	if (!ep->connection.attachment &&
	    wait_elapsed_ns(wait) / 1000000 >= (uint64_t)ep->options.connect_timeout_ms)
		return ep->connection.error == -ECONNRESET ? -ENOENT : ep->connection.error;
	return wait_more(ep, wait);
}

/* Where a message goes: one of the two. */
struct target {
	struct outflow *flow;
	struct publication *feed;
};

static int try_room(struct xport *ep, const struct xport_addr *to, size_t len, bool for_reservation,
		    struct target *target)
{
	struct publications *feeds = &ep->feeds.publications;

	endpoint_catch_up(ep);
	if (for_reservation &&
	    (feeds->reserved || (addr_topic(to) && sender_has_reservation(&ep->sender))))
		return -EBUSY;
	return addr_topic(to)
		       ? publications_make_room(feeds, to, len, &target->feed)
		       : sender_make_room(&ep->sender, to, len, for_reservation, &target->flow);
}

static int find_room(struct xport *ep, const struct xport_addr *to, size_t len,
		     bool for_reservation, int timeout_ms, struct target *target)
{
	struct wait wait = { .timeout_ms = timeout_ms, .for_room = true };
	uint64_t now_ns = addr_topic(to) ? clock_now_ns() : 0;
	int r;

	if (addr_topic(to))
		connection_check(&ep->connection, now_ns);
	do
		r = try_room(ep, to, len, for_reservation, target);
	while (r == -EAGAIN && !(r = wait_for_room(ep, &wait)));
	if (r != -EAGAIN || timeout_ms != XPORT_POLL)
		sender_end_send(&ep->sender, to, len, r);
	if (!r && addr_topic(to)) {
		publication_note_send(target->feed, to, now_ns);
		/* Room in a log does not show that the daemon is there. */
		if (!wait.progress.start_ns)
			return 0;
	}
	wait_end(ep, &wait, r);
	return r;
}

/* On success the lock is held, and the target has room. */
static int enter_with_room(struct xport *ep, const struct xport_addr *to, size_t len,
			   bool for_reservation, int timeout_ms, struct target *target)
{
	if (!to || !to->port || !timeout_valid(timeout_ms))
		return -EINVAL;
	if (len > XPORT_MESSAGE_MAX)
		return -EMSGSIZE;

	int r = endpoint_enter(ep);
	if (r < 0)
		return r;
	*target = (struct target){ 0 };
	if (likely(!addr_topic(to) && !ep->feeds.publications.reserved))
		target->flow = sender_recall_flow(&ep->sender, to, len);
	else if (!ep->feeds.publications.reserved && !sender_has_reservation(&ep->sender))
		target->feed = publications_quick(&ep->feeds.publications, to, len);
	if (!target->flow && !target->feed &&
	    (r = find_room(ep, to, len, for_reservation, timeout_ms, target)) < 0)
		endpoint_leave(ep);
	return r;
}

static inline void gather_into_flow(struct outflow *flow, const struct iovec *parts, size_t count,
				    size_t len)
{
	uint8_t *payload = outflow_payload(flow);

	for (size_t i = 0; i < count; payload += parts[i++].iov_len)
		outflow_copy(flow, payload, parts[i].iov_base, parts[i].iov_len);
	outflow_publish(flow, len);
}

static void gather_into_feed(struct publication *feed, const struct iovec *parts, size_t count,
			     size_t len)
{
	uint8_t *payload = publication_payload(feed);

	for (size_t i = 0; i < count; payload += parts[i++].iov_len)
		copy_message(payload, parts[i].iov_base, parts[i].iov_len);
	publication_publish(feed, len);
}

int xport_sendv(struct xport *ep, const struct xport_addr *to, const struct iovec *parts,
		size_t count, int timeout_ms)
{
	struct target target;
	size_t len = 0;

	for (size_t i = 0; i < count; i++) {
		if (!parts || (!parts[i].iov_base && parts[i].iov_len))
			return -EINVAL;
		if (parts[i].iov_len > XPORT_MESSAGE_MAX - len)
			return -EMSGSIZE;
		len += parts[i].iov_len;
	}

	struct bias_slot *bias =
		ep && to && timeout_valid(timeout_ms) ? lock_take_biased(&ep->lock) : NULL;
	struct outflow *flow = bias ? sender_quick_flow(&ep->sender, to, len) : NULL;
	if (likely(flow))
		gather_into_flow(flow, parts, count, len);
	if (bias)
		bias_leave(bias);
	if (likely(flow))
		return 0;

	int r = enter_with_room(ep, to, len, false, timeout_ms, &target);
	if (r < 0)
		return r;
	if (target.feed)
		gather_into_feed(target.feed, parts, count, len);
	else
		gather_into_flow(target.flow, parts, count, len);
	endpoint_leave(ep);
	return 0;
}

__attribute__((noinline)) static int send_slowly(struct xport *ep, const struct xport_addr *to,
						 const void *buf, size_t len, int timeout_ms)
{
	return xport_sendv(ep, to, &(struct iovec){ (void *)buf, len }, 1, timeout_ms);
}

/* Apart from xport_send(), so that it costs the quick path of flows nothing. Gives up @bias. */
__attribute__((noinline)) static int send_to_feed(struct xport *ep, const struct xport_addr *to,
						  const void *buf, size_t len, int timeout_ms,
						  struct bias_slot *bias)
{
	struct publication *feed = publications_quick(&ep->feeds.publications, to, len);

	if (unlikely(!feed)) {
		bias_leave(bias);
		return send_slowly(ep, to, buf, len, timeout_ms);
	}
	copy_message(publication_payload(feed), buf, len);
	publication_publish(feed, len);
	bias_leave(bias);
	return 0;
}

int xport_send(struct xport *ep, const struct xport_addr *to, const void *buf, size_t len,
	       int timeout_ms)
{
	struct bias_slot *bias =
		ep && to && buf && timeout_valid(timeout_ms) ? lock_take_biased(&ep->lock) : NULL;

	if (unlikely(!bias))
		return send_slowly(ep, to, buf, len, timeout_ms);

	struct outflow *flow = sender_quick_flow(&ep->sender, to, len);
	if (unlikely(!flow))
		return send_to_feed(ep, to, buf, len, timeout_ms, bias);
	outflow_copy(flow, outflow_payload(flow), buf, len);
	outflow_publish(flow, len);
	bias_leave(bias);
	return 0;
}

int xport_reserve(struct xport *ep, const struct xport_addr *to, size_t len, void **buf,
		  int timeout_ms)
{
	struct target target;
	int r = buf ? enter_with_room(ep, to, len, true, timeout_ms, &target) : -EINVAL;

	if (r < 0)
		return r;
	if (target.feed)
		publications_reserve(&ep->feeds.publications, target.feed, len);
	else
		sender_reserve(&ep->sender, target.flow, to, len);
	*buf = target.feed ? publication_payload(target.feed) : outflow_payload(target.flow);
	endpoint_leave(ep);
	return 0;
}

static int end_reservation(struct xport *ep, const size_t *len)
{
	int r = endpoint_enter(ep);

	if (r < 0)
		return r;
	r = ep->feeds.publications.reserved
		    ? publications_end_reservation(&ep->feeds.publications, len)
		    : sender_end_reservation(&ep->sender, len);
	endpoint_leave(ep);
	return r;
}

int xport_commit(struct xport *ep, size_t len)
{
	return end_reservation(ep, &len);
}

int xport_cancel(struct xport *ep)
{
	return end_reservation(ep, NULL);
}
