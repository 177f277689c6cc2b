/* What a link's outgoing streams put into packets, and how they take the answers. */
#include "daemon/link/streams/out_stream.h"

#include <errno.h>

static struct frame offer_frame(const struct out_stream *stream, uint8_t tail[OFFER_TAIL_MAX])
{
	const struct stream_offer *offer = &stream->offer;
	size_t len = IP_LEN;

	memcpy(tail, offer->to.bytes, IP_LEN);
	for (int i = 0; offer->topic && i < OFFER_TERMS; i++, len += TERM_LEN)
		wire_store(tail + len, offer->terms[i], TERM_LEN);
	for (uint32_t i = 0; i < offer->sender.group_count; i++, len += GROUP_LEN)
		wire_store(tail + len, offer->sender.groups[i], GROUP_LEN);
	return (struct frame){
		.type = FRAME_OFFER,
		.offer = { stream->id, offer->flow_id, offer->from_incarnation,
			   offer->to_incarnation, offer->from_port, offer->to_port, offer->position,
			   offer->resumes, offer->watches, offer->topic, offer->sender.uid,
			   offer->to_user, len },
		.tail = tail,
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

void out_streams_write_control(struct out_streams *out, struct packet_builder *builder)
{
	struct out_stream *stream;

	while ((stream = TAILQ_FIRST(&out->control))) {
		enum frame_type type = out_stream_control(stream);

		if (type == FRAME_PADDING) {
			out_stream_refile(stream);
			continue;
		}
		struct frame frame = { .type = FRAME_CLOSE,
				       .close = { stream->id, stream->ending } };
		uint8_t tail[OFFER_TAIL_MAX];

		if (type != FRAME_CLOSE)
			frame = type == FRAME_OFFER ? offer_frame(stream, tail)
						    : need_frame(stream);
		if (!packet_builder_add(builder, &frame))
			return;
		stream->may_be_known = true;
		stream->offer_due &= type != FRAME_OFFER;
		stream->close_due &= type != FRAME_CLOSE;
		stream->need_told |= type == FRAME_NEED;
		out_stream_refile(stream);
	}
}

bool out_streams_peek(struct out_streams *out, enum channel channel, struct piece *piece)
{
	struct scheduler_entry *place;

	while ((place = scheduler_next(&out->schedulers[channel]))) {
		struct out_stream *stream =
			CONTAINER_OF(place - channel, struct out_stream, places);
		struct range range = { stream->next, stream->next + unsent_bytes(stream) };

		if (stream->lost.count)
			range = stream->lost.items[0];
		*piece = (struct piece){
			.stream = stream,
			.channel = channel,
			.id = stream->id,
			.position = range.start,
			.span = host_of(stream)->out_bytes(stream->flow, range.start),
			.resent = stream->lost.count,
		};
		piece->span.len = MIN(piece->span.len, range.end - range.start);
		if (stream->state != OUT_STREAM_OPEN)
			continue;
		if (piece->span.len)
			return true;
		out_stream_set_state(stream, OUT_STREAM_ENDED);
	}
	return false;
}

void out_streams_take(const struct piece *piece, size_t len, uint32_t chunks, uint64_t quantum)
{
	struct out_stream *stream = piece->stream;
	struct stream_counters *counters = stream->out->owner->counters;
	struct scheduler_entry *place = &stream->places[piece->channel];

	counters->link_chunks_sent += chunks;
	if (piece->resent) {
		ranges_drop_before(&stream->lost, piece->position + len);
		counters->link_chunks_resent += chunks;
	} else {
		stream->next += len;
		counters->link_bytes_sent += len;
		stream->out->bytes_sent += len;
	}
	scheduler_charge(place, len, quantum);
	out_stream_refile(stream);
}

static void on_credit(struct out_stream *stream, uint64_t arrived, uint64_t credit)
{
	bool confirms = before(stream->confirmed, arrived);

	if (before(stream->end, arrived)) {
		out_stream_end(stream, OUT_STREAM_ENDED,
			       (struct stream_verdict){ .error = EPROTO });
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
	out_stream_refile(stream);
	if (confirms)
		host_of(stream)->out_confirmed(stream->flow, arrived);
}

static void on_accept(struct out_stream *stream, const struct frame *frame)
{
	if (stream->state == OUT_STREAM_OFFERING) {
		struct stream_accept accept = { .incarnation = frame->accept.incarnation,
						.uid = (uint32_t)frame->accept.user,
						.message_max = (uint32_t)frame->accept.message_max,
						.position = frame->accept.position };

		/* After a restart the host may not yet have said how far the flow reaches. */
		stream->end = later(stream->end, accept.position);
		stream->offer.resumes = true;
		stream->offer.to_incarnation = accept.incarnation;
		stream->queued = false;
		out_stream_set_state(stream, OUT_STREAM_OPEN);
		host_of(stream)->out_accepted(stream->flow, &accept);
	}
	if (stream->state == OUT_STREAM_OPEN)
		on_credit(stream, frame->accept.position, frame->accept.credit);
}

void out_streams_on_frame(struct out_streams *out, const struct frame *frame)
{
	struct out_stream *stream = slots_find(&out->slots, frame->stream);

	if (!stream)
		return;
	stream->offer_arrived = true;
	stream->offer_due = false;
	out_stream_refile(stream);
	if (stream->state > OUT_STREAM_OPEN)
		return;
	if (frame->type == FRAME_ACCEPT)
		on_accept(stream, frame);
	else if (frame->type == FRAME_FORGOT)
		out_stream_offer_anew(stream);
	else if (frame->type == FRAME_END)
		out_stream_end(stream, OUT_STREAM_ENDED,
			       (struct stream_verdict){ cause_to_errno(frame->end.cause),
							frame->end.position, frame->end.consumed });
	else if (stream->state == OUT_STREAM_OPEN)
		on_credit(stream, frame->credit.arrived, frame->credit.credit);
	else
		out_stream_set_queued(stream, true);
}

void out_streams_on_acked(struct out_streams *out, const struct sent_record *record)
{
	struct out_stream *stream = slots_find(&out->slots, record->stream);

	if (!stream)
		return;
	stream->offer_arrived = true;
	stream->offer_due = false;
	if (record->kind == FRAME_CLOSE)
		stream->state = OUT_STREAM_FINISHED;
	out_stream_refile(stream);
}

static void mark_lost(struct out_stream *stream, const struct sent_record *record, uint64_t packets)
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

void out_streams_on_lost(struct out_streams *out, const struct sent_record *record,
			 uint64_t packets)
{
	struct out_stream *stream = slots_find(&out->slots, record->stream);

	if (!stream)
		return;
	if (record->kind == FRAME_DATA && stream->state == OUT_STREAM_OPEN)
		mark_lost(stream, record, packets);
	stream->offer_due |= record->kind == FRAME_OFFER && !stream->offer_arrived;
	stream->close_due |= record->kind == FRAME_CLOSE;
	stream->need_told &= record->kind != FRAME_NEED;
	out_stream_refile(stream);
}
