#include "libclient/outflow.h"

#include "libclient/attach.h"
#include "libclient/destination.h"
#include "libclient/events.h"
#include "libclient/wait.h"

#include <stdlib.h>

/* A flow takes more than it is promised to, since room returns in steps. */
enum { BACKLOG_PROMISED = 256 << 10, BACKLOG_MIN = 2 * BACKLOG_PROMISED };
enum { BOX_FRAGMENT = 128 << 10, BYTES_PER_SEND = 1 << 20 };

_Static_assert(sizeof(struct peer_address) == sizeof(struct xport_addr), "one layout");
_Static_assert(MESSAGE_MAX == XPORT_MESSAGE_MAX, "one limit");

static int claim_slot(struct attachment *attachment, struct outflow *flow)
{
	uint32_t count = attachment->out_slot_count, capacity = attachment->outflows.capacity;

	if (attachment->spare_count) {
		flow->index = attachment->spare_slots[--attachment->spare_count];
		return slot_table_put(&attachment->outflows, flow->index, flow);
	}
	if (count == SEGMENT_SLOTS)
		return -ETOOMANYREFS;
	if (count == capacity) {
		/* Grown with the table, so that freeing a slot cannot fail. */
		uint32_t *spare =
			reallocarray(attachment->spare_slots, 2 * count + 8, sizeof(*spare));
		if (!spare)
			return -ENOMEM;
		attachment->spare_slots = spare;
	}
	if (slot_table_put(&attachment->outflows, count, flow) < 0)
		return -ENOMEM;
	flow->index = attachment->out_slot_count++;
	return 0;
}

int outflow_open(struct xport *ep, const struct xport_addr *to, struct outflow **out)
{
	struct attachment *attachment = ep->attachment;
	struct outflow *flow = calloc(1, sizeof(*flow));
	int r = flow ? claim_slot(attachment, flow) : -ENOMEM;

	if (r < 0) {
		free(flow);
		return r;
	}

	struct out_slot *slot = &attachment->segment->slots[flow->index].out;
	slot_wipe(&slot->use, sizeof(*slot));
	memcpy(&slot->to, to, sizeof(*to));
	flow->to = *to;
	flow->receiver = to->incarnation;
	flow->told = WAKEUP_UNSEEN;
	flow->attachment = attachment_hold(attachment);
	flow->slot = slot;
	flow->writer = &flow->slot_writer;
	writer_init(flow->writer, &slot->queue, &attachment->allocator);
	outflow_pin(flow, to->incarnation);
	store_release(&slot->use.serial, load_relaxed(&slot->use.serial) + 1);
	daemon_tell(ep, RING_OUT_SLOT, flow->index);
	*out = flow;
	return 0;
}

static void free_slot(struct xport *ep, struct outflow *flow)
{
	struct attachment *attachment = flow->attachment;

	if (!flow->slot)
		return;
	box_free(ep, flow->box);
	writer_destroy(&flow->slot_writer);
	attachment->outflows.entries[flow->index] = NULL;
	attachment->spare_slots[attachment->spare_count++] = flow->index;
	attachment_drop(attachment);
	flow->box = NULL;
	flow->slot = NULL;
	flow->writer = &flow->slot_writer;
}

void outflow_collect(struct xport *ep, struct outflow *flow)
{
	if (!flow->closed || ep->sending.reserved == flow)
		return;
	box_free(ep, flow->box);
	flow->box = NULL;
	flow->writer = &flow->slot_writer;
	if (flow->slot && (flow->attachment->lost || !slot_in_use(&flow->slot->use)))
		free_slot(ep, flow);
	if (!flow->slot && !flow->destination)
		free(flow);
}

static void close_slot(struct xport *ep, struct outflow *flow, enum out_closing closing)
{
	if (ep->sending.last == flow)
		ep->sending.last = NULL;
	if (flow->closed)
		return;
	flow->closed = true;
	if (flow->attachment->lost)
		return;
	if (ep->sending.reserved != flow)
		writer_seal(&flow->slot_writer);
	store_release(&flow->slot->closing, closing);
	daemon_tell(ep, RING_OUT_SLOT, flow->index);
	waiting_stir(ep); /* another thread may be waiting on this flow */
}

