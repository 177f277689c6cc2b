#include "libclient/send/outflow.h"

#include "libclient/base/addr.h"

#include <errno.h>
#include <stdlib.h>

enum { RESERVED_KEPT_MAX = 1 << 20 };

_Static_assert(sizeof(struct peer_address) == sizeof(struct xport_addr), "one layout");
_Static_assert(MESSAGE_MAX == XPORT_MESSAGE_MAX, "one limit");

void outflows_init(struct outflows *flows, struct connection *connection, struct events *events,
		   struct waiter *waiter, size_t flow_bytes)
{
	*flows = (struct outflows){ connection, events, waiter, flow_bytes };
	TAILQ_INIT(&flows->failed);
}

static int claim_slot(struct outflows *flows, struct outflow *flow)
{
	uint32_t count = flows->slot_count;

	if (count - flows->spare_count >=
	    load_relaxed(&connection_segment(flows->connection)->flows_allowed))
		return -ETOOMANYREFS;
	if (flows->spare_count) {
		flow->index = flows->spare_slots[--flows->spare_count];
		return slot_table_put(&flows->slots, flow->index, flow);
	}
	if (!attachment_slot(flows->connection->attachment, count))
		return -ENOMEM;
	if (count == flows->slots.capacity) {
		/* Grown with the table, so that freeing a slot cannot fail. */
		uint32_t *spare = reallocarray(flows->spare_slots, 2 * count + 8, sizeof(*spare));
		if (!spare)
			return -ENOMEM;
		flows->spare_slots = spare;
	}
	if (slot_table_put(&flows->slots, count, flow) < 0)
		return -ENOMEM;
	flow->index = flows->slot_count++;
	return 0;
}

static void tell_daemon(const struct outflow *flow)
{
	attachment_tell(flow->attachment, RING_OUT_SLOT, flow->index);
}

static int open_slot(struct outflows *flows, const struct xport_addr *to, bool watches,
		     struct outflow **out)
{
	struct xport_addr localized = connection_localize(flows->connection, to);
	struct attachment *attachment = flows->connection->attachment;
	struct outflow *flow = calloc(1, sizeof(*flow));
	int r = flow ? claim_slot(flows, flow) : -ENOMEM;

	if (r < 0) {
		free(flow);
		return r;
	}

	struct out_slot *slot = &attachment_slot(attachment, flow->index)->out;
	slot_wipe(&slot->use, sizeof(*slot));
	memcpy(&slot->to, &localized, sizeof(localized));
	store_relaxed(&slot->watches, flow->watches = watches);
	store_relaxed(&slot->user, flow->user = addr_required_user(to));
	flow->all = flows;
	flow->to = *to;
	flow->receiver = to->incarnation;
	flow->told = WAKEUP_UNSEEN;
	flow->attachment = attachment_hold(attachment);
	flow->slot = slot;
	flow->writer = &flow->slot_writer;
	writer_init(flow->writer, &slot->queue, &attachment->allocator);
	outflow_pin(flow, to->incarnation);
	store_release(&slot->use.serial, load_relaxed(&slot->use.serial) + 1);
	tell_daemon(flow);
	*out = flow;
	return 0;
}

int outflow_open(struct outflows *flows, const struct xport_addr *to, struct outflow **flow)
{
	return open_slot(flows, to, false, flow);
}

int outflow_open_watch(struct outflows *flows, const struct xport_addr *peer, struct outflow **flow)
{
	return open_slot(flows, peer, true, flow);
}

bool outflow_has_ended(const struct outflow *flow, uint64_t *receiver, int *error)
{
	uint32_t state = load_acquire(&flow->slot->state);
	bool has_verdict = state == OUT_DORMANT || state == OUT_ENDED;

	*receiver = load_relaxed(&flow->slot->receiver) ?: flow->receiver;
	*error = has_verdict ? -(int)load_relaxed(&flow->slot->error) : -ECONNRESET;
	return has_verdict || attachment_is_lost(flow->attachment);
}

static void free_slot(struct outflow *flow)
{
	struct outflows *flows = flow->all;

	writer_destroy(&flow->slot_writer);
	if (flow->attachment == flows->connection->attachment) {
		flows->slots.entries[flow->index] = NULL;
		flows->spare_slots[flows->spare_count++] = flow->index;
	}
	attachment_drop(flow->attachment);
	flow->slot = NULL;
}

void outflow_free(struct outflow *flow)
{
	out_box_free(&flow->box);
	if (flow->slot)
		free_slot(flow);
	free(flow);
}

void outflow_leave_box(struct outflow *flow)
{
	out_box_free(&flow->box);
	flow->writer = &flow->slot_writer;
	flow->switched = false;
	flow->sent_before_counting = flow->sent;
	flow->quick_below = 0;
}

/* Lets go of whatever a closed flow no longer needs, itself included. */
static void collect(struct outflow *flow)
{
	if (flow->reserved)
		return;
	outflow_leave_box(flow);
	if (flow->slot && (attachment_is_lost(flow->attachment) || !slot_in_use(&flow->slot->use)))
		free_slot(flow);
	if (!flow->slot && flow->released)
		free(flow);
}

