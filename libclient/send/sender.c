#include "libclient/send/sender.h"

#include <errno.h>

/* The key under which a flush of every flow is refused. */
static const struct xport_addr every_flow;

static bool has_refusals(const struct sender *sender)
{
	return refusals_exist(&sender->refused_sends) || refusals_exist(&sender->refused_flushes);
}

static int find_room(struct sender *sender, const struct xport_addr *to, size_t len,
		     bool for_reservation, struct outflow **flow)
{
	struct room_request request = { len, for_reservation,
					sender->waiting_calls == 1 && !has_refusals(sender) };
	int r = destinations_open(&sender->destinations, to, flow);

	if (r < 0)
		return r;
	if (sender->reserved && (for_reservation || sender->reserved == *flow))
		return -EBUSY;
	return outflow_make_room(*flow, &request);
}

int sender_make_room(struct sender *sender, const struct xport_addr *to, size_t len,
		     bool for_reservation, struct outflow **flow)
{
	int r = find_room(sender, to, len, for_reservation, flow);

	return r == -ENOBUFS ? -EAGAIN : r;
}

static struct obstacle retry_send(struct refusals *refusals, const struct xport_addr *to,
				  size_t len)
{
	struct sender *sender = CONTAINER_OF(refusals, struct sender, refused_sends);
	struct outflow *flow = NULL;
	int r = addr_topic(to) ? sender->feeds->send(sender, to, len)
			       : find_room(sender, to, len, false, &flow);

	if (r == -EAGAIN && flow && !flow->switched) {
		outflow_request_event(flow);
		r = find_room(sender, to, len, false, &flow);
	}
	sender->retry_result = r;
	if (r == -ENOBUFS)
		return (struct obstacle){ OBSTACLE_MEMORY };
	if (r != -EAGAIN)
		return (struct obstacle){ r == -EBUSY ? OBSTACLE_OTHER : OBSTACLE_NONE };
	if (flow && !flow->switched)
		return (struct obstacle){ OBSTACLE_SLOT, flow->index };
	return (struct obstacle){ sender->flows.connection->attachment ? OBSTACLE_OTHER
								       : OBSTACLE_DAEMON };
}

static struct obstacle retry_flush(struct refusals *refusals, const struct xport_addr *to,
				   size_t len)
{
	struct sender *sender = CONTAINER_OF(refusals, struct sender, refused_flushes);
	struct outflow *flow;

	to = to->port ? to : NULL;
	if ((!to || addr_topic(to)) && sender->feeds->flush(sender, to) == -EAGAIN)
		return (struct obstacle){ OBSTACLE_OTHER };
	if ((to && addr_topic(to)) ||
	    destinations_flushed(&sender->destinations, to, FLUSH_NOW, &flow) != -EAGAIN)
		return (struct obstacle){ OBSTACLE_NONE };
	if (!to)
		return (struct obstacle){ OBSTACLE_OTHER };
	outflow_request_event(flow);
	return (struct obstacle){ outflow_unconfirmed(flow) ? OBSTACLE_SLOT : OBSTACLE_NONE,
				  flow->index };
}

void sender_init(struct sender *sender, struct connection *connection, struct events *events,
		 struct waiter *waiter, size_t flow_bytes, const struct feed_retries *feeds)
{
	*sender = (struct sender){ .watches.flows = &sender->flows,
				   .refused_sends.retry = retry_send,
				   .refused_flushes.retry = retry_flush,
				   .feeds = feeds };
	outflows_init(&sender->flows, connection, events, waiter, flow_bytes);
	destinations_init(&sender->destinations, &sender->flows);
}

void sender_close(struct sender *sender)
{
	sender_end_reservation(sender, NULL);
	watches_close(&sender->watches);
	destinations_close(&sender->destinations);
	outflows_clear_slots(&sender->flows);
	refusals_clear(&sender->refused_sends);
	refusals_clear(&sender->refused_flushes);
}

static void note_slot(struct sender *sender, uint32_t index)
{
	refusals_note_slot(&sender->refused_sends, index);
	refusals_note_slot(&sender->refused_flushes, index);
}

void sender_take_event(struct sender *sender, uint32_t index)
{
	struct outflow *flow = outflows_take_event(&sender->flows, index);

	if (flow && flow->watches)
		watches_review(&sender->watches, flow);
	else
		destinations_take_event(&sender->destinations, flow);
	note_slot(sender, index);
}

void sender_take_all_events(struct sender *sender)
{
	for (uint32_t i = 0; i < sender->flows.slot_count; i++)
		sender_take_event(sender, i);
}

void sender_take_box(struct sender *sender, const Control__BoxOffer *offer,
		     struct control_datagram *datagram)
{
	outflows_take_box(&sender->flows, offer, datagram);
}

void sender_lose(struct sender *sender)
{
	sender_take_all_events(sender);
	outflows_clear_slots(&sender->flows);
	refusals_note_attachment(&sender->refused_sends);
}

void sender_reserve(struct sender *sender, struct outflow *flow, const struct xport_addr *to,
		    size_t len)
{
	outflow_reserve(flow);
	sender->reserved = flow;
	sender->reserved_to = *to;
	sender->reserved_len = len;
	/* So that a send finds the conflict. */
	destinations_set_last(&sender->destinations, NULL, to);
}

