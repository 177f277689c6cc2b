/* Finds room in a flow for a message, and moves a busy flow into its fast box on the way. */
#include "libclient/send/outflow.h"

#include <errno.h>

/* A flow takes more than it is promised to, since room returns in steps. */
enum { BACKLOG_PROMISED = 256 << 10, BACKLOG_MIN = 2 * BACKLOG_PROMISED };
enum { BYTES_PER_SEND = 1 << 20 };

/* Other flows may be sitting on fragments that they no longer need. */
static void reclaim_fragments(const struct outflows *flows, struct attachment *attachment)
{
	bool starved = load_relaxed(&attachment->segment->grant.starved);

	for (uint32_t i = 0; i < flows->slot_count; i++) {
		struct outflow *flow = flows->slots.entries[i];
		if (!flow)
			continue;
		writer_reclaim(&flow->slot_writer);
		if (starved && !flow->reserved && writer_seal(&flow->slot_writer))
			attachment_tell(attachment, RING_OUT_SLOT, i);
	}
}

static struct write_limits limits_of(const struct outflow *flow)
{
	struct write_limits limits = { .backlog = load_relaxed(&flow->slot->window) };

	if (flow->switched)
		limits = out_box_limits(flow->box);
	limits.backlog = flow->all->flow_bytes ?: MAX(limits.backlog, BACKLOG_MIN);
	return limits;
}

/* Waking a blocked send for each message's room costs more than the message. So it sleeps until the
 * backlog is down to this, unless somebody else waits to hear of the flow. */
static uint64_t backlog_to_wake_at(const struct outflow *flow, bool is_lone_waiter, uint64_t limit)
{
	if (!is_lone_waiter || flow->all->flow_bytes ||
	    flow->flush_mark.ticket != flow->flush_mark.ticket_reached)
		return UINT64_MAX;
	/* A box's reader may have read up to a fragment more than it has released. */
	return MAX(limit / 2, BACKLOG_PROMISED + (flow->switched ? BOX_FRAGMENT : 0));
}

static int make_room(struct outflow *flow, const struct room_request *request)
{
	struct writer *writer = flow->writer;
	struct write_limits limits = limits_of(flow);
	uint64_t size = record_size(request->len);

	limits.may_commit_less = request->may_commit_less;
	writer_wake_at(
		writer,
		MAX(backlog_to_wake_at(flow, request->is_lone_waiter, limits.backlog), size));

	int r = writer_make_room(writer, size, &limits);
	if (r == -ENOBUFS && !flow->switched) {
		reclaim_fragments(flow->all, flow->attachment);
		r = writer_make_room(writer, size, &limits);
	}
	/* An empty box is in one piece, and so takes the most with no help from the daemon. */
	if (r == -ENOBUFS && flow->switched && writer_seal(writer))
		outflow_tell(flow);
	if (allocator_take_request(writer->allocator)) {
		attachment_tell(flow->attachment, flow->switched ? RING_OUT_SLOT : RING_POOL,
				flow->index);
		if (r == -ENOBUFS && allocator_prepare(writer->allocator))
			r = writer_make_room(writer, size, &limits);
	}
	return r == -ENOBUFS && flow->switched ? -EAGAIN : r;
}

/* The last record on the old path announces the switch, which keeps the order. */
static void switch_to_box(struct outflow *flow)
{
	if (make_room(flow, &(struct room_request){ 0 }) < 0 || !out_box_keep(flow->box))
		return;
	store_relaxed(&flow->slot->pin, flow->box->receiver);
	store_release(&flow->slot->pinned_until, UINT64_MAX);
	writer_publish(flow->writer, RECORD_SWITCH, 0);
	writer_seal(flow->writer);
	outflow_tell(flow);
	flow->switched = true;
	flow->writer = &flow->box->writer;
}

/* Returns whether every send must come by here until the matter is settled. */
static bool request_box(struct outflow *flow, size_t len)
{
	if (flow->box && (out_box_is_closed(flow->box) || box_is_taken(&flow->box->end)))
		out_box_free(&flow->box);
	if (flow->box && out_box_is_accepted(flow->box))
		switch_to_box(flow);
	if (flow->box)
		return !flow->switched;
	if (load_relaxed(&flow->slot->wants_box))
		return false;
	/* The daemon's copy of a large message costs as much as that of many small ones. */
	uint64_t sends = flow->sent - flow->sent_before_counting + 1 + len / BYTES_PER_SEND;
	if (sends < load_relaxed(&flow->attachment->segment->fbox_threshold))
		return true;
	store_relaxed(&flow->slot->wants_box, 1);
	return false;
}

int outflow_make_room(struct outflow *flow, const struct room_request *request)
{
	if (flow->deferred_error && !flow->error)
		outflow_fail(flow, flow->deferred_error);
	if (flow->error)
		return flow->error;
	if (flow->switched && !out_box_keep(flow->box))
		outflow_leave_box(flow);

	struct out_slot *slot = flow->slot;
	bool awaits_box = !flow->switched && request_box(flow, request->len);
	if (flow->switched && !flow->writer->position && out_box_is_closed(flow->box))
		return -EAGAIN;

	int r = request->may_commit_less ? 0 : outflow_check_len(flow, request->len);
	if (r < 0)
		return r;
	if (!flow->switched)
		outflow_unconfirmed(flow);

	r = make_room(flow, request);
	if (r < 0 && flow->switched)
		out_box_unclaim(flow->box);
	if (r < 0)
		return r;
	if (request->len > load_relaxed(&slot->largest))
		store_relaxed(&slot->largest, (uint32_t)request->len);
	flow->quick_below = awaits_box ? 0 : load_relaxed(&slot->largest) + UINT64_C(1);
	if (flow->switched)
		flow->quick_below =
			MIN(flow->quick_below, load_relaxed(&slot->message_max) + UINT64_C(1));
	store_if_changed(&flow->writer->queue->writer_cpu, current_cpu());
	return 0;
}
