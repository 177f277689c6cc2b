#include "daemon/flows/relay.h"

#include "daemon/base/util.h"
#include "shm/copy.h"

#include <errno.h>

#define BYTES_PER_TURN KIB(128)

const struct stream_ops mesh_ops = {
	.extend = out_stream_extend,
	.renew = out_stream_renew,
	.close = out_stream_close,
	.wait = out_stream_wait,
	.window = out_stream_window,
	.hold = in_stream_hold,
	.queue = in_stream_queue,
	.accept = in_stream_accept,
	.grant = in_stream_grant,
	.end = in_stream_end,
	.drop = in_stream_drop,
};

/* What a stream has yet to tell one end or the other. */
enum relay_duty {
	DUTY_OFFER = 1,
	DUTY_QUEUED = 2,
	DUTY_ACCEPT = 4,
	DUTY_VERDICT = 8,
	DUTY_CLOSE = 16
};

/* Stands for both the out_stream and the in_stream. */
struct relay_stream {
	struct relay *relay;
	void *out_flow, *in_flow;
	struct stream_offer offer;
	struct stream_accept accept;
	struct stream_verdict verdict;
	enum stream_ending ending;
	unsigned duties;
	bool queued, open;
	uint64_t position, end, credit;
	TAILQ_ENTRY(relay_stream) in_busy;
	LIST_ENTRY(relay_stream) in_all;
};

static struct relay_stream *touch(void *either_end, unsigned duties)
{
	struct relay_stream *stream = either_end;

	stream->duties |= duties;
	ENLIST(&stream->relay->busy, stream, in_busy);
	return stream;
}

static void relay_extend(struct out_stream *stream, uint64_t end)
{
	touch(stream, 0)->end = end;
}

static void relay_renew(struct out_stream *out)
{
	struct relay_stream *stream = touch(out, DUTY_OFFER);

	stream->offer.position = stream->position;
	stream->offer.resumes = true;
	stream->open = false;
}

static void relay_close(struct out_stream *stream, enum stream_ending ending)
{
	touch(stream, DUTY_CLOSE)->ending = ending;
}

static enum stream_wait relay_wait(const struct out_stream *out)
{
	const struct relay_stream *stream = (const void *)out;

	if (!stream->open)
		return stream->queued ? WAITS_FOR_CREDIT : WAITS_FOR_PORT;
	return stream->position < stream->end && !LISTED(stream, in_busy) ? WAITS_FOR_CREDIT
									  : WAITS_FOR_NOTHING;
}

/* Nothing is ever in flight. */
static uint64_t relay_window(const struct out_stream *stream)
{
	return 0;
}

static void relay_hold(struct in_stream *stream, void *flow)
{
	((struct relay_stream *)stream)->in_flow = flow;
}

static void relay_queue(struct in_stream *stream)
{
	touch(stream, DUTY_QUEUED)->queued = true;
}

static void relay_accept(struct in_stream *in, const struct stream_accept *accept, void *flow)
{
	struct relay_stream *stream = touch(in, DUTY_ACCEPT);

	stream->in_flow = flow;
	stream->accept = *accept;
	stream->position = stream->credit = accept->position;
	stream->queued = false;
	stream->open = true;
}

static void relay_grant(struct in_stream *in, uint64_t position)
{
	struct relay_stream *stream = (void *)in;

	if (position > stream->credit)
		touch(stream, 0)->credit = position;
}

static void relay_end(struct in_stream *in, const struct stream_verdict *verdict, void *flow)
{
	struct relay_stream *stream = touch(in, DUTY_VERDICT);

	stream->in_flow = flow;
	stream->verdict = *verdict;
	stream->open = false;
}

/* With no packets to get lost, the sender need not be left to find out by silence. */
static void relay_drop(struct in_stream *in)
{
	struct relay_stream *stream = (void *)in;

	stream->in_flow = NULL;
	if (stream->queued)
		touch(stream, DUTY_OFFER | DUTY_QUEUED)->queued = false;
	if (stream->open)
		relay_end(in, &(struct stream_verdict){ .error = ECONNRESET }, NULL);
}

const struct stream_ops relay_ops = {
	.extend = relay_extend,
	.renew = relay_renew,
	.close = relay_close,
	.wait = relay_wait,
	.window = relay_window,
	.hold = relay_hold,
	.queue = relay_queue,
	.accept = relay_accept,
	.grant = relay_grant,
	.end = relay_end,
	.drop = relay_drop,
};

