#include "daemon/link/link.h"

#include <errno.h>

enum {
	/* What fits a priority packet beside an ACK and a credit. */
	LIGHT_READY_MAX = 640,
	LIGHT_UNCONFIRMED_MAX = 16 * 1024,
};

enum out_state {
	OUT_OFFERING,
	OUT_OPEN,
	OUT_ENDED,	 /* waits for the host to close it */
	OUT_UNREACHABLE, /* the same, with nobody to tell */
	OUT_CLOSING,
	OUT_FINISHED,
};

struct out_stream {
	/* confirmed <= next <= end */
	uint64_t confirmed, next, end;
	uint64_t credit;
	struct ranges lost;
	uint64_t id;
	struct link *link;
	void *flow;
	enum out_state state;

	struct out_list *queue; /* a ready list, the finished list, or NULL */
	TAILQ_ENTRY(out_stream) queue_entry, news_entry;
	bool has_news;
	bool offer_due, offer_arrived, close_due;
	bool need_told; /* for the present credit */
	bool may_be_known;
	enum stream_ending ending;
	struct stream_offer offer;
};

static struct stream_host *host_of(const struct out_stream *stream)
{
	return stream->link->mesh->host;
}

static uint64_t unsent_bytes(const struct out_stream *stream)
{
	uint64_t limit = earlier(stream->end, stream->credit);

	return before(stream->next, limit) ? limit - stream->next : 0;
}

static struct out_list *queue_for(const struct out_stream *stream)
{
	struct out_streams *out = &stream->link->out;
	uint64_t ready = unsent_bytes(stream);

	if (stream->state != OUT_OPEN)
		return stream->state == OUT_FINISHED ? &out->finished : NULL;
	if (stream->lost.count)
		ready += stream->lost.items[stream->lost.count - 1].end - stream->lost.items->start;
	if (!ready)
		return NULL;
	bool is_light = ready <= LIGHT_READY_MAX &&
			stream->end - stream->confirmed <= LIGHT_UNCONFIRMED_MAX;
	return &out->ready[is_light ? CHANNEL_PRIORITY : CHANNEL_DATA];
}

/* The receiver is asked a round trip before the credit runs out. */
static bool needs_credit(const struct out_stream *stream)
{
	return before(stream->credit, stream->end) &&
	       unsent_bytes(stream) <= link_window_bytes(stream->link);
}

/* The frame that @stream should send next, or padding. */
static enum frame_type news_of(const struct out_stream *stream)
{
	bool is_closing = stream->state == OUT_CLOSING;

	if (stream->offer_due && (is_closing || stream->state == OUT_OFFERING))
		return FRAME_OFFER;
	if (is_closing && stream->close_due && stream->offer_arrived)
		return FRAME_CLOSE;
	if (stream->state == OUT_OPEN && !stream->need_told && needs_credit(stream))
		return FRAME_NEED;
	return FRAME_PADDING;
}

static void join_lists(struct out_stream *stream, struct out_list *queue, bool has_news)
{
	struct out_streams *out = &stream->link->out;

	if (queue != stream->queue) {
		if (stream->queue)
			TAILQ_REMOVE(stream->queue, stream, queue_entry);
		if (queue)
			TAILQ_INSERT_TAIL(queue, stream, queue_entry);
		stream->queue = queue;
	}
	if (has_news && !stream->has_news)
		TAILQ_INSERT_TAIL(&out->news, stream, news_entry);
	else if (!has_news && stream->has_news)
		TAILQ_REMOVE(&out->news, stream, news_entry);
	stream->has_news = has_news;
}

/* Follows every change to a stream. */
static void refile(struct out_stream *stream)
{
	join_lists(stream, queue_for(stream), news_of(stream) != FRAME_PADDING);
	if (stream->queue || stream->has_news)
		link_touch(stream->link);
}

static void set_state(struct out_stream *stream, enum out_state state)
{
	stream->state = state;
	ranges_clear(&stream->lost);
	refile(stream);
}

