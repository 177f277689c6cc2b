#include "daemon/link/streams/out_stream.h"

#include <errno.h>

enum {
	/* A stream is light while no more than this is unconfirmed, sent or not. */
	LIGHT_BYTES_MAX = 16 * 1024,
	/* What fits a priority packet beside an ACK and a credit. */
	PRIORITY_BYTES_MAX = 640,
};

static uint64_t ready_bytes(const struct out_stream *stream)
{
	const struct ranges *lost = &stream->lost;

	if (stream->state != OUT_STREAM_OPEN)
		return 0;
	return unsent_bytes(stream) +
	       (lost->count ? lost->items[lost->count - 1].end - lost->items->start : 0);
}

static void set_shares_window(struct out_stream *stream, bool shares)
{
	stream->out->sharing_count += shares - stream->shares_window;
	stream->shares_window = shares;
}

static void schedule(struct out_stream *stream, uint64_t ready)
{
	bool is_light = stream->end - stream->confirmed <= LIGHT_BYTES_MAX;
	enum demand demands[CHANNEL_COUNT] = { DEMAND_NONE, DEMAND_NONE };

	set_shares_window(stream, !is_light && stream->state == OUT_STREAM_OPEN &&
					  before(stream->confirmed, stream->credit));
	if (ready)
		demands[is_light && ready <= PRIORITY_BYTES_MAX ? CHANNEL_PRIORITY : CHANNEL_DATA] =
			is_light ? DEMAND_LIGHT : DEMAND_HEAVY;
	for (int channel = 0; channel < CHANNEL_COUNT; channel++)
		scheduler_set_demand(&stream->places[channel], demands[channel]);
}

/* The receiver is asked a round trip before the credit runs out. */
static bool needs_credit(const struct out_stream *stream)
{
	return before(stream->credit, stream->end) &&
	       unsent_bytes(stream) <= stream->out->owner->window_bytes(stream->out->owner);
}

enum frame_type out_stream_control(const struct out_stream *stream)
{
	bool is_closing = stream->state == OUT_STREAM_CLOSING;

	if (stream->offer_due && (is_closing || stream->state == OUT_STREAM_OFFERING))
		return FRAME_OFFER;
	if (is_closing && stream->close_due && stream->offer_arrived)
		return FRAME_CLOSE;
	if (stream->state == OUT_STREAM_OPEN && !stream->need_told && needs_credit(stream))
		return FRAME_NEED;
	return FRAME_PADDING;
}

static void move_to_list(struct out_stream *stream, struct out_list *list)
{
	if (list == stream->list)
		return;
	if (stream->list)
		TAILQ_REMOVE(stream->list, stream, list_entry);
	if (list)
		TAILQ_INSERT_TAIL(list, stream, list_entry);
	stream->list = list;
}

void out_stream_refile(struct out_stream *stream)
{
	struct out_streams *out = stream->out;
	uint64_t ready = ready_bytes(stream);

	schedule(stream, ready);
	if (stream->state == OUT_STREAM_FINISHED)
		move_to_list(stream, &out->finished);
	else
		move_to_list(stream,
			     out_stream_control(stream) != FRAME_PADDING ? &out->control : NULL);
	if (ready || stream->list)
		out->owner->wake(out->owner);
}

void out_stream_set_state(struct out_stream *stream, enum out_stream_state state)
{
	stream->state = state;
	ranges_clear(&stream->lost);
	out_stream_refile(stream);
}

void out_stream_set_queued(struct out_stream *stream, bool queued)
{
	if (stream->state != OUT_STREAM_OFFERING || queued == stream->queued)
		return;
	stream->queued = queued;
	if (host_of(stream)->out_queued)
		host_of(stream)->out_queued(stream->flow, queued);
}

void out_stream_offer_anew(struct out_stream *stream)
{
	struct out_streams *out = stream->out;
	uint32_t index = slot_index(stream->id);

	stream->id = out->slots.items[index].id = ++out->serial << SLOT_BITS | index;
	stream->offer.position = stream->next = stream->credit = stream->confirmed;
	stream->offer_due = stream->close_due = true;
	stream->offer_arrived = stream->need_told = false;
	out_stream_set_queued(stream, false);
	out_stream_set_state(stream, stream->state == OUT_STREAM_OPEN ? OUT_STREAM_OFFERING
								      : stream->state);
}

static void leave_schedulers(struct scheduler_entry places[CHANNEL_COUNT])
{
	for (int channel = 0; channel < CHANNEL_COUNT; channel++)
		scheduler_leave(&places[channel]);
}

static void detach(struct out_stream *stream)
{
	struct out_streams *out = stream->out;

	set_shares_window(stream, false);
	leave_schedulers(stream->places);
	move_to_list(stream, NULL);
	out->slots.items[slot_index(stream->id)] = (struct slot){ .id = out->first_free };
	out->first_free = slot_index(stream->id);
	out->count--;
}

