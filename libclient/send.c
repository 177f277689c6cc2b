#include "libclient/send.h"

#include "libclient/destination.h"
#include "libclient/outflow.h"
#include "libclient/refusal.h"
#include "libclient/wait.h"
#include "shm/copy.h"

enum { RESERVED_KEPT_MAX = 1 << 20 };

enum send_kind { SEND_WHOLE, SEND_RESERVED };

/* The flow, if the message can go in with no more ado. */
static inline struct outflow *quick_flow(const struct xport *ep, const struct xport_addr *to,
					 size_t len)
{
	struct outflow *flow = ep->sending.last;

	if (unlikely(!flow || !addr_same(to, &ep->sending.last_to) || len >= flow->quick_below))
		return NULL;

	const struct writer *writer = flow->writer;
	if (unlikely(record_size(len) > writer->room ||
		     load_relaxed(&writer->queue->reader_need_wakeup) == WAKEUP_CLOSED))
		return NULL;
	return flow;
}

static inline void copy_in(const struct outflow *flow, void *to, const void *from, size_t len)
{
	if (len >= COPIER_LEN_MIN && flow->switched)
		copier_copy(&flow->box->copier, to, from, len);
	else
		copy_message(to, from, len);
}

static int try_room(struct xport *ep, const struct xport_addr *to, size_t len, enum send_kind kind,
		    struct outflow **flow)
{
	endpoint_catch_up(ep);

	int r = destination_open(ep, to, flow);
	if (r < 0)
		return r;
	if (ep->sending.reserved && (kind == SEND_RESERVED || ep->sending.reserved == *flow))
		return -EBUSY;
	return outflow_make_room(ep, *flow, len, kind == SEND_RESERVED);
}

int send_prepare(struct xport *ep, const struct xport_addr *to, size_t len)
{
	struct outflow *flow;
	int r = try_room(ep, to, len, SEND_WHOLE, &flow);

	return r == -EBUSY ? -EAGAIN : r;
}

/* With no daemon to take it, a message waits for one as it would for its node. */
static int wait_for_room(struct xport *ep, struct wait *wait)
{
	if (!ep->attachment &&
	    wait_elapsed_ns(wait) / 1000000 >= (uint64_t)ep->options.connect_timeout_ms)
		return ep->connection.error == -ECONNRESET ? -ENOENT : ep->connection.error;
	return wait_more(ep, wait);
}

/* On success the lock is held, and the flow has room. */
static int enter_with_room(struct xport *ep, const struct xport_addr *to, size_t len,
			   enum send_kind kind, int timeout_ms, struct outflow **flow)
{
	struct wait wait = { .timeout_ms = timeout_ms, .for_progress = true };

	if (!addr_valid(to) || timeout_ms < -1)
		return -EINVAL;
	if (len > XPORT_MESSAGE_MAX)
		return -EMSGSIZE;

	int r = endpoint_enter(ep);
	if (r < 0)
		return r;
	if (!ep->sending.reserved && (!ep->sending.last || !addr_same(to, &ep->sending.last_to)))
		destination_recall(ep, to);
	*flow = ep->sending.reserved ? NULL : quick_flow(ep, to, len);
	if (*flow)
		return 0;
	while ((r = try_room(ep, to, len, kind, flow)) == -EAGAIN)
		if ((r = wait_for_room(ep, &wait)))
			break;
	if (r == -EAGAIN)
		refusal_note(ep, to, len);
	else if (ep->sending.refusals)
		refusal_forget(ep, to);
	if (wait_end(ep, &wait, r) < 0)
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

	int r = enter_with_room(ep, to, len, SEND_WHOLE, timeout_ms, &flow);
	if (r < 0)
		return r;

	uint8_t *payload = writer_payload(flow->writer);
	for (size_t i = 0; i < count; payload += parts[i++].iov_len)
		copy_in(flow, payload, parts[i].iov_base, parts[i].iov_len);
	outflow_publish(ep, flow, flow->writer, len);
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
		ep && to && buf && timeout_ms >= -1 ? lock_take_biased(&ep->lock) : NULL;

	if (unlikely(!seat))
		return send_slowly(ep, to, buf, len, timeout_ms);

	struct outflow *flow = quick_flow(ep, to, len);
	if (unlikely(!flow)) {
		seat_leave(seat);
		return send_slowly(ep, to, buf, len, timeout_ms);
	}

	struct writer *writer = flow->writer;
	copy_in(flow, writer_payload(writer), buf, len);
	outflow_publish(ep, flow, writer, len);
	seat_leave(seat);
	return 0;
}

int xport_reserve(struct xport *ep, const struct xport_addr *to, size_t len, void **buf,
		  int timeout_ms)
{
	struct outflow *flow;
	int r = buf ? enter_with_room(ep, to, len, SEND_RESERVED, timeout_ms, &flow) : -EINVAL;

	if (r < 0)
		return r;
	ep->sending.reserved = flow;
	ep->sending.reserved_to = *to;
	ep->sending.reserved_len = len;
	ep->sending.last = NULL; /* so that a send finds the conflict */
	*buf = writer_payload(flow->writer);
	endpoint_leave(ep);
	return 0;
}

/* @len is NULL to cancel. */
static int end_reservation(struct xport *ep, const size_t *len)
{
	int r = endpoint_enter(ep);

	if (r < 0)
		return r;

	struct outflow *flow = ep->sending.reserved;
	if (!flow || (len && *len > ep->sending.reserved_len)) {
		endpoint_leave(ep);
		return flow ? -EMSGSIZE : -EINVAL;
	}
	ep->sending.reserved = NULL;

	bool is_open = !flow->closed;
	if (!is_open) {
		r = len ? flow->error : 0;
		outflow_collect(ep, flow);
	} else if (len && outflow_check_len(ep, flow, *len) < 0) {
		r = -EMSGSIZE;
	} else if (len) {
		outflow_publish(ep, flow, flow->writer, *len);
		ep->sending.last = flow;
		ep->sending.last_to = ep->sending.reserved_to;
	}
	/* Or an idle flow would keep the whole fragment. A short commit leaves it for the next. */
	if (is_open && !r && ep->sending.reserved_len > RESERVED_KEPT_MAX &&
	    (!len || *len > ep->sending.reserved_len / 2) && writer_seal(flow->writer))
		outflow_tell(ep, flow);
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