int sender_end_reservation(struct sender *sender, const size_t *len)
{
	struct outflow *flow = sender->reserved;

	if (!flow || (len && *len > sender->reserved_len))
		return flow ? -EMSGSIZE : -EINVAL;
	sender->reserved = NULL;
	if (len && !flow->closed)
		destinations_set_last(&sender->destinations, flow, &sender->reserved_to);
	return outflow_end_reservation(flow, sender->reserved_len, len);
}

uint64_t sender_begin_flush(struct sender *sender, const struct xport_addr *to, bool will_wait)
{
	if (!will_wait)
		return FLUSH_NOW;
	destinations_mark(&sender->destinations, to, ++sender->flush_tickets);
	return sender->flush_tickets;
}

int sender_flushed(struct sender *sender, const struct xport_addr *to, uint64_t ticket)
{
	struct outflow *flow;

	return destinations_flushed(&sender->destinations, to, ticket, &flow);
}

static void end_call(struct sender *sender, struct refusals *refusals, const struct xport_addr *to,
		     size_t len, int result, bool event_follows)
{
	struct waiter *waiter = sender->flows.waiter;

	if (result != -EAGAIN)
		refusals_remove(refusals, to);
	else if (!event_follows && !descriptor_is_open(&waiter->descriptor))
		sender->has_unrecorded_refusal = true;
	/* Sleepers have not asked to hear of this room. */
	else if (refusals_add(refusals, to, len) && waiter->sleepers)
		waiter_wake_all(waiter);
}

static bool wants_writable(const struct sender *sender)
{
	return events_want(sender->flows.events, XPORT_EVENT_WRITABLE);
}

void sender_end_send(struct sender *sender, const struct xport_addr *to, size_t len, int result)
{
	end_call(sender, &sender->refused_sends, to, len, result, wants_writable(sender));
}

void sender_end_flush(struct sender *sender, const struct xport_addr *to, int result)
{
	end_call(sender, &sender->refused_flushes, to ?: &every_flow, 0, result, false);
}

int sender_reset(struct sender *sender, const struct xport_addr *to)
{
	struct outflow *flow;

	destinations_find(&sender->destinations, to, &flow);
	if (flow && flow->slot)
		note_slot(sender, flow->index);
	return destinations_reset(&sender->destinations, to);
}

struct xport_flow_state sender_flow_state(struct sender *sender, const struct xport_addr *to)
{
	struct outflow *flow;
	int error = destinations_find(&sender->destinations, to, &flow);

	return flow ? outflow_state(flow) : (struct xport_flow_state){ .error = error };
}

static void look_at_refused_sends(struct sender *sender)
{
	const struct attachment *attachment = sender->flows.connection->attachment;
	struct refusals *refusals = &sender->refused_sends;

	refusals_begin_look(refusals);
	if (!attachment)
		return;
	if (sender->seen_number != attachment->number)
		refusals_note_attachment(refusals);
	sender->seen_number = attachment->number;

	uint32_t progress = load_acquire(&attachment->segment->progress);
	if (progress != sender->seen_progress ||
	    attachment->allocator.pool.taken_bytes != sender->seen_taken)
		refusals_note_memory(refusals);
	sender->seen_progress = progress;
	sender->seen_taken = attachment->allocator.pool.taken_bytes;
}

void sender_post_writable_events(struct sender *sender)
{
	struct events *events = sender->flows.events;
	struct xport_addr to;

	if (!wants_writable(sender))
		return;
	look_at_refused_sends(sender);
	while (refusals_take_cleared(&sender->refused_sends, &to)) {
		/* A send that would fail no longer waits either, and FAILED may not be wanted. */
		if (!sender->retry_result || !events_want(events, XPORT_EVENT_FAILED))
			events_post(events, XPORT_EVENT_WRITABLE, 0, &to);
	}
}

bool sender_fires_descriptor(struct sender *sender)
{
	/* Refusals from before there was a descriptor were not kept. */
	bool fires = sender->has_unrecorded_refusal;

	sender->has_unrecorded_refusal = false;
	if (sender_has_refused_sends(sender) && !wants_writable(sender)) {
		look_at_refused_sends(sender);
		fires |= refusals_remind(&sender->refused_sends);
	}
	refusals_begin_look(&sender->refused_flushes);
	return refusals_remind(&sender->refused_flushes) || fires;
}

void sender_arm(struct sender *sender)
{
	struct segment *segment = connection_segment(sender->flows.connection);
	bool wants_room = sender->waiting_calls || has_refusals(sender);

	if (segment)
		store_if_changed(&segment->wants_progress, wants_room);
	if (wants_room)
		out_boxes_arm(&sender->flows.boxes);
}

bool sender_observe(struct sender *sender, uint32_t cpu, bool *reader_on_core)
{
	const struct outflow *flow = sender->destinations.last;

	if (!flow || !flow->switched)
		return false;
	store_if_changed(&flow->writer->queue->writer_cpu, cpu);
	*reader_on_core = load_relaxed(&flow->writer->queue->reader_cpu) == cpu;
	return true;
}
