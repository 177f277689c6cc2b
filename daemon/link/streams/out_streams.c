#include "daemon/link/streams/out_stream.h"

#include <errno.h>

enum {
	/* What fits a priority packet beside an ACK and a credit. */
	LIGHT_READY_MAX = 640,
	LIGHT_UNCONFIRMED_MAX = 16 * 1024,
};

static struct out_list *queue_for(const struct out_stream *stream)
{
	struct out_streams *out = &stream->link->out;
	uint64_t ready = unsent_bytes(stream);

	if (stream->state != OUT_STREAM_OPEN)
		return stream->state == OUT_STREAM_FINISHED ? &out->finished : NULL;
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

enum frame_type out_stream_news(const struct out_stream *stream)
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

void out_stream_refile(struct out_stream *stream)
{
	join_lists(stream, queue_for(stream), out_stream_news(stream) != FRAME_PADDING);
	if (stream->queue || stream->has_news)
		link_touch(stream->link);
}

void out_stream_set_state(struct out_stream *stream, enum out_stream_state state)
{
	stream->state = state;
	ranges_clear(&stream->lost);
	out_stream_refile(stream);
}

void out_stream_offer_anew(struct out_stream *stream)
{
	struct out_streams *out = &stream->link->out;
	uint32_t index = slot_index(stream->id);

	stream->id = out->slots.items[index].id = ++out->serial << SLOT_BITS | index;
	stream->offer.position = stream->next = stream->credit = stream->confirmed;
	stream->offer_due = stream->close_due = true;
	stream->offer_arrived = stream->need_told = false;
	out_stream_set_state(stream, stream->state == OUT_STREAM_OPEN ? OUT_STREAM_OFFERING
								      : stream->state);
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
	out_stream_offer_anew(stream);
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
			out_stream_offer_anew(link->out.slots.items[i].stream);
}

void out_stream_end(struct out_stream *stream, enum out_stream_state state,
		    struct stream_verdict verdict)
{
	bool was_live = stream->state == OUT_STREAM_OFFERING || stream->state == OUT_STREAM_OPEN;

	out_stream_set_state(stream, state);
	if (was_live)
		host_of(stream)->out_ended(stream->flow, &verdict);
}

void out_streams_fail(struct link *link)
{
	for (uint32_t i = 0; i < link->out.never_used; i++) {
		struct out_stream *stream = link->out.slots.items[i].stream;

		if (!stream || (stream->state == OUT_STREAM_OFFERING && !stream->offer.resumes))
			continue;
		out_stream_end(stream,
			       stream->state >= OUT_STREAM_CLOSING ? OUT_STREAM_FINISHED
								   : OUT_STREAM_UNREACHABLE,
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
		const struct stream_host *host = host_of(stream);
		void *flow = stream->flow;

		destroy(stream);
		host->out_closed(flow);
	}
}

uint64_t out_streams_backlog(const struct out_streams *out)
{
	uint64_t bytes = 0;

	for (uint32_t i = 0; i < out->never_used; i++) {
		const struct out_stream *stream = out->slots.items[i].stream;

		if (stream && stream->state <= OUT_STREAM_OPEN)
			bytes += stream->end - stream->confirmed;
	}
	return bytes;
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
	if (stream->state == OUT_STREAM_OFFERING)
		return stream->offer_arrived ? WAITS_FOR_PORT : WAITS_FOR_NODE;
	if (stream->state != OUT_STREAM_OPEN || stream->confirmed == stream->end)
		return WAITS_FOR_NOTHING;
	return before(stream->confirmed, stream->credit) ? WAITS_FOR_NETWORK : WAITS_FOR_CREDIT;
}

uint64_t out_stream_window(const struct out_stream *stream)
{
	return link_pipe_bytes(stream->link);
}