void outflows_clear_slots(struct outflows *flows)
{
	for (uint32_t i = 0; i < flows->slot_count; i++) {
		struct outflow *flow = flows->slots.entries[i];

		if (flow && flow->released && !flow->reserved)
			outflow_free(flow);
	}
	slot_table_clear(&flows->slots);
	free(flows->spare_slots);
	flows->spare_slots = NULL;
	flows->slot_count = flows->spare_count = 0;
}

static void close_slot(struct outflow *flow, enum out_closing closing)
{
	if (flow->closed)
		return;
	flow->closed = true;
	flow->quick_below = 0;
	if (!flow->reserved)
		writer_seal(&flow->slot_writer);
	store_release(&flow->slot->closing, closing);
	tell_daemon(flow);
	waiter_wake_all(flow->all->waiter); /* another thread may be waiting on this flow */
}

void outflow_release(struct outflow *flow)
{
	close_slot(flow, CLOSING_ABORT);
	if (flow->error) {
		TAILQ_REMOVE(&flow->all->failed, flow, in_failed);
		flow->all->failed_count--;
	}
	flow->released = true;
	collect(flow);
}

void outflow_fail(struct outflow *flow, int error)
{
	outflow_unconfirmed(flow);
	flow->error = error;
	TAILQ_INSERT_TAIL(&flow->all->failed, flow, in_failed);
	flow->all->failed_count++;
	close_slot(flow, CLOSING_ABORT);
	events_post(flow->all->events, XPORT_EVENT_FAILED, error, &flow->to);
	collect(flow);
}

/* Whether the receiver has read all, given that it read the slot's stream up to @consumed. */
static bool all_was_read(const struct outflow *flow, uint64_t consumed)
{
	const struct writer *writer = flow->writer;

	if (flow->switched && writer->position)
		return load_acquire(&writer->queue->consumed) == writer->position;
	return consumed + (flow->switched ? RECORD_HEADER : 0) >= flow->slot_writer.position;
}

/* The receiver is gone, in good order if @error is 0. */
static enum outflow_verdict conclude(struct outflow *flow, bool is_default, int error,
				     bool nothing_lost)
{
	if (!nothing_lost || flow->reserved) {
		outflow_fail(flow, error ? error : -ECONNRESET);
		return OUTFLOW_STAYS;
	}
	if (!error || !flow->slot_writer.position || !is_default) {
		close_slot(flow, CLOSING_RETIRE);
		return OUTFLOW_ENDED_WELL;
	}
	flow->confirmed = flow->sent;
	flow->deferred_error = error;
	close_slot(flow, CLOSING_ABORT);
	collect(flow);
	return OUTFLOW_STAYS;
}

static int box_close_error(const struct outflow *flow)
{
	uint32_t error = load_relaxed(&flow->writer->queue->reader_error);

	return !error || error == EMSGSIZE ? -(int)error : -ECONNRESET;
}

enum outflow_verdict outflow_review(struct outflow *flow, bool is_default)
{
	if (flow->closed)
		return OUTFLOW_STAYS;
	/* The receiver can claim that the box was taken, but must not unmap a reservation by that.
	 */
	if (flow->box && !flow->reserved && box_is_taken(&flow->box->end))
		outflow_leave_box(flow);

	const struct out_slot *slot = flow->slot;
	uint32_t state = load_acquire(&slot->state);
	bool all_read = false;

	if (state != OUT_OPENING && load_relaxed(&slot->receiver))
		flow->receiver = load_relaxed(&slot->receiver);

	/* An empty box cannot tell how much of the old path was read. The daemon will. */
	bool uses_box = flow->box && flow->switched;
	bool box_closed = uses_box && flow->writer->position && out_box_is_closed(flow->box);
	if (box_closed || state == OUT_ENDED || state == OUT_DORMANT)
		all_read = all_was_read(flow, load_relaxed(&slot->receiver_consumed));
	/* The daemon counts an unread switch record as a loss, and the box knows better. */
	if (box_closed || (all_read && uses_box && out_box_is_closed(flow->box)))
		return conclude(flow, is_default, box_close_error(flow), all_read);
	if (state == OUT_ENDED)
		return conclude(flow, is_default, -(int)load_relaxed(&slot->error), all_read);
	if (state == OUT_DORMANT && !flow->reserved && (flow->switched || all_read))
		return conclude(flow, is_default, 0, all_read);
	if (attachment_is_lost(flow->attachment))
		return conclude(flow, is_default, 0, !outflow_unconfirmed(flow));
	return OUTFLOW_STAYS;
}

struct outflow *outflows_take_event(struct outflows *flows, uint32_t index)
{
	struct outflow *flow = slot_table_get(&flows->slots, index);

	if (!flow || !flow->closed)
		return flow;
	collect(flow);
	return NULL;
}

void outflows_take_box(struct outflows *flows, const Control__BoxOffer *offer,
		       struct control_datagram *datagram)
{
	struct outflow *flow = slot_table_get(&flows->slots, offer->slot);

