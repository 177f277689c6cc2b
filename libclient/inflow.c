#include "libclient/inflow.h"

#include "libclient/attach.h"
#include "libclient/events.h"
#include "shm/wakeup.h"

#include <stdlib.h>
#include <utlist.h>

enum { BYTES_PER_TURN_MESSAGE = 4096 };

/* The flows from one node and port, oldest first. */
struct origin {
	struct place place;
	struct inflow *flows;
	UT_hash_handle hh;
};

static void make_ready(struct xport *ep, struct inflow *flow)
{
	if (flow->next)
		return;
	CDL_APPEND(ep->receiving.current, flow);
	ep->receiving.ready_count++;
}

static void make_unready(struct xport *ep, struct inflow *flow)
{
	if (!flow->next)
		return;
	if (ep->receiving.current == flow)
		ep->receiving.turn = TURN_MESSAGES;
	CDL_DELETE(ep->receiving.current, flow);
	flow->next = NULL;
	ep->receiving.ready_count--;
}

static int age_order(const struct inflow *a, const struct inflow *b)
{
	if (a->attachment != b->attachment)
		return a->attachment->number < b->attachment->number ? -1 : 1;
	return a->slot->order < b->slot->order ? -1 : 1;
}

static int origin_add(struct xport *ep, struct inflow *flow)
{
	struct place place = place_of(&flow->from);
	struct origin *origin;

	HASH_FIND(hh, ep->receiving.origins, &place, sizeof(place), origin);
	if (!origin) {
		origin = calloc(1, sizeof(*origin));
		if (!origin)
			return -ENOMEM;
		origin->place = place;
		HASH_ADD(hh, ep->receiving.origins, place, sizeof(place), origin);
		if (!origin->hh.tbl) {
			free(origin);
			return -ENOMEM;
		}
	}

	struct inflow *before = origin->flows ? origin->flows->older : NULL;
	while (before && age_order(before, flow) > 0)
		before = before == origin->flows ? NULL : before->older;
	DL_APPEND_ELEM2(origin->flows, before, flow, older, newer);
	flow->origin = origin;
	return 0;
}

static void origin_remove(struct xport *ep, struct inflow *flow)
{
	struct origin *origin = flow->origin;

	DL_DELETE2(origin->flows, flow, older, newer);
	if (!origin->flows) {
		HASH_DEL(ep->receiving.origins, origin);
		free(origin);
	}
}

static bool has_ended(const struct inflow *flow)
{
	return flow->attachment->lost || load_acquire(&flow->slot->state) != IN_OPEN;
}

/* Nothing of an old flow may arrive after anything of a new one. */
static bool must_wait_its_turn(const struct inflow *flow)
{
	for (const struct inflow *older = flow->origin->flows; older != flow; older = older->newer)
		if (has_ended(older))
			return true;
	return false;
}

static void free_slot(struct xport *ep, const struct attachment *attachment, uint32_t index,
		      int error)
{
	struct in_slot *slot = &attachment->segment->slots[index].in;

	if (attachment->lost)
		return;
	store_relaxed(&slot->queue.reader_error, -error);
	store_release(&slot->use.freed, load_relaxed(&slot->use.serial));
	daemon_tell(ep, RING_IN_SLOT, index);
}

static struct inflow *inflow_open(struct xport *ep, uint32_t index)
{
	struct attachment *attachment = ep->attachment;
	struct in_slot *slot = &attachment->segment->slots[index].in;
	struct inflow *flow = calloc(1, sizeof(*flow));

	if (flow) {
		*flow = (struct inflow){ .attachment = attachment, .slot = slot, .index = index };
		memcpy(&flow->from, &slot->from, sizeof(flow->from));
		reader_init(&flow->reader, &slot->queue, &attachment->inbound, slot->origin, false);
		if (!slot_table_put(&attachment->inflows, index, NULL) && !origin_add(ep, flow)) {
			attachment_hold(attachment)->inflows.entries[index] = flow;
			return flow;
		}
	}
	free(flow);
	free_slot(ep, attachment, index, -ENOMEM);
	return NULL;
}

static void inflow_free(struct xport *ep, struct inflow *flow, int error)
{
	if (flow->box)
		box_close(flow->box, -error);
	make_unready(ep, flow);
	origin_remove(ep, flow);
	box_free(ep, flow->box);
	flow->attachment->inflows.entries[flow->index] = NULL;
	attachment_drop(flow->attachment);
	free(flow);
}

/* The flow has given its last message. @fault is what its sender did wrong, if anything. */
static void finish(struct xport *ep, struct inflow *flow, int fault)
{
	const struct in_slot *slot = flow->slot;

	if (fault == -EPROTO)
		event_post(ep, XPORT_EVENT_GONE, fault, &flow->from);
	else if (load_acquire(&slot->state) == IN_SENDER_GONE)
		event_post(ep, XPORT_EVENT_GONE, -(int)load_relaxed(&slot->error), &flow->from);
	else if (load_acquire(&slot->state) == IN_OPEN && flow->attachment->lost)
		event_post(ep, XPORT_EVENT_GONE, -ECONNRESET, &flow->from);
	for (struct inflow *newer = flow->newer; newer; newer = newer->newer) {
		make_ready(ep, newer);
		if (has_ended(newer))
			break;
	}
	free_slot(ep, flow->attachment, flow->index, fault);
	inflow_free(ep, flow, fault);
}

