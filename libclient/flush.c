#include "libclient/flush.h"

#include "libclient/descriptor.h"
#include "libclient/destination.h"
#include "libclient/outflow.h"
#include "libclient/wait.h"

/* A flush waits for what was sent before it began, and not for what other threads send meanwhile.
 * So it takes a ticket, and marks each flow's position with it. */
static void settle_mark(struct outflow *flow)
{
	struct flush_mark *mark = &flow->flush_mark;

	if (!outflow_unconfirmed(flow) ||
	    load_acquire(&flow->slot->queue.released) >= mark->position)
		mark->ticket_reached = mark->ticket;
}

static void set_mark(struct outflow *flow, uint64_t ticket)
{
	if (!flow)
		return;
	settle_mark(flow);
	flow->flush_mark.reminders = 0;
	flow->flush_mark.ticket = ticket;
	flow->flush_mark.position = flow->slot_writer.position;
}

static uint64_t take_ticket(struct xport *ep, const struct xport_addr *to)
{
	uint64_t ticket = ++ep->sending.flush_tickets;

	if (to)
		set_mark(destination_find(ep, to), ticket);
	for (struct outflow *flow = to ? NULL : destinations_first(ep); flow;
	     flow = destinations_next(flow))
		set_mark(flow, ticket);
	return ticket;
}

static int flow_flushed(struct outflow *flow, uint64_t ticket)
{
	if (!flow)
		return 0;
	if (flow->error)
		return flow->error;
	settle_mark(flow);
	return flow->flush_mark.ticket_reached < MIN(ticket, flow->flush_mark.ticket) ? -EAGAIN : 0;
}

/* A failure is reported once the other flows have been flushed, so that it hides none of them. */
static int all_flushed(struct xport *ep, uint64_t ticket)
{
	struct outflow *next;
	int result = 0;

	for (struct outflow *flow = destinations_first(ep); flow; flow = next) {
		next = destinations_next(flow);

		int r = outflow_review(ep, flow) ? flow_flushed(flow, ticket) : 0;
		if (r == -EAGAIN)
			return r;
		if (!result)
			result = r;
	}
	return result;
}

static int try_flush(struct xport *ep, const struct xport_addr *to, uint64_t ticket)
{
	endpoint_catch_up(ep);
	return to ? flow_flushed(destination_find(ep, to), ticket) : all_flushed(ep, ticket);
}

static void note_refusal(struct xport *ep, const struct xport_addr *to)
{
	struct outflow *flow = to ? destination_find(ep, to) : destinations_first(ep);

	ep->sending.flush_refused = true;
	for (; flow; flow = to ? NULL : destinations_next(flow))
		if (flow_flushed(flow, UINT64_MAX) == -EAGAIN)
			flow->flush_mark.reminders = REMINDER_ROUNDS;
}

bool flushes_fire_descriptor(struct xport *ep)
{
	bool fire = false, any_refused = false;

	if (!ep->sending.flush_refused)
		return false;
	for (struct outflow *flow = destinations_first(ep); flow; flow = destinations_next(flow)) {
		if (!flow->flush_mark.reminders)
			continue;
		any_refused = true;
		if (flow_flushed(flow, UINT64_MAX) != -EAGAIN) {
			flow->flush_mark.reminders--;
			fire = true;
		}
	}
	ep->sending.flush_refused = any_refused;
	/* With none left, the flow may have ended well and been forgotten. */
	return fire || !any_refused;
}

int xport_flush(struct xport *ep, const struct xport_addr *to, int timeout_ms)
{
	struct wait wait = { .timeout_ms = timeout_ms, .for_progress = true };
	int r = (!to || addr_valid(to)) && timeout_ms >= -1 ? endpoint_enter(ep) : -EINVAL;

	if (r < 0)
		return r;

	uint64_t ticket = take_ticket(ep, to);
	while ((r = try_flush(ep, to, ticket)) == -EAGAIN && !wait_more(ep, &wait))
		;
	if (r == -EAGAIN)
		note_refusal(ep, to);
	wait_end(ep, &wait, r);
	endpoint_leave(ep);
	return r;
}

static int reset(struct xport *ep, const struct xport_addr *to)
{
	struct outflow *flow = destination_find(ep, to);

	if (flow && flow == ep->sending.reserved)
		return -EBUSY;
	if (flow)
		outflow_abandon(ep, flow);
	/* A plain address stands for every holder of the port. */
	while (!to->incarnation && (flow = destination_find_failed(ep, to))) {
		if (flow == ep->sending.reserved)
			return -EBUSY;
		outflow_abandon(ep, flow);
	}
	return 0;
}

int xport_reset(struct xport *ep, const struct xport_addr *to)
{
	int r = addr_valid(to) ? endpoint_enter(ep) : -EINVAL;

	if (r < 0)
		return r;
	waiting_check_connection(ep, clock_now_ns());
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
	waiting_check_connection(ep, clock_now_ns());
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
