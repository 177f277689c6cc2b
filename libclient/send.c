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

static int find_room(struct xport *ep, const struct xport_addr *to, size_t len,
		     bool for_reservation, int timeout_ms, struct outflow **flow)
{
	struct wait wait = { .timeout_ms = timeout_ms, .for_room = true };
	int r;

	do {
		endpoint_catch_up(ep);
		r = sender_make_room(&ep->sender, to, len, for_reservation, flow);
	} while (r == -EAGAIN && !(r = wait_for_room(ep, &wait)));
	if (r != -EAGAIN || timeout_ms != XPORT_POLL)
		sender_end_send(&ep->sender, to, len, r);
	return (int)wait_end(ep, &wait, r);
}

/* On success the lock is held, and the flow has room. */
static int enter_with_room(struct xport *ep, const struct xport_addr *to, size_t len,
			   bool for_reservation, int timeout_ms, struct outflow **flow)
{
	if (!addr_valid(to) || !timeout_valid(timeout_ms))
		return -EINVAL;
	if (len > XPORT_MESSAGE_MAX)
		return -EMSGSIZE;

	int r = endpoint_enter(ep);
	if (r < 0)
		return r;
	*flow = sender_recall_flow(&ep->sender, to, len);
	if (!*flow && (r = find_room(ep, to, len, for_reservation, timeout_ms, flow)) < 0)
		endpoint_leave(ep);
	return r;
}

int xport_sendv(struct xport *ep, const struct xport_addr *to, const struct iovec *parts,
		size_t count, int timeout_ms)
{
	struct outflow *flow;
	size_t len = 0;

	for (size_t i = 0; i < count; i++) {
		if (!parts || (!parts[i].iov_base && parts[i].iov_len))
			return -EINVAL;
		if (parts[i].iov_len > XPORT_MESSAGE_MAX - len)
			return -EMSGSIZE;
		len += parts[i].iov_len;
	}

	int r = enter_with_room(ep, to, len, false, timeout_ms, &flow);
	if (r < 0)
		return r;

	uint8_t *payload = outflow_payload(flow);
	for (size_t i = 0; i < count; payload += parts[i++].iov_len)
		outflow_copy(flow, payload, parts[i].iov_base, parts[i].iov_len);
	outflow_publish(flow, len);
	endpoint_leave(ep);
	return 0;
}

__attribute__((noinline)) static int send_slowly(struct xport *ep, const struct xport_addr *to,
						 const void *buf, size_t len, int timeout_ms)
{
	return xport_sendv(ep, to, &(struct iovec){ (void *)buf, len }, 1, timeout_ms);
}

int xport_send(struct xport *ep, const struct xport_addr *to, const void *buf, size_t len,
	       int timeout_ms)
{
	struct seat *seat =
		ep && to && buf && timeout_valid(timeout_ms) ? lock_take_biased(&ep->lock) : NULL;

	if (unlikely(!seat))
		return send_slowly(ep, to, buf, len, timeout_ms);

	struct outflow *flow = sender_quick_flow(&ep->sender, to, len);
	if (unlikely(!flow)) {
		seat_leave(seat);
		return send_slowly(ep, to, buf, len, timeout_ms);
	}
	outflow_copy(flow, outflow_payload(flow), buf, len);
	outflow_publish(flow, len);
	seat_leave(seat);
	return 0;
}

int xport_reserve(struct xport *ep, const struct xport_addr *to, size_t len, void **buf,
		  int timeout_ms)
{
	struct outflow *flow;
	int r = buf ? enter_with_room(ep, to, len, true, timeout_ms, &flow) : -EINVAL;

	if (r < 0)
		return r;
	sender_reserve(&ep->sender, flow, to, len);
	*buf = outflow_payload(flow);
	endpoint_leave(ep);
	return 0;
}

static int end_reservation(struct xport *ep, const size_t *len)
{
	int r = endpoint_enter(ep);

	if (r < 0)
		return r;
	r = sender_end_reservation(&ep->sender, len);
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