static void forget(struct xport *ep, struct outflow *flow, enum out_closing closing)
{
	close_slot(ep, flow, closing);
	destination_remove(ep, flow);
	outflow_collect(ep, flow);
}

void outflow_abandon(struct xport *ep, struct outflow *flow)
{
	forget(ep, flow, CLOSING_ABORT);
}

static void fail(struct xport *ep, struct outflow *flow, int error)
{
	outflow_unconfirmed(flow);
	flow->error = error;
	close_slot(ep, flow, CLOSING_ABORT);
	event_post(ep, XPORT_EVENT_FAILED, error, &flow->to);
	outflow_collect(ep, flow);
}

/* Whether the receiver has read all, given that it read the slot's stream up to @consumed. */
static bool all_was_read(const struct outflow *flow, uint64_t consumed)
{
	const struct writer *writer = flow->writer;

	if (flow->switched && writer->position)
		return load_acquire(&writer->queue->consumed) == writer->position;
	return consumed + (flow->switched ? RECORD_HEADER : 0) >= flow->slot_writer.position;
}

/* The receiver is gone, in good order if @error is 0. Returns whether the flow is still there. */
static bool conclude(struct xport *ep, struct outflow *flow, int error, bool nothing_lost)
{
	if (!nothing_lost || ep->sending.reserved == flow) {
		fail(ep, flow, error ? error : -ECONNRESET);
		return true;
	}
	if (!error || !flow->slot_writer.position || !destination_is_default(flow)) {
		forget(ep, flow, CLOSING_RETIRE);
		return false;
	}
	flow->confirmed = flow->sent;
	flow->doom = error;
	close_slot(ep, flow, CLOSING_ABORT);
	outflow_collect(ep, flow);
	return true;
}

/* All was read, so a fresh flow can take over unnoticed, and the box goes with the old one. */
static bool give_up_box(struct xport *ep, struct outflow *flow)
{
	struct xport_addr to = flow->to;
	struct outflow *successor;

	to.incarnation = destination_is_default(flow) ? 0 : flow->receiver;
	if (ep->sending.reserved == flow || flow->attachment->lost || !all_was_read(flow, 0) ||
	    outflow_open(ep, &to, &successor) < 0)
		return true;
	successor->to = flow->to;
	successor->sent = successor->sent_before_slot = successor->confirmed = flow->sent;
	destination_replace(flow, successor);
	forget(ep, flow, CLOSING_RETIRE);
	return false;
}

static bool box_was_closed(const struct outflow *flow)
{
	return flow->switched &&
	       load_acquire(&flow->writer->queue->reader_need_wakeup) == WAKEUP_CLOSED;
}

static int box_close_error(const struct outflow *flow)
{
	uint32_t error = load_relaxed(&flow->writer->queue->reader_error);

	return !error || error == EMSGSIZE ? -(int)error : -ECONNRESET;
}

bool outflow_review(struct xport *ep, struct outflow *flow)
{
	if (flow->closed)
		return true;

	const struct out_slot *slot = flow->slot;
	uint32_t state = load_acquire(&slot->state);
	uint64_t consumed = load_relaxed(&slot->receiver_consumed);

	if (state != OUT_OPENING && load_relaxed(&slot->receiver))
		flow->receiver = load_relaxed(&slot->receiver);
	/* An empty box cannot tell how much of the old path was read. The daemon will. */
	if (box_was_closed(flow) && flow->writer->position)
		return conclude(ep, flow, box_close_error(flow), all_was_read(flow, consumed));
	if (state == OUT_ENDED)
		return conclude(ep, flow, -(int)load_relaxed(&slot->error),
				all_was_read(flow, consumed));
	if (state == OUT_DORMANT && ep->sending.reserved != flow &&
	    (flow->switched || all_was_read(flow, consumed)))
		return conclude(ep, flow, 0, all_was_read(flow, consumed));
	return !flow->switched || !load_relaxed(&slot->give_up_box) || give_up_box(ep, flow);
}

void outflow_take_event(struct xport *ep, uint32_t index)
{
	struct outflow *flow = slot_table_get(&ep->attachment->outflows, index);

	if (flow && flow->closed)
		outflow_collect(ep, flow);
	else if (flow)
		outflow_review(ep, flow);
}

