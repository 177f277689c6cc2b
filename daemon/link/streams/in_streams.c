#include "daemon/link/streams/in_streams.h"
#include "daemon/base/list.h"

#include <uthash.h>

enum in_stream_state {
	IN_STREAM_OFFERED,
	IN_STREAM_QUEUED,
	IN_STREAM_OPEN,
	IN_STREAM_ENDED,
	IN_STREAM_FORGOTTEN
};

/* An endpoint that has streams on this link. */
struct in_sender {
	uint64_t incarnation;
	uint32_t stream_count;
	UT_hash_handle hh;
};

struct in_stream {
	uint64_t arrived, credit;
	struct ranges ahead; /* what has come beyond a gap */
	uint64_t credit_told;
	uint64_t needed_at; /* the credit that the sender last found too small */
	uint64_t id;
	struct in_sender *sender;
	struct in_streams *in;
	struct stream_host *host;
	void *flow;
	enum in_stream_state state;
	bool accept_arrived;
	bool has_need;
	TAILQ_ENTRY(in_stream) control_entry;
	struct stream_accept accept;
	struct stream_verdict verdict;
};

static void queue_control(struct in_stream *stream, bool urgent)
{
	struct in_streams *in = stream->in;

	ENLIST(&in->control, stream, control_entry);
	if (urgent) {
		in->urgent = true;
		in->owner->wake(in->owner);
	}
}

static void unqueue_control(struct in_stream *stream)
{
	struct in_streams *in = stream->in;

	DELIST(&in->control, stream, control_entry);
	in->urgent &= !TAILQ_EMPTY(&in->control);
}

static struct in_sender *find_sender(const struct in_streams *in, uint64_t incarnation)
{
	struct in_sender *sender;

	HASH_FIND(hh, in->senders, &incarnation, sizeof(incarnation), sender);
	return sender;
}

/* NULL: no memory. */
static struct in_sender *add_sender(struct in_streams *in, uint64_t incarnation)
{
	struct in_sender *sender = malloc(sizeof(*sender));

	if (!sender)
		return NULL;
	*sender = (struct in_sender){ incarnation };
	HASH_ADD(hh, in->senders, incarnation, sizeof(incarnation), sender);
	if (sender->hh.tbl)
		return sender;
	free(sender);
	return NULL;
}

/* Returns its flow, if it still has one. */
static void *destroy(struct in_stream *stream)
{
	void *flow = stream->flow;

	unqueue_control(stream);
	stream->in->count--;
	if (!--stream->sender->stream_count) {
		HASH_DEL(stream->in->senders, stream->sender);
		free(stream->sender);
	}
	ranges_clear(&stream->ahead);
	free(stream);
	return flow;
}

static void lose(struct in_stream *stream, int error)
{
	struct stream_host *host = stream->host;
	void *flow = destroy(stream);

	if (flow && error != LOSE_SILENTLY)
		host->in_lost(flow, error);
}

void in_streams_init(struct in_streams *in, struct streams_owner *owner)
{
	*in = (struct in_streams){ .owner = owner };
	TAILQ_INIT(&in->control);
}

bool in_streams_lose(struct in_streams *in, int error, uint32_t first, uint32_t end)
{
	struct slots *slots = &in->slots;

	for (uint32_t i = first; i < MIN(end, slots->capacity); i++)
		if (slots->items[i].stream)
			lose(slots->items[i].stream, error);
	if (end < slots->capacity)
		return true;
	free(slots->items);
	*slots = (struct slots){ 0 };
	return false;
}

bool in_streams_come_from(const struct in_streams *in, uint64_t incarnation)
{
	return find_sender(in, incarnation);
}

/* Credit could overtake the accept and be ignored, so until data comes the accept carries it. */
static struct frame control_frame(const struct in_stream *stream)
{
	const struct stream_accept *accept = &stream->accept;
	const struct stream_verdict *verdict = &stream->verdict;

	if (stream->state == IN_STREAM_QUEUED)
		return (struct frame){ .type = FRAME_CREDIT, .credit = { stream->id } };
	if (stream->state == IN_STREAM_FORGOTTEN)
		return (struct frame){ .type = FRAME_FORGOT, .stream = stream->id };
	if (stream->state == IN_STREAM_ENDED)
		return (struct frame){ .type = FRAME_END,
				       .end = { stream->id, cause_from_errno(verdict->error),
						verdict->position, verdict->consumed } };
	if (stream->accept_arrived)
		return (struct frame){ .type = FRAME_CREDIT,
				       .credit = { stream->id, stream->arrived, stream->credit } };
	return (struct frame){ .type = FRAME_ACCEPT,
			       .accept = { stream->id, accept->incarnation, accept->message_max,
					   accept->position, stream->credit, accept->uid } };
}