/* A new id makes all that is still on its way for the old one meaningless. */
static void offer_anew(struct out_stream *stream)
{
	struct out_streams *out = &stream->link->out;
	uint32_t index = slot_index(stream->id);

	stream->id = out->slots.items[index].id = ++out->serial << SLOT_BITS | index;
	stream->offer.position = stream->next = stream->credit = stream->confirmed;
	stream->offer_due = stream->close_due = true;
	stream->offer_arrived = stream->need_told = false;
	set_state(stream, stream->state == OUT_OPEN ? OUT_OFFERING : stream->state);
}

static bool attach(struct out_stream *stream, struct link *link)
{
	struct out_streams *out = &link->out;
	bool reuses = out->count < out->never_used;
	uint32_t index = reuses ? out->first_free : out->never_used;
	struct slot *slot = index < SLOTS_MAX ? slots_reach(&out->slots, index) : NULL;

	if (!slot)
		return false;
	if (reuses)
		out->first_free = (uint32_t)slot->id;
	else
		out->never_used++;
	out->count++;
	slot->stream = stream;
	stream->link = link;
	stream->id = index;
	offer_anew(stream);
	return true;
}

static void detach(struct out_stream *stream)
{
	struct out_streams *out = &stream->link->out;

	join_lists(stream, NULL, false);
	out->slots.items[slot_index(stream->id)] = (struct slot){ .id = out->first_free };
	out->first_free = slot_index(stream->id);
	out->count--;
}

static void destroy(struct out_stream *stream)
{
	detach(stream);
	ranges_clear(&stream->lost);
	free(stream);
}

void out_streams_init(struct out_streams *out)
{
	TAILQ_INIT(&out->news);
	TAILQ_INIT(&out->ready[CHANNEL_PRIORITY]);
	TAILQ_INIT(&out->ready[CHANNEL_DATA]);
	TAILQ_INIT(&out->finished);
}

void out_streams_free(struct out_streams *out)
{
	for (uint32_t i = 0; i < out->never_used; i++)
		if (out->slots.items[i].stream)
			destroy(out->slots.items[i].stream);
	free(out->slots.items);
}

struct out_stream *out_streams_add(struct link *link, const struct stream_offer *offer, void *flow)
{
	struct out_stream *stream = malloc(sizeof(*stream));

	if (!stream)
		return NULL;
	*stream = (struct out_stream){ .confirmed = offer->position,
				       .end = offer->position,
				       .flow = flow,
				       .may_be_known = offer->resumes,
				       .offer = *offer };
	if (attach(stream, link))
		return stream;
	free(stream);
	return NULL;
}

void out_streams_rewind(struct link *link)
{
	for (uint32_t i = 0; i < link->out.never_used; i++)
		if (link->out.slots.items[i].stream)
			offer_anew(link->out.slots.items[i].stream);
}

static void end(struct out_stream *stream, enum out_state state, struct stream_verdict verdict)
{
	bool was_live = stream->state == OUT_OFFERING || stream->state == OUT_OPEN;

	set_state(stream, state);
	if (was_live)
		host_of(stream)->out_ended(stream->flow, &verdict);
}

void out_streams_fail(struct link *link)
{
	for (uint32_t i = 0; i < link->out.never_used; i++) {
		struct out_stream *stream = link->out.slots.items[i].stream;

		if (!stream || (stream->state == OUT_OFFERING && !stream->offer.resumes))
			continue;
		end(stream, stream->state >= OUT_CLOSING ? OUT_FINISHED : OUT_UNREACHABLE,
		    (struct stream_verdict){ .error = EHOSTUNREACH });
	}
}

void out_streams_move(struct link *from, struct link *to)
{
	for (uint32_t i = 0; i < from->out.never_used; i++) {
		struct out_stream *stream = from->out.slots.items[i].stream;

		if (!stream)
			continue;
		detach(stream);
		/* Going back cannot fail: its slot is the first free one. */
		if (!attach(stream, to))
			attach(stream, from);
	}
}

void out_streams_reap(struct link *link)
{
	struct out_stream *stream;

	while ((stream = TAILQ_FIRST(&link->out.finished))) {
		void *flow = stream->flow;

		destroy(stream);
		link->mesh->host->out_closed(flow);
	}
}

