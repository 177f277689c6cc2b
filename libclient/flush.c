/* The calls that ask how a flow is doing, and the one that starts it afresh. */
#include "libclient/blocking.h"

int xport_flush(struct xport *ep, const struct xport_addr *to, int timeout_ms)
{
	struct wait wait = { .timeout_ms = timeout_ms, .for_room = true };
	int r = (!to || addr_valid(to)) && timeout_valid(timeout_ms) ? endpoint_enter(ep) : -EINVAL;

	if (r < 0)
		return r;

	uint64_t ticket = sender_begin_flush(&ep->sender, to, timeout_waits(timeout_ms));
	do {
		endpoint_catch_up(ep);
		r = sender_flushed(&ep->sender, to, ticket);
	} while (r == -EAGAIN && !(r = wait_more(ep, &wait)));
	if (r != -EAGAIN || timeout_ms != XPORT_POLL)
		sender_end_flush(&ep->sender, to, r);
	wait_end(ep, &wait, r);
	endpoint_leave(ep);
	return r;
}

/* On success the lock is held. */
static int enter_up_to_date(struct xport *ep, const struct xport_addr *to)
{
	int r = addr_valid(to) ? endpoint_enter(ep) : -EINVAL;

	if (r < 0)
		return r;
	connection_check(&ep->connection, clock_now_ns());
	endpoint_catch_up(ep);
	return 0;
}

int xport_reset(struct xport *ep, const struct xport_addr *to)
{
	int r = enter_up_to_date(ep, to);

	if (r < 0)
		return r;
	r = sender_reset(&ep->sender, to);
	endpoint_leave(ep);
	return r;
}

int xport_flow_state(struct xport *ep, const struct xport_addr *to, struct xport_flow_state *state)
{
	int r = state ? enter_up_to_date(ep, to) : -EINVAL;

	if (r < 0)
		return r;
	*state = sender_flow_state(&ep->sender, to);
	endpoint_leave(ep);
	return 0;
}