void in_streams_write_control(struct in_streams *in, struct packet_builder *builder)
{
	struct in_stream *stream;

	while ((stream = TAILQ_FIRST(&in->control))) {
		struct frame frame = control_frame(stream);

		if (!packet_builder_add(builder, &frame))
			return;
		stream->credit_told = stream->credit;
		unqueue_control(stream);
	}
}

/* Copies the bytes of @chunks from @position on to their place in the flow. */
static bool store(struct in_stream *stream, const struct chunks *chunks, uint64_t position)
{
	struct stream_host *host = stream->host;
	size_t skipped = position - chunks->position;
	struct span room = { 0 };

	for (uint32_t i = 0; i < chunks->count; i++) {
		const uint8_t *chunk = chunks->bytes + i * chunks->stride;
		size_t done = MIN(skipped, chunks->len);

		skipped -= done;
		while (done < chunks->len) {
			if (!room.len)
				room = host->in_room(stream->flow, position);
			if (!room.len || stream->state != IN_STREAM_OPEN)
				return false;
			size_t len = MIN(room.len, chunks->len - done);

			memcpy(room.bytes, chunk + done, len);
			room = (struct span){ room.bytes + len, room.len - len };
			done += len;
			position += len;
		}
	}
	return true;
}

static void advance(struct in_stream *stream, uint64_t position)
{
	struct in_streams *in = stream->in;
	struct ranges *ahead = &stream->ahead;

	ranges_drop_before(ahead, position);
	if (ahead->count && ahead->items[0].start == position) {
		position = ahead->items[0].end;
		ranges_drop_before(ahead, position);
	}
	in->bytes_received += position - stream->arrived;
	in->owner->counters->link_bytes_received += position - stream->arrived;
	stream->arrived = position;
	queue_control(stream, false);
	stream->host->in_arrived(stream->flow, position);
}

bool in_streams_on_data(struct in_streams *in, const struct chunks *chunks)
{
	struct in_stream *stream = slots_find(&in->slots, chunks->stream);
	uint64_t end = chunks->position + chunks->count * chunks->len;

	in->owner->counters->link_chunks_received += chunks->count;
	if (!stream || stream->state != IN_STREAM_OPEN || !chunks->len ||
	    !before(stream->arrived, end))
		return true;
	if (end - stream->arrived > stream->credit - stream->arrived) {
		in->owner->counters->link_beyond_credit += chunks->count;
		return true;
	}
	struct range range = { later(chunks->position, stream->arrived), end };

	stream->accept_arrived = true;
	if (!store(stream, chunks, range.start))
		return false;
	if (range.start != stream->arrived)
		return ranges_add(&stream->ahead, range);
	advance(stream, end);
	return true;
}

static struct stream_offer offer_of(const struct frame *frame)
{
	struct stream_offer offer = { .flow_id = frame->offer.flow_id,
				      .from_incarnation = frame->offer.from_incarnation,
				      .to_incarnation = frame->offer.to_incarnation,
				      .to_user = (uint32_t)frame->offer.to_user,
				      .from_port = (uint16_t)frame->offer.from_port,
				      .to_port = (uint16_t)frame->offer.to_port,
				      .topic = (uint16_t)frame->offer.topic,
				      .watches = frame->offer.watches,
				      .sender.uid = (uint32_t)frame->offer.from_user,
				      .position = frame->offer.position,
				      .resumes = frame->offer.resumes };
	size_t at = IP_LEN;

	memcpy(offer.to.bytes, frame->tail, IP_LEN);
	for (int i = 0; offer.topic && i < OFFER_TERMS; i++, at += TERM_LEN)
		offer.terms[i] = wire_load(frame->tail + at, TERM_LEN);
	for (; at < frame->offer.len; at += GROUP_LEN)
		offer.sender.groups[offer.sender.group_count++] =
			(uint32_t)wire_load(frame->tail + at, GROUP_LEN);
	return offer;
}