uint64_t out_streams_backlog(const struct out_streams *out)
{
	uint64_t bytes = 0;

	for (uint32_t i = 0; i < out->never_used; i++) {
		const struct out_stream *stream = out->slots.items[i].stream;

		if (stream && stream->state <= OUT_OPEN)
			bytes += stream->end - stream->confirmed;
	}
	return bytes;
}

static struct frame offer_frame(const struct out_stream *stream)
{
	const struct stream_offer *offer = &stream->offer;

	return (struct frame){
		.type = FRAME_OFFER,
		.offer = { stream->id, offer->flow_id, offer->from_incarnation,
			   offer->to_incarnation, offer->from_port, offer->to_port, offer->position,
			   offer->resumes, IP_LEN },
		.tail = offer->to.bytes,
	};
}

static struct frame need_frame(const struct out_stream *stream)
{
	struct stream_need need = host_of(stream)->out_need(stream->flow, stream->credit);

	return (struct frame){
		.type = FRAME_NEED,
		.need = { stream->id, stream->credit, need.start, need.end, need.backlog_end },
	};
}

void out_streams_write_news(struct link *link, struct draft *draft)
{
	struct out_stream *stream;

	while ((stream = TAILQ_FIRST(&link->out.news))) {
		enum frame_type type = news_of(stream);

		if (type == FRAME_PADDING) {
			refile(stream);
			continue;
		}
		struct frame frame = { .type = FRAME_CLOSE,
				       .close = { stream->id, stream->ending } };

		if (type != FRAME_CLOSE)
			frame = type == FRAME_OFFER ? offer_frame(stream) : need_frame(stream);
		if (!draft_add(draft, &frame))
			return;
		stream->may_be_known = true;
		stream->offer_due &= type != FRAME_OFFER;
		stream->close_due &= type != FRAME_CLOSE;
		stream->need_told |= type == FRAME_NEED;
		refile(stream);
	}
}

bool out_streams_peek(struct link *link, enum channel channel, struct piece *piece)
{
	struct out_stream *stream;

	while ((stream = TAILQ_FIRST(&link->out.ready[channel]))) {
		struct range range = { stream->next, stream->next + unsent_bytes(stream) };

		if (stream->lost.count)
			range = stream->lost.items[0];
		*piece = (struct piece){
			.stream = stream,
			.id = stream->id,
			.position = range.start,
			.span = host_of(stream)->out_bytes(stream->flow, range.start),
			.resent = stream->lost.count,
		};
		piece->span.len = MIN(piece->span.len, range.end - range.start);
		if (stream->state != OUT_OPEN)
			continue;
		if (piece->span.len)
			return true;
		set_state(stream, OUT_ENDED);
	}
	return false;
}

void out_streams_take(struct link *link, const struct piece *piece, size_t len, uint32_t chunks,
		      uint64_t turn_bytes)
{
	struct link_counters *counters = &link->mesh->counters;
	struct out_stream *stream = piece->stream;

	counters->link_chunks_sent += chunks;
	if (piece->resent) {
		ranges_drop_before(&stream->lost, piece->position + len);
		counters->link_chunks_resent += chunks;
		link->chunks_resent += chunks;
	} else {
		stream->next += len;
		counters->link_bytes_sent += len;
		link->bytes_sent += len;
	}
	if (stream->queue == &link->out.ready[CHANNEL_DATA] &&
	    (link->out.turn_bytes += len) >= turn_bytes) {
		link->out.turn_bytes = 0;
		join_lists(stream, NULL, stream->has_news);
	}
	refile(stream);
}

static void on_credit(struct out_stream *stream, uint64_t arrived, uint64_t credit)
{
	bool confirms = before(stream->confirmed, arrived);

	if (before(stream->end, arrived)) {
		end(stream, OUT_ENDED, (struct stream_verdict){ .error = EPROTO });
		return;
	}
	if (before(stream->credit, credit)) {
		stream->credit = credit;
		stream->need_told = false;
	}
	if (confirms) {
		stream->confirmed = arrived;
		stream->next = later(stream->next, arrived);
		ranges_drop_before(&stream->lost, arrived);
	}
	refile(stream);
	if (confirms)
		host_of(stream)->out_confirmed(stream->flow, arrived);
}

