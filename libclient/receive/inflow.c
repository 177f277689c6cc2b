#include "libclient/receive/inflow.h"

#include "libclient/base/addr.h"

#include <errno.h>
#include <stdlib.h>
#include <utlist.h>

struct inflow {
	struct source source; /* its reader is the slot's, and then the box's */
	struct inflows *all;
	struct attachment *attachment;
	struct in_slot *slot;
	uint32_t index;
	struct in_box *box;
	struct origin *origin;
	struct inflow *older, *newer;
	struct xport_event *last_events; /* to post when it has been read to its end */
	size_t last_event_count;
};

/* The flows from one node and port, oldest first. */
struct origin {
	struct place place;
	struct inflow *flows;
	UT_hash_handle hh;
};

static struct inflow *flow_of(struct source *source)
{
	return CONTAINER_OF(source, struct inflow, source);
}

static bool is_in_box(const struct inflow *flow)
{
	return flow->source.reader.polls_headers;
}

static int age_order(const struct inflow *a, const struct inflow *b)
{
	if (a->attachment != b->attachment)
		return a->attachment->number < b->attachment->number ? -1 : 1;
	return a->slot->order < b->slot->order ? -1 : 1;
}

static struct origin *origin_find(const struct inflows *inflows, const struct xport_addr *from)
{
	struct place place = place_of(from);
	struct origin *origin;

	HASH_FIND(hh, inflows->origins, &place, sizeof(place), origin);
	return origin;
}