	if (!flow || flow->closed || flow->switched ||
	    load_relaxed(&flow->slot->use.serial) != offer->serial)
		return;
	out_box_free(&flow->box);
	flow->box =
		out_box_open(&flows->boxes, flows->waiter, offer, datagram, &flow->slot->box_grant);
	flow->quick_below = 0;
}

void outflow_tell(struct outflow *flow)
{
	struct queue *queue = flow->writer->queue;

	if (flow->switched && box_end_wake(&flow->box->end, &queue->reader_need_wakeup))
		store_if_changed(&queue->writer_wants_coalescing, ringer_note(&flow->all->ringer));
	else if (!flow->switched && wakeup_needed(&queue->reader_need_wakeup, &flow->told))
		tell_daemon(flow);
}

void outflow_pin(struct outflow *flow, uint64_t incarnation)
{
	struct out_slot *slot = flow->slot;

	if (flow->closed || flow->switched ||
	    (load_relaxed(&slot->pinned_until) == UINT64_MAX) == (incarnation != 0))
		return;
	if (incarnation)
		store_relaxed(&slot->pin, incarnation);
	store_release(&slot->pinned_until, incarnation ? UINT64_MAX : flow->slot_writer.position);
}

int outflow_require_user(struct outflow *flow, uint32_t user)
{
	if (!user || user == flow->user || flow->closed)
		return 0;
	if ((flow->switched || load_acquire(&flow->slot->state) == OUT_OPEN) &&
	    user_tag(load_relaxed(&flow->slot->receiver_uid)) != user)
		return -EACCES;
	if (flow->user)
		return -EAGAIN;
	/* The release of the tail publishes it: the daemon reads it after that. */
	store_relaxed(&flow->slot->user, flow->user = user);
	return 0;
}

bool outflow_is_unresolved(const struct outflow *flow)
{
	return !flow->closed && load_acquire(&flow->slot->state) != OUT_OPEN &&
	       load_relaxed(&flow->slot->pinned_until) != UINT64_MAX;
}

uint64_t outflow_unconfirmed(struct outflow *flow)
{
	if (flow->closed)
		return 0;

	uint64_t backlog = writer_backlog(&flow->slot_writer);
	uint64_t position = flow->slot_writer.position;

	/* Counting messages would cost every send, so only a mark now and then is counted. */
	if (!backlog) {
		flow->confirmed = flow->sent;
	} else if (position - backlog >= flow->mark_position) {
		flow->confirmed = MAX(flow->confirmed, flow->mark_sent);
		flow->mark_sent = flow->sent;
		flow->mark_position = position;
	}
	return backlog && flow->switched ? backlog + flow->writer->position : backlog;
}

struct xport_flow_state outflow_state(struct outflow *flow)
{
	uint64_t queued_bytes = outflow_unconfirmed(flow);

	return (struct xport_flow_state){ flow->sent, flow->confirmed, queued_bytes, flow->error };
}

bool outflow_has_reached(struct outflow *flow, uint64_t ticket)
{
	struct flush_mark *mark = &flow->flush_mark;

	if (!outflow_unconfirmed(flow) ||
	    load_acquire(&flow->slot->queue.released) >= mark->position)
		mark->ticket_reached = mark->ticket;
	return mark->ticket_reached >= MIN(ticket, mark->ticket);
}

void outflow_mark(struct outflow *flow, uint64_t ticket)
{
	outflow_has_reached(flow, ticket);
	flow->flush_mark.ticket = ticket;
	flow->flush_mark.position = flow->slot_writer.position;
}

void outflow_request_event(struct outflow *flow)
{
	waiter_request(flow->all->waiter, &flow->slot->queue.writer_need_wakeup);
	/* Pairs with the daemon's fence: we see the room or it posts an event. */
	fence_full();
}

void outflow_reserve(struct outflow *flow)
{
	flow->reserved = true;
}

int outflow_end_reservation(struct outflow *flow, size_t reserved, const size_t *len)
{
	flow->reserved = false;
	if (flow->closed) {
		int error = len ? flow->error : 0;

		collect(flow);
		return error;
	}
	if (len && outflow_check_len(flow, *len) < 0)
		return -EMSGSIZE;
	if (len)
		outflow_publish(flow, *len);
	else if (flow->switched)
		out_box_unclaim(flow->box);
	/* Or an idle flow would keep the whole fragment. A short commit leaves it for the next. */
	if (reserved > RESERVED_KEPT_MAX && (!len || *len > reserved / 2) &&
	    writer_seal(flow->writer))
		outflow_tell(flow);
	return 0;
}

/* Without a box the daemon enforces the limit. Either way, what came before is delivered. */
int outflow_check_len(struct outflow *flow, size_t len)
{
	if (!flow->switched || len <= load_relaxed(&flow->slot->message_max))
		return 0;
	if (record_size(len) + RECORD_HEADER > load_relaxed(&flow->slot->box_grant.ceiling))
		return -EDQUOT;
	if (outflow_unconfirmed(flow))
		return -EAGAIN;
	outflow_fail(flow, -EMSGSIZE);
	return -EMSGSIZE;
}