static void on_accept(struct out_stream *stream, const struct frame *frame)
{
	if (stream->state == OUT_OFFERING) {
		struct stream_accept accept = { .incarnation = frame->accept.incarnation,
						.message_max = (uint32_t)frame->accept.message_max,
						.position = frame->accept.position };

		stream->offer.resumes = true;
		set_state(stream, OUT_OPEN);
		host_of(stream)->out_accepted(stream->flow, &accept);
	}
	if (stream->state == OUT_OPEN)
		on_credit(stream, frame->accept.position, frame->accept.credit);
}

void out_streams_on_frame(struct link *link, const struct frame *frame)
{
	struct out_stream *stream = slots_find(&link->out.slots, frame->stream);

	if (!stream)
		return;
	stream->offer_arrived = true;
	stream->offer_due = false;
	refile(stream);
	if (stream->state > OUT_OPEN)
		return;
	if (frame->type == FRAME_ACCEPT)
		on_accept(stream, frame);
	else if (frame->type == FRAME_FORGOT)
		offer_anew(stream);
	else if (frame->type == FRAME_END)
		end(stream, OUT_ENDED,
		    (struct stream_verdict){ cause_to_errno(frame->end.cause), frame->end.position,
					     frame->end.consumed });
	else if (stream->state == OUT_OPEN)
		on_credit(stream, frame->credit.arrived, frame->credit.credit);
}

void out_streams_on_acked(struct link *link, const struct record *record)
{
	struct out_stream *stream = slots_find(&link->out.slots, record->stream);

	if (!stream)
		return;
	stream->offer_arrived = true;
	stream->offer_due = false;
	if (record->kind == FRAME_CLOSE)
		stream->state = OUT_FINISHED;
	refile(stream);
}

static void mark_lost(struct out_stream *stream, const struct record *record, uint64_t packets)
{
	for (; packets; packets &= packets - 1) {
		uint64_t start = record->position + __builtin_ctzll(packets) * record->data_len;
		struct range range = { later(start, stream->confirmed),
				       earlier(start + record->data_len, stream->next) };

		if (!before(range.start, range.end) || ranges_add(&stream->lost, range))
			continue;
		/* With no memory to say what is missing, send everything again. */
		ranges_clear(&stream->lost);
		stream->next = stream->confirmed;
	}
}

void out_streams_on_lost(struct link *link, const struct record *record, uint64_t packets)
{
	struct out_stream *stream = slots_find(&link->out.slots, record->stream);

	if (!stream)
		return;
	if (record->kind == FRAME_DATA && stream->state == OUT_OPEN)
		mark_lost(stream, record, packets);
	stream->offer_due |= record->kind == FRAME_OFFER && !stream->offer_arrived;
	stream->close_due |= record->kind == FRAME_CLOSE;
	stream->need_told &= record->kind != FRAME_NEED;
	refile(stream);
}

void out_stream_extend(struct out_stream *stream, uint64_t end)
{
	stream->end = end;
	refile(stream);
}

void out_stream_renew(struct out_stream *stream)
{
	offer_anew(stream);
}

void out_stream_close(struct out_stream *stream, enum stream_ending ending)
{
	bool must_tell = stream->may_be_known && stream->state != OUT_UNREACHABLE;

	stream->ending = ending;
	set_state(stream, must_tell ? OUT_CLOSING : OUT_FINISHED);
}

enum stream_wait out_stream_wait(const struct out_stream *stream)
{
	if (stream->state == OUT_OFFERING)
		return stream->offer_arrived ? WAITS_FOR_PORT : WAITS_FOR_NODE;
	if (stream->state != OUT_OPEN || stream->confirmed == stream->end)
		return WAITS_FOR_NOTHING;
	return before(stream->confirmed, stream->credit) ? WAITS_FOR_NETWORK : WAITS_FOR_CREDIT;
}

uint64_t out_stream_window(const struct out_stream *stream)
{
	return link_pipe_bytes(stream->link);
}

uint64_t out_stream_credit(const struct out_stream *stream)
{
	return stream->credit;
}
