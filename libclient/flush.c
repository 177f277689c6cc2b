/* The calls that ask how a flow is doing, and the one that starts it afresh. */
#include "libclient/destination.h"
#include "libclient/outflow.h"
#include "libclient/wait.h"

static int flow_flushed(struct outflow *flow)
{
	if (!flow)
		return 0;
	if (flow->error)
		return flow->error;
	return outflow_unconfirmed(flow) ? -EAGAIN : 0;
}

/* A failure is reported once the other flows have been flushed, so that it hides none of them. */
static int all_flushed(struct xport *ep)
{
	struct outflow *next;
	int result = 0;

	for (struct outflow *flow = destinations_first(ep); flow; flow = next) {
		next = destinations_next(flow);

		int r = outflow_review(ep, flow) ? flow_flushed(flow) : 0;
		if (r == -EAGAIN)
			return r;
		if (!result)
			result = r;
	}
	return result;
}

static int try_flush(struct xport *ep, const struct xport_addr *to)
{
	endpoint_catch_up(ep);
	return to ? flow_flushed(destination_find(ep, to)) : all_flushed(ep);
}

int xport_flush(struct xport *ep, const struct xport_addr *to, int timeout_ms)
{
	struct wait wait = { .timeout_ms = timeout_ms, .for_progress = true };
	int r = (!to || addr_valid(to)) && timeout_ms >= -1 ? endpoint_enter(ep) : -EINVAL;

	if (r < 0)
		return r;
	while ((r = try_flush(ep, to)) == -EAGAIN && !wait_more(ep, &wait))
		;
	ep->sending.flush_refused = r == -EAGAIN;
	wait_end(ep, &wait, r);
	/* It may have finished between the last try and the arming of the descriptor. */
	if (r == -EAGAIN)
		r = try_flush(ep, to);
	endpoint_leave(ep);
	return r;
}

static int reset(struct xport *ep, const struct xport_addr *to)
{
	struct outflow *flow = destination_find(ep, to);

	while (flow || (!to->incarnation && (flow = destination_find_failed(ep, to)))) {
		if (flow == ep->sending.reserved)
			return -EBUSY;
		outflow_abandon(ep, flow);
		flow = NULL;
	}
	return 0;
}

int xport_reset(struct xport *ep, const struct xport_addr *to)
{
	int r = addr_valid(to) ? endpoint_enter(ep) : -EINVAL;

	if (r < 0)
		return r;
	endpoint_catch_up(ep);
	r = reset(ep, to);
	endpoint_leave(ep);
	return r;
}

int xport_flow_state(struct xport *ep, const struct xport_addr *to, struct xport_flow_state *state)
{
	int r = addr_valid(to) && state ? endpoint_enter(ep) : -EINVAL;

	if (r < 0)
		return r;
	endpoint_catch_up(ep);

	struct outflow *flow = destination_find(ep, to);
	*state = (struct xport_flow_state){ 0 };
	if (flow) {
		state->queued_bytes = outflow_unconfirmed(flow);
		state->sent = flow->sent;
		state->confirmed = flow->confirmed;
		state->error = flow->error;
	}
	endpoint_leave(ep);
	return 0;
}