void outflow_take_box(struct xport *ep, const Control__BoxOffer *offer,
		      struct control_datagram *datagram)
{
	struct outflow *flow = slot_table_get(&ep->attachment->outflows, offer->slot);

	if (!flow || flow->closed || flow->switched ||
	    load_relaxed(&flow->slot->use.serial) != offer->serial)
		return;
	box_free(ep, flow->box);
	flow->box = box_open(ep, offer, datagram, &flow->slot->box_grant);
	flow->quick_below = 0;
}

void outflow_tell(struct xport *ep, struct outflow *flow)
{
	struct queue *queue = flow->writer->queue;

	if (flow->switched && box_tell(flow->box, &queue->reader_need_wakeup))
		store_if_changed(&queue->writer_wants_coalescing, ringer_note(&ep->sending.ringer));
	else if (!flow->switched && wakeup_needed(&queue->reader_need_wakeup, &flow->told))
		daemon_tell(ep, RING_OUT_SLOT, flow->index);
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

/* Other flows may be sitting on fragments that they no longer need. */
static void scavenge(struct xport *ep)
{
	const struct attachment *attachment = ep->attachment;
	bool starved = load_relaxed(&attachment->segment->grant.starved);

	for (uint32_t i = 0; i < attachment->out_slot_count; i++) {
		struct outflow *flow = attachment->outflows.entries[i];
		if (!flow)
			continue;
		writer_reclaim(&flow->slot_writer);
		if (starved && flow != ep->sending.reserved && writer_seal(&flow->slot_writer))
			daemon_tell(ep, RING_OUT_SLOT, i);
	}
}

static struct write_limits limits_of(const struct xport *ep, const struct outflow *flow)
{
	struct write_limits limits = { .backlog = load_relaxed(&flow->slot->window) };

	if (flow->switched) {
		/* Where cores or the reader are shared, it is better to stay within one cache. */
		const struct queue *queue = flow->writer->queue;
		bool alone = !ep->waiting.policy.core_is_shared &&
			     load_relaxed(&queue->reader_is_devoted) &&
			     load_relaxed(&queue->reader_cpu) != current_cpu();

		limits.backlog = limits.lap = alone ? flow->box->window : 0;
		limits.fragment_min =
			MIN(MIN(flow->box->window / 4, BOX_FRAGMENT), flow->writer->position);
	}
	limits.backlog = ep->options.flow_bytes ?: MAX(limits.backlog, BACKLOG_MIN);
	return limits;
}

/* Waking a blocked send for each message's room costs more than the message. So it sleeps until the
 * backlog is down to this, unless somebody else waits to hear of the flow. */
static uint64_t backlog_to_wake_at(const struct xport *ep, const struct outflow *flow,
				   uint64_t limit)
{
	if (ep->waiting.progress_waiters != 1 || ep->options.flow_bytes || ep->sending.refusals ||
	    flow->flush_mark.ticket != flow->flush_mark.ticket_reached)
		return UINT64_MAX;
	/* A box's reader may have read up to a fragment more than it has released. */
	return MAX(limit / 2, BACKLOG_PROMISED + (flow->switched ? BOX_FRAGMENT : 0));
}

static int make_room_in(struct xport *ep, struct outflow *flow, uint64_t size, bool may_commit_less)
{
	struct writer *writer = flow->writer;
	struct write_limits limits = limits_of(ep, flow);

	limits.may_commit_less = may_commit_less;
	writer_wake_at(writer, MAX(backlog_to_wake_at(ep, flow, limits.backlog), size));

	int r = writer_make_room(writer, size, &limits);

	if (r == -ENOBUFS && !flow->switched) {
		scavenge(ep);
		r = writer_make_room(writer, size, &limits);
	}
	if (writer->allocator->asked)
		daemon_tell(ep, flow->switched ? RING_OUT_SLOT : RING_POOL, flow->index);
	writer->allocator->asked = false;
	return r == -ENOBUFS ? -EAGAIN : r;
}

/* The last record on the old path announces the switch, which keeps the order. */
static void switch_to_box(struct xport *ep, struct outflow *flow)
{
	if (make_room_in(ep, flow, record_size(0), false) < 0)
		return;
	store_relaxed(&flow->slot->pin, flow->box->receiver);
	store_release(&flow->slot->pinned_until, UINT64_MAX);
	writer_publish(flow->writer, RECORD_SWITCH, 0);
	writer_seal(flow->writer);
	outflow_tell(ep, flow);
	flow->switched = true;
	flow->writer = &flow->box->writer;
}

/* Returns whether every send must come by here until the matter is settled. */
static bool pursue_box(struct xport *ep, struct outflow *flow, size_t len)
{
	struct out_slot *slot = flow->slot;
	const struct segment *segment = flow->attachment->segment;

	if (flow->box &&
	    load_relaxed(&flow->box->shared->queue.reader_need_wakeup) == WAKEUP_CLOSED) {
		box_free(ep, flow->box);
		flow->box = NULL;
	}
	if (flow->box && load_acquire(&flow->box->shared->accepted))
		switch_to_box(ep, flow);
	if (flow->box)
		return !flow->switched;
	if (load_relaxed(&slot->wants_box))
		return false;
	/* The daemon's copy of a large message costs as much as that of many small ones. */
	uint64_t sends = flow->sent - flow->sent_before_slot + 1 + len / BYTES_PER_SEND;
	if (sends < load_relaxed(&segment->fbox_threshold))
		return true;
	store_relaxed(&slot->wants_box, 1);
	return false;
}

/* Without a box the daemon enforces the limit. Either way, what came before is delivered. */
int outflow_check_len(struct xport *ep, struct outflow *flow, size_t len)
{
	if (!flow->switched || len <= load_relaxed(&flow->slot->message_max))
		return 0;
	if (record_size(len) + RECORD_HEADER > load_relaxed(&flow->slot->box_grant.ceiling))
		return -EDQUOT;
	if (outflow_unconfirmed(flow))
		return -EAGAIN;
	fail(ep, flow, -EMSGSIZE);
	return -EMSGSIZE;
}

int outflow_make_room(struct xport *ep, struct outflow *flow, size_t len, bool may_commit_less)
{
	if (flow->doom && !flow->error)
		fail(ep, flow, flow->doom);
	if (flow->error)
		return flow->error;

	struct out_slot *slot = flow->slot;
	bool pursuing = !flow->switched && pursue_box(ep, flow, len);
	if (box_was_closed(flow) && !flow->writer->position)
		return -EAGAIN;

	int r = may_commit_less ? 0 : outflow_check_len(ep, flow, len);
	if (r < 0)
		return r;
	if (!flow->switched)
		outflow_unconfirmed(flow);

	r = make_room_in(ep, flow, record_size(len), may_commit_less);
	if (r < 0)
		return r;
	if (len > load_relaxed(&slot->largest))
		store_relaxed(&slot->largest, (uint32_t)len);
	flow->quick_below = pursuing ? 0 : load_relaxed(&slot->largest) + UINT64_C(1);
	if (flow->switched)
		flow->quick_below =
			MIN(flow->quick_below, load_relaxed(&slot->message_max) + UINT64_C(1));
	store_if_changed(&flow->writer->queue->writer_cpu, current_cpu());
	return 0;
}

void outflows_lose(struct xport *ep)
{
	const struct attachment *attachment = ep->attachment;

	for (uint32_t i = 0; i < attachment->out_slot_count; i++) {
		struct outflow *flow = attachment->outflows.entries[i];

		if (flow && flow->closed)
			outflow_collect(ep, flow);
		else if (flow && outflow_review(ep, flow) && !flow->closed)
			conclude(ep, flow, 0, !outflow_unconfirmed(flow));
	}
}

void outflows_close(struct xport *ep)
{
	struct outflow *flow;

	while ((flow = destinations_first(ep))) {
		destination_remove(ep, flow);
		if (!flow->slot)
			free(flow);
	}
	for (uint32_t i = 0; ep->attachment && i < ep->attachment->out_slot_count; i++) {
		flow = ep->attachment->outflows.entries[i];
		if (flow)
			free_slot(ep, flow);
		free(flow);
	}
}