/* Takes @stream from the link that it is on, if any. False, with nothing changed: no room. */
static bool attach(struct out_stream *stream, struct out_streams *out)
{
	bool reuses = out->count < out->never_used;
	uint32_t index = reuses ? out->first_free : out->never_used;
	struct slot *slot = index < SLOTS_MAX ? slots_reach(&out->slots, index) : NULL;
	struct scheduler_entry places[CHANNEL_COUNT] = { 0 };
	bool fits = slot;

	for (int channel = 0; channel < CHANNEL_COUNT && fits; channel++)
		fits = scheduler_join(&out->schedulers[channel], &places[channel],
				      stream->offer.sender.uid);
	if (!fits) {
		leave_schedulers(places);
		return false;
	}
	if (stream->out)
		detach(stream);
	if (reuses)
		out->first_free = (uint32_t)slot->id;
	else
		out->never_used++;
	out->count++;
	slot->stream = stream;
	stream->out = out;
	stream->id = index;
	memcpy(stream->places, places, sizeof(places));
	out_stream_offer_anew(stream);
	return true;
}

static void destroy(struct out_stream *stream)
{
	detach(stream);
	ranges_clear(&stream->lost);
	free(stream);
}

void out_streams_init(struct out_streams *out, struct streams_owner *owner)
{
	*out = (struct out_streams){ .owner = owner };
	TAILQ_INIT(&out->control);
	TAILQ_INIT(&out->finished);
	for (int channel = 0; channel < CHANNEL_COUNT; channel++)
		scheduler_init(&out->schedulers[channel]);
}

void out_streams_free(struct out_streams *out)
{
	for (uint32_t i = 0; i < out->never_used; i++)
		if (out->slots.items[i].stream)
			destroy(out->slots.items[i].stream);
	free(out->slots.items);
}

struct out_stream *out_streams_add(struct out_streams *out, const struct stream_offer *offer,
				   void *flow)
{
	struct out_stream *stream = malloc(sizeof(*stream));

	if (!stream)
		return NULL;
	*stream = (struct out_stream){ .confirmed = offer->position,
				       .end = offer->position,
				       .flow = flow,
				       .may_be_known = offer->resumes,
				       .offer = *offer };
	if (attach(stream, out))
		return stream;
	free(stream);
	return NULL;
}

void out_streams_rewind(struct out_streams *out)
{
	for (uint32_t i = 0; i < out->never_used; i++)
		if (out->slots.items[i].stream)
			out_stream_offer_anew(out->slots.items[i].stream);
}

void out_stream_end(struct out_stream *stream, enum out_stream_state state,
		    struct stream_verdict verdict)
{
	bool was_live = stream->state == OUT_STREAM_OFFERING || stream->state == OUT_STREAM_OPEN;

	out_stream_set_state(stream, state);
	if (was_live)
		host_of(stream)->out_ended(stream->flow, &verdict);
}

bool out_streams_fail(struct out_streams *out, bool for_good, uint32_t first, uint32_t end)
{
	for (uint32_t i = first; i < MIN(end, out->never_used); i++) {
		struct out_stream *stream = out->slots.items[i].stream;

		if (!stream)
			continue;
		out_stream_offer_anew(stream);
		if (stream->state == OUT_STREAM_OFFERING && !stream->offer.resumes && !for_good)
			continue;
		out_stream_end(stream,
			       stream->state >= OUT_STREAM_CLOSING ? OUT_STREAM_FINISHED
								   : OUT_STREAM_UNREACHABLE,
			       (struct stream_verdict){ .error = EHOSTUNREACH });
	}
	return end < out->never_used;
}

void out_streams_move(struct out_streams *from, struct out_streams *to)
{
	for (uint32_t i = 0; i < from->never_used; i++)
		if (from->slots.items[i].stream)
			attach(from->slots.items[i].stream, to);
}

void out_streams_reap(struct out_streams *out)
{
	struct out_stream *stream;

	while ((stream = TAILQ_FIRST(&out->finished))) {
		const struct stream_host *host = host_of(stream);
		void *flow = stream->flow;

		destroy(stream);
		host->out_closed(flow);
	}
}

struct out_totals out_streams_totals(const struct out_streams *out)
{
	struct out_totals totals = { .bytes_sent = out->bytes_sent };

	for (uint32_t i = 0; i < out->never_used; i++) {
		const struct out_stream *stream = out->slots.items[i].stream;

		if (stream && stream->state <= OUT_STREAM_OPEN)
			totals.bytes_queued += stream->end - stream->confirmed;
	}
	return totals;
}

void out_stream_extend(struct out_stream *stream, uint64_t end)
{
	stream->end = end;
	out_stream_refile(stream);
}

void out_stream_renew(struct out_stream *stream)
{
	out_stream_offer_anew(stream);
}

void out_stream_close(struct out_stream *stream, enum stream_ending ending)
{
	bool must_tell = stream->may_be_known && stream->state != OUT_STREAM_UNREACHABLE;

	stream->ending = ending;
	out_stream_set_state(stream, must_tell ? OUT_STREAM_CLOSING : OUT_STREAM_FINISHED);
}

enum stream_wait out_stream_wait(const struct out_stream *stream)
{
	if (stream->state == OUT_STREAM_OFFERING && stream->queued)
		return WAITS_FOR_CREDIT;
	if (stream->state == OUT_STREAM_OFFERING)
		return stream->offer_arrived ? WAITS_FOR_PORT : WAITS_FOR_NODE;
	if (stream->state != OUT_STREAM_OPEN || stream->confirmed == stream->end)
		return WAITS_FOR_NOTHING;
	return before(stream->confirmed, stream->credit) ? WAITS_FOR_NETWORK : WAITS_FOR_CREDIT;
}

uint64_t out_stream_window(const struct out_stream *stream)
{
	const struct out_streams *out = stream->out;

	return out->owner->pipe_bytes(out->owner) / MAX(out->sharing_count, 1);
}