static bool on_offer(struct in_streams *in, const struct frame *frame, const struct ip *from,
		     uint64_t node_id)
{
	struct slot *slot = slots_reach(&in->slots, slot_index(frame->stream));

	if (!slot || frame->stream <= slot->id)
		return slot;
	struct in_stream *replaced = slot->stream, *stream = malloc(sizeof(*stream));
	if (!stream)
		return false;
	struct stream_offer offer = offer_of(frame);
	struct stream_host *host = stream_host_for(in->owner->host, &offer);
	struct in_sender *sender =
		find_sender(in, offer.from_incarnation) ?: add_sender(in, offer.from_incarnation);

	if (!sender) {
		free(stream);
		return false;
	}
	sender->stream_count++;
	*stream =
		(struct in_stream){ .id = frame->stream, .in = in, .host = host, .sender = sender };
	*slot = (struct slot){ stream, stream->id };
	in->count++;
	host->in_offered(host, stream, from, node_id, &offer);
	if (replaced)
		lose(replaced, 0);
	return true;
}

static void on_need(struct in_stream *stream, const struct frame *frame)
{
	if (stream->state != IN_STREAM_OPEN ||
	    (stream->has_need && before(frame->need.credit, stream->needed_at)))
		return;
	stream->has_need = stream->accept_arrived = true;
	stream->needed_at = frame->need.credit;
	if (stream->needed_at == stream->credit_told && stream->credit != stream->credit_told)
		queue_control(stream, true);
	stream->host->in_needed(stream->flow,
				&(struct stream_need){ frame->need.start, frame->need.end,
						       frame->need.backlog_end });
}

static void on_close(struct in_streams *in, struct in_stream *stream, uint64_t ending)
{
	in->slots.items[slot_index(stream->id)].stream = NULL;

	const struct stream_host *host = stream->host;
	void *flow = destroy(stream);
	if (flow)
		host->in_closed(flow, ending <= ENDING_RETIRED ? (enum stream_ending)ending
							       : ENDING_ABORTED);
}

bool in_streams_on_frame(struct in_streams *in, const struct frame *frame, const struct ip *from,
			 uint64_t node_id)
{
	if (frame->type == FRAME_OFFER)
		return on_offer(in, frame, from, node_id);
	if (frame->type == FRAME_DATA)
		return in_streams_on_data(in, &(struct chunks){ .stream = frame->stream,
								.position = frame->data.position,
								.bytes = frame->tail,
								.len = frame->data.len,
								.count = 1 });

	struct in_stream *stream = slots_find(&in->slots, frame->stream);
	if (stream && frame->type == FRAME_NEED)
		on_need(stream, frame);
	else if (stream)
		on_close(in, stream, frame->close.ending);
	return true;
}

void in_streams_on_lost(struct in_streams *in, const struct sent_record *record)
{
	struct in_stream *stream = slots_find(&in->slots, record->stream);

	if (stream)
		queue_control(stream, true);
}

void in_stream_hold(struct in_stream *stream, void *flow)
{
	stream->flow = flow;
}

void in_stream_queue(struct in_stream *stream)
{
	stream->state = IN_STREAM_QUEUED;
	queue_control(stream, true);
}

void in_stream_accept(struct in_stream *stream, const struct stream_accept *accept, void *flow)
{
	stream->flow = flow;
	stream->accept = *accept;
	stream->arrived = stream->credit = stream->credit_told = accept->position;
	stream->state = IN_STREAM_OPEN;
	queue_control(stream, true);
}

void in_stream_grant(struct in_stream *stream, uint64_t position)
{
	if (stream->state != IN_STREAM_OPEN || !before(stream->credit, position))
		return;
	bool is_awaited = stream->has_need && stream->needed_at == stream->credit_told;

	stream->credit = position;
	queue_control(stream, is_awaited);
}

void in_stream_end(struct in_stream *stream, const struct stream_verdict *verdict, void *flow)
{
	stream->flow = flow;
	stream->verdict = *verdict;
	stream->state = IN_STREAM_ENDED;
	queue_control(stream, true);
}

/* It lingers unseen, to have the sender offer again: the offer that made it stale may itself have
 * been a stale one, delayed on another link. */
void in_stream_drop(struct in_stream *stream)
{
	stream->flow = NULL;
	if (stream->state != IN_STREAM_ENDED)
		stream->state = IN_STREAM_FORGOTTEN;
	queue_control(stream, true);
}