static int origin_add(struct inflow *flow)
{
	struct origin *origin = origin_find(flow->all, &flow->source.from);

	if (!origin) {
		origin = calloc(1, sizeof(*origin));
		if (!origin)
			return -ENOMEM;
		origin->place = place_of(&flow->source.from);
		HASH_ADD(hh, flow->all->origins, place, sizeof(origin->place), origin);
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

static void origin_remove(struct inflows *inflows, struct inflow *flow)
{
	struct origin *origin = flow->origin;

	DL_DELETE2(origin->flows, flow, older, newer);
	if (!origin->flows) {
		HASH_DEL(inflows->origins, origin);
		free(origin);
	}
}

static bool has_ended(const struct inflow *flow)
{
	return attachment_is_lost(flow->attachment) || load_acquire(&flow->slot->state) != IN_OPEN;
}

/* Nothing of an old flow may arrive after anything of a new one. */
static bool must_wait_its_turn(const struct inflow *flow)
{
	for (const struct inflow *older = flow->origin->flows; older != flow; older = older->newer)
		if (has_ended(older) &&
		    !receiver_has_paused(flow->all->receiver, &older->source.from))
			return true;
	return false;
}

static void free_slot(struct attachment *attachment, struct in_slot *slot, uint32_t index,
		      int error)
{
	store_relaxed(&slot->queue.reader_error, -error);
	store_release(&slot->use.freed, load_relaxed(&slot->use.serial));
	attachment_tell(attachment, RING_IN_SLOT, index);
}

static void close_box(struct inflow *flow, int error)
{
	in_box_close(flow->box, -error, is_in_box(flow) ? flow->source.reader.position : 0);
}

static void inflow_free(struct inflows *inflows, struct inflow *flow, int error)
{
	if (flow->box) {
		close_box(flow, error);
		in_box_free(flow->box);
	}
	receiver_make_unready(inflows->receiver, &flow->source);
	origin_remove(inflows, flow);
	if (!attachment_is_lost(flow->attachment))
		inflows->slots.entries[flow->index] = NULL;
	attachment_drop(flow->attachment);
	free(flow->last_events);
	free(flow);
}

/* Readies the flows that may have waited for this one. */
static void wake_newer(const struct inflow *flow)
{
	struct receiver *receiver = flow->all->receiver;

	for (struct inflow *newer = flow->newer; newer; newer = newer->newer) {
		receiver_make_ready(receiver, &newer->source);
		if (has_ended(newer) && !receiver_has_paused(receiver, &newer->source.from))
			break;
	}
}

/* The flow has given its last message. @fault is what its sender did wrong, if anything. */
static void finish(struct inflow *flow, int fault)
{
	struct events *events = flow->all->events;
	const struct xport_addr *from = &flow->source.from;
	uint32_t state = load_acquire(&flow->slot->state);

	if (fault == -EPROTO)
		events_post(events, XPORT_EVENT_GONE, fault, from);
	else if (state == IN_SENDER_GONE)
		events_post(events, XPORT_EVENT_GONE, -(int)load_relaxed(&flow->slot->error), from);
	else if (state == IN_OPEN && attachment_is_lost(flow->attachment))
		events_post(events, XPORT_EVENT_GONE, -ECONNRESET, from);
	for (size_t i = 0; i < flow->last_event_count; i++)
		events_add(events, &flow->last_events[i]);
	wake_newer(flow);
	free_slot(flow->attachment, flow->slot, flow->index, fault);
	inflow_free(flow->all, flow, fault);
}

static void give_room_back(struct inflow *flow)
{
	struct reader *reader = &flow->source.reader;
	uint64_t released = reader->released;
	const word32 *writer_cpu = is_in_box(flow) ? &reader->queue->writer_cpu
						   : &flow->attachment->segment->daemon_cpu;

	if (!reader_release(reader, load_relaxed(writer_cpu)))
		return;
	in_boxes_note_release(&flow->all->boxes, is_in_box(flow) ? flow->box : NULL,
			      reader->released - released, reader->released);
	if (!is_in_box(flow))
		attachment_tell(flow->attachment, RING_IN_SLOT, flow->index);
}

static int peek_message(struct inflow *flow, struct record *record)
{
	struct reader *reader = &flow->source.reader;
	int r = reader_peek(reader, flow->all->message_max, record);

	if (!r && record->kind == RECORD_SWITCH) {
		if (!flow->box || is_in_box(flow))
			return -EPROTO;
		reader_skip(reader, record);
		give_room_back(flow);
		in_box_start_reader(flow->box, reader, &flow->slot->box_granted);
		r = reader_peek(reader, flow->all->message_max, record);
	}
	give_room_back(flow);
	if (!r && (record->kind != RECORD_MESSAGE ||
		   (is_in_box(flow) && in_box_is_overrun(flow->box, reader->position))))
		return -EPROTO;
	return r;
}

static int inflow_peek(struct source *source, struct record *record)
{
	struct inflow *flow = flow_of(source);
	bool ended = has_ended(flow);

	if (must_wait_its_turn(flow)) {
		source->reader.readable = 0;
		receiver_make_unready(flow->all->receiver, source);
		return -EAGAIN;
	}
	in_box_leave_if_taken(&flow->box, &source->reader);
	if (ended && flow->box)
		close_box(flow, 0);

	int r = peek_message(flow, record);
	if (r == -EAGAIN && !ended && !is_in_box(flow)) {
		waiter_request(flow->all->waiter, &source->reader.queue->reader_need_wakeup);
		/* Pairs with the daemon's fence: we see its message or it posts an event. */
		fence_full();
		r = peek_message(flow, record);
		if (r == -EAGAIN && !is_in_box(flow))
			receiver_make_unready(flow->all->receiver, source);
	}
	if (!r || r == -ENOMEM || (r == -EAGAIN && !ended))
		return r;
	finish(flow, r == -EAGAIN ? 0 : r);
	return -EAGAIN;
}

static int inflow_copy(struct source *source, const struct record *record, size_t offset, void *buf,
		       size_t len)
{
	return reader_copy_part(&source->reader, record, offset, buf, len);
}

static void inflow_consume(struct source *source, const struct record *record)
{
	reader_skip(&source->reader, record);
	give_room_back(flow_of(source));
}

static void inflow_end_turn(struct source *source, unsigned messages)
{
	if (is_in_box(flow_of(source)))
		in_box_note_reading(flow_of(source)->box, messages);
}

static const struct source_ops inflow_ops = { inflow_peek, inflow_copy, inflow_consume,
					      inflow_end_turn };

static struct inflow *inflow_open(struct inflows *inflows, struct in_slot *slot, uint32_t index)
{
	struct attachment *attachment = inflows->connection->attachment;
	struct inflow *flow = malloc(sizeof(*flow));

	if (flow) {
		*flow = (struct inflow){ .source.ops = &inflow_ops,
					 .all = inflows,
					 .attachment = attachment,
					 .slot = slot,
					 .index = index };
		memcpy(&flow->source.from, &slot->from, sizeof(flow->source.from));
		reader_init(&flow->source.reader, &slot->queue, &attachment->inbound, slot->origin,
			    false);
		if (!slot_table_put(&inflows->slots, index, NULL) && !origin_add(flow)) {
			attachment_hold(attachment);
			inflows->slots.entries[index] = flow;
			return flow;
		}
	}
	free(flow);
	inflows->is_short_of_memory = true;
	return NULL;
}

static struct inflow *inflow_at(struct inflows *inflows, uint32_t index)
{
	struct inflow *flow = slot_table_get(&inflows->slots, index);

	if (flow || index >= SEGMENT_SLOTS)
		return flow;

	struct slot_pair *slots = attachment_slot(inflows->connection->attachment, index);
	inflows->is_short_of_memory |= !slots;
	return slots && slot_in_use(&slots->in.use) ? inflow_open(inflows, &slots->in, index)
						    : NULL;
}

void inflows_init(struct inflows *inflows, struct receiver *receiver,
		  const struct connection *connection, struct events *events, struct waiter *waiter,
		  uint32_t message_max)
{
	*inflows = (struct inflows){ receiver, connection, events, waiter, message_max };
}

void inflows_take_event(struct inflows *inflows, uint32_t index)
{
	struct inflow *flow = inflow_at(inflows, index);

	if (flow)
		receiver_make_ready(inflows->receiver, &flow->source);
}

void inflows_take_all_events(struct inflows *inflows)
{
	const struct segment *segment = connection_segment(inflows->connection);

	inflows->is_short_of_memory = false;
	for (uint32_t i = 0; i < load_acquire(&segment->in_slot_count); i++)
		inflows_take_event(inflows, i);
}

void inflows_take_box(struct inflows *inflows, const Control__BoxOffer *offer,
		      struct control_datagram *datagram)
{
	struct inflow *flow = inflow_at(inflows, offer->slot);

	/* The sender can claim that its box was taken, but must not unmap a view by that. */
	if (flow && !receiver_is_viewing(inflows->receiver, &flow->source))
		in_box_leave_if_taken(&flow->box, &flow->source.reader);
	if (flow && !flow->box && load_relaxed(&flow->slot->use.serial) == offer->serial)
		flow->box = in_box_open(&inflows->boxes, inflows->waiter, offer, datagram);
}

static struct inflow *newest_from(const struct inflows *inflows, const struct xport_addr *from)
{
	const struct origin *origin = origin_find(inflows, from);
	struct inflow *newest = NULL;

	for (struct inflow *flow = origin ? origin->flows : NULL; flow; flow = flow->newer)
		if (flow->source.from.incarnation == from->incarnation)
			newest = flow;
	return newest;
}

bool inflows_post_after(struct inflows *inflows, const struct xport_addr *from,
			const struct xport_event *event)
{
	struct inflow *flow = newest_from(inflows, from);
	struct xport_event *events =
		flow ? reallocarray(flow->last_events, flow->last_event_count + 1, sizeof(*events))
		     : NULL;

	if (!events)
		return false;
	events[flow->last_event_count++] = *event;
	flow->last_events = events;
	return true;
}

bool inflows_pass_over(struct inflows *inflows, const struct xport_addr *from)
{
	const struct inflow *flow = newest_from(inflows, from);

	if (flow)
		wake_newer(flow);
	return flow && flow->newer;
}

void inflows_lose(struct inflows *inflows)
{
	/* The daemon may have died before it could post its last event. */
	inflows_take_all_events(inflows);
	slot_table_clear(&inflows->slots);
}

void inflows_close(struct inflows *inflows)
{
	while (inflows->origins)
		inflow_free(inflows, inflows->origins->flows, 0);
	slot_table_clear(&inflows->slots);
}