void relay_init(struct relay *relay, struct stream_host *host, uint64_t node_id,
		struct flow_counters *counters)
{
	*relay = (struct relay){ .host = host, .node_id = node_id, .counters = counters };
	TAILQ_INIT(&relay->busy);
}

static void stream_free(struct relay_stream *stream)
{
	DELIST(&stream->relay->busy, stream, in_busy);
	LIST_REMOVE(stream, in_all);
	free(stream);
}

void relay_destroy(struct relay *relay)
{
	while (!LIST_EMPTY(&relay->all))
		stream_free(LIST_FIRST(&relay->all));
}

struct out_stream *relay_open(struct relay *relay, const struct stream_offer *offer, void *flow)
{
	struct relay_stream *stream = malloc(sizeof(*stream));

	if (!stream)
		return NULL;
	*stream = (struct relay_stream){ .relay = relay, .out_flow = flow, .offer = *offer };
	LIST_INSERT_HEAD(&relay->all, stream, in_all);
	return (struct out_stream *)touch(stream, DUTY_OFFER);
}

static bool may_copy(const struct relay_stream *stream)
{
	return stream->open && !stream->duties && stream->position < stream->end;
}

/* Asks for room for the rest of the sender's fragment first, so that each record lands whole. */
static void copy_some(struct relay_stream *stream)
{
	const struct stream_host *host = stream->relay->host;
	struct stream_need need = host->out_need(stream->out_flow, stream->position);

	need.end = MIN(need.end, stream->end);
	if (need.end > stream->credit)
		host->in_needed(stream->in_flow, &need);
	if (!may_copy(stream))
		return;

	struct span from = host->out_bytes(stream->out_flow, stream->position);
	if (!from.len || stream->credit <= stream->position)
		return;

	struct span to = host->in_room(stream->in_flow, stream->position);
	uint64_t len =
		MIN(MIN(from.len, to.len), MIN(stream->end, stream->credit) - stream->position);

	len = MIN(len, BYTES_PER_TURN);
	copy_message(to.bytes, from.bytes, len);
	stream->position += len;
	stream->relay->counters->relayed_bytes += len;
	host->in_arrived(stream->in_flow, stream->position);
	if (stream->open)
		host->out_confirmed(stream->out_flow, stream->position);
	if (len && may_copy(stream))
		touch(stream, 0);
}

static bool take_duty(struct relay_stream *stream, enum relay_duty duty)
{
	bool due = (stream->duties & duty) && !(stream->duties & DUTY_CLOSE);

	stream->duties &= ~(unsigned)duty;
	return due;
}

static void serve(struct relay_stream *stream)
{
	struct stream_host *host = stream->relay->host;

	if (take_duty(stream, DUTY_OFFER))
		host->in_offered(host, (struct in_stream *)stream, &(struct ip){ 0 },
				 stream->relay->node_id, &stream->offer);
	if (take_duty(stream, DUTY_QUEUED) && host->out_queued)
		host->out_queued(stream->out_flow, stream->queued);
	if (take_duty(stream, DUTY_ACCEPT))
		host->out_accepted(stream->out_flow, &stream->accept);
	if (take_duty(stream, DUTY_VERDICT))
		host->out_ended(stream->out_flow, &stream->verdict);
	if (may_copy(stream))
		copy_some(stream);
	if (!(stream->duties & DUTY_CLOSE))
		return;

	void *out_flow = stream->out_flow;
	if (stream->in_flow)
		host->in_closed(stream->in_flow, stream->ending);
	stream_free(stream);
	host->out_closed(out_flow);
}

bool relay_turn(struct relay *relay)
{
	TAILQ_HEAD(, relay_stream) due = TAILQ_HEAD_INITIALIZER(due);
	struct relay_stream *stream;

	if (TAILQ_EMPTY(&relay->busy))
		return false;
	/* Only serve() frees a stream, and only its own, so none of these leaves the list early. */
	TAILQ_CONCAT(&due, &relay->busy, in_busy);
	while ((stream = TAILQ_FIRST(&due))) {
		DELIST(&due, stream, in_busy);
		serve(stream);
	}
	return true;
}