static struct inflow *inflow_at(struct xport *ep, uint32_t index)
{
	struct inflow *flow = slot_table_get(&ep->attachment->inflows, index);

	if (flow || index >= SEGMENT_SLOTS ||
	    !slot_in_use(&ep->attachment->segment->slots[index].in.use))
		return flow;
	return inflow_open(ep, index);
}

void inflow_take_event(struct xport *ep, uint32_t index)
{
	struct inflow *flow = inflow_at(ep, index);

	if (flow)
		make_ready(ep, flow);
}

void inflows_take_all_events(struct xport *ep)
{
	for (uint32_t i = 0; i < load_acquire(&ep->attachment->segment->in_slot_count); i++)
		inflow_take_event(ep, i);
}

void inflow_take_box(struct xport *ep, const Control__BoxOffer *offer,
		     struct control_datagram *datagram)
{
	struct inflow *flow = inflow_at(ep, offer->slot);

	if (!flow || flow->box || load_relaxed(&flow->slot->use.serial) != offer->serial)
		return;
	flow->box = box_open(ep, offer, datagram, NULL);
	if (flow->box)
		store_release(&flow->box->shared->accepted, 1);
}

static void give_room_back(struct xport *ep, struct inflow *flow)
{
	uint64_t released = flow->reader.released;

	if (!reader_release(&flow->reader))
		return;
	ep->receiving.released_bytes += flow->reader.released - released;
	if (flow->reader.polls_headers)
		box_note_release(ep, flow->box, flow->reader.released);
	else if (!flow->attachment->lost)
		daemon_tell(ep, RING_IN_SLOT, flow->index);
}

static int peek_message(struct xport *ep, struct inflow *flow, struct record *record)
{
	struct reader *reader = &flow->reader;
	int r = reader_peek(reader, (uint32_t)ep->options.message_max, record);

	if (!r && record->kind == RECORD_SWITCH) {
		if (!flow->box || reader->polls_headers)
			return -EPROTO;
		reader_skip(reader, record);
		give_room_back(ep, flow);
		reader_init(reader, &flow->box->shared->queue, &flow->box->arena, 0, true);
		r = reader_peek(reader, (uint32_t)ep->options.message_max, record);
	}
	give_room_back(ep, flow);
	if (!r && (record->kind != RECORD_MESSAGE ||
		   (flow->last_position && reader->position > flow->last_position)))
		return -EPROTO;
	return r;
}

/* On -EAGAIN the flow may have left the ring, or be gone. */
static int poll_flow(struct xport *ep, struct inflow *flow, struct record *record)
{
	bool ended = has_ended(flow);

	if (must_wait_its_turn(flow)) {
		flow->reader.readable = 0;
		make_unready(ep, flow);
		return -EAGAIN;
	}
	if (ended && flow->box && !flow->box->closed) {
		box_close(flow->box, 0);
		flow->last_position = flow->reader.position + flow->box->arena.size;
	}

	int r = peek_message(ep, flow, record);
	if (r == -EAGAIN && !ended && !flow->reader.polls_headers) {
		/* Pairs with the daemon's fence: we see its message or it sends news. */
		wakeup_request(&flow->reader.queue->reader_need_wakeup, &ep->waiting.epoch);
		fence_full();
		r = peek_message(ep, flow, record);
		if (r == -EAGAIN && !flow->reader.polls_headers)
			make_unready(ep, flow);
	}
	if (!r || r == -ENOMEM || (r == -EAGAIN && !ended))
		return r;
	finish(ep, flow, r == -EAGAIN ? 0 : r);
	return -EAGAIN;
}

static void next_turn(struct xport *ep)
{
	struct receiving *receiving = &ep->receiving;
	struct inflow *flow = receiving->current;

	if (flow->reader.polls_headers && receiving->turn < TURN_MESSAGES)
		box_note_reading(ep, flow->box, TURN_MESSAGES - receiving->turn);
	receiving->current = flow->next;
	receiving->turn = TURN_MESSAGES;
}

int inflows_peek(struct xport *ep, struct record *record)
{
	struct receiving *receiving = &ep->receiving;
	unsigned found_empty = 0; /* of those that are still ready */

	if (receiving->current && !receiving->turn)
		next_turn(ep);
	while (receiving->current && found_empty < receiving->ready_count) {
		const struct inflow *flow = receiving->current;
		int r = poll_flow(ep, receiving->current, record);

		if (r != -EAGAIN)
			return r;
		if (receiving->current == flow) {
			found_empty++;
			next_turn(ep);
		} else {
			found_empty = 0;
		}
	}
	return -EAGAIN;
}

void inflow_consume(struct xport *ep, struct inflow *flow, const struct record *record)
{
	unsigned *turn = &ep->receiving.turn;

	reader_skip(&flow->reader, record);
	give_room_back(ep, flow);
	*turn -= MIN(*turn, 1 + record->len / BYTES_PER_TURN_MESSAGE);
}

void inflows_close(struct xport *ep)
{
	while (ep->receiving.origins)
		inflow_free(ep, ep->receiving.origins->flows, 0);
}
