/* The calls that ask how a flow is doing, and the one that starts it afresh. */
#include "libclient/blocking.h"

/* A failure is reported once the rest is through, so that it hides none of that. */
static int try_flush(struct xport *ep, const struct xport_addr *to, uint64_t ticket)
{
	endpoint_catch_up(ep);

	int flows = addr_is_feed(to) ? 0 : sender_flushed(&ep->sender, to, ticket);
	int feeds = addr_valid(to) ? 0 : publications_flushed(&ep->feeds.publications, to);
	return feeds == -EAGAIN ? feeds : flows ?: feeds;
}

int xport_flush(struct xport *ep, const struct xport_addr *to, int timeout_ms)
{
	struct wait wait = { .timeout_ms = timeout_ms, .for_room = true };
	int r = (!to || to->port) && timeout_valid(timeout_ms) ? endpoint_enter(ep) : -EINVAL;

	if (r < 0)
		return r;

	uint64_t ticket = addr_is_feed(to)
				  ? 0
				  : sender_begin_flush(&ep->sender, to, timeout_waits(timeout_ms));
	if (!addr_valid(to))
		publications_begin_flush(&ep->feeds.publications, to);
	do
		r = try_flush(ep, to, ticket);
	while (r == -EAGAIN && !(r = wait_more(ep, &wait)));
	if (r != -EAGAIN || timeout_ms != XPORT_POLL)
		sender_end_flush(&ep->sender, to, r);
	wait_end(ep, &wait, r);
	endpoint_leave(ep);
	return r;
}

/* On success the lock is held. */
static int enter_up_to_date(struct xport *ep, const struct xport_addr *to)
{
	int r = to && to->port ? endpoint_enter(ep) : -EINVAL;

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
	r = addr_topic(to) ? publications_reset(&ep->feeds.publications, to)
			   : sender_reset(&ep->sender, to);
	endpoint_leave(ep);
	return r;
}

int xport_flow_state(struct xport *ep, const struct xport_addr *to, struct xport_flow_state *state)
{
	int r = state ? enter_up_to_date(ep, to) : -EINVAL;

	if (r < 0)
		return r;

	struct publication *feed = publications_find(&ep->feeds.publications, to);
	if (addr_topic(to))
		*state = feed ? publication_state(feed) : (struct xport_flow_state){ 0 };
	else
		*state = sender_flow_state(&ep->sender, to);
	endpoint_leave(ep);
	return 0;
}
