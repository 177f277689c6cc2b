#include "provider/transfer/send.h"

#include "provider/transfer/outbox.h"
#include "provider/transfer/report.h"

/* Each peer gets an equal share of what a receiver may have to keep, within these bounds. */
enum { CREDIT_TOTAL = 64 << 20, CREDIT_MIN = 64 << 10, CREDIT_MAX = 4 << 20 };
enum { CREDIT_REQUESTS_PER_WINDOW = 4 };

#define ANSWERED_FLAGS (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)

static inline uint8_t record_flags(uint64_t flags)
{
	return (flags & FI_TAGGED ? RECORD_TAGGED : 0) |
	       (flags & FI_REMOTE_CQ_DATA ? RECORD_HAS_DATA : 0);
}

/* Returns how much of the message goes with its header. */
static size_t spend_credit(const struct transport *transport, struct peer *peer,
			   struct header *header)
{
	size_t window = MAX(MIN(CREDIT_TOTAL / transport->peers.av->count, CREDIT_MAX), CREDIT_MIN);
	size_t eager = MIN(header->len, window - MIN(peer->credit_used, window));

	if (header->len <= INJECT_MAX)
		return header->len;
	/* Of a longer one, just enough to fill the time that the PULL takes. */
	if (header->len > EAGER_MAX || eager < header->len)
		eager = MIN(eager, PIECE_MAX);
	peer->credit_used += eager;
	peer->credit_unasked += eager;
	if (peer->credit_unasked >= window / CREDIT_REQUESTS_PER_WINDOW) {
		header->flags |= RECORD_WANTS_CREDIT;
		peer->credit_unasked = 0;
	}
	return eager;
}

SLOW_PATH static int send_as_op(struct transport *transport, struct peer *peer,
				const struct request *request)
{
	uint64_t flags = request->flags;
	struct op *op = op_new(&transport->ops, peer, flags | FI_SEND, request->context);

	if (!op)
		return -FI_ENOMEM;
	buffers_copy(&op->buffers, &request->buffers);
	op->header = (struct header){ RECORD_MESSAGE,	       record_flags(flags),
				      .tag = request->tag,     .data = request->data,
				      .len = op->buffers.size, .id = op->id };
	if (flags & ANSWERED_FLAGS)
		op->header.flags |=
			flags & FI_MATCH_COMPLETE ? RECORD_ACK_MATCH : RECORD_ACK_DELIVERY;
	op->end = spend_credit(transport, peer, &op->header);
	if ((flags & ANSWERED_FLAGS) || op->end < op->buffers.size)
		op->after_sending = OP_AWAITS_REPLY;
	if (flags & FI_INJECT)
		return outbox_inject(transport, op, &op->buffers);
	outbox_queue(transport, op);
	return 0;
}

int send_post(struct transport *transport, const struct request *request)
{
	uint64_t flags = request->flags;
	struct peer *peer;
	int r = peers_at(&transport->peers, request->addr, &peer);

	if (unlikely(r < 0))
		return r;
	if (request->buffers.size > INJECT_MAX)
		return flags & FI_INJECT ? -FI_EMSGSIZE : send_as_op(transport, peer, request);
	if (unlikely((flags & ANSWERED_FLAGS) || request->data > UINT32_MAX))
		return send_as_op(transport, peer, request);

	r = outbox_try_short(
		transport, peer,
		short_header_of(record_flags(flags), (uint32_t)request->data, request->tag),
		&request->buffers);
	if (unlikely(r < 0))
		return flags & FI_INJECT ? r : send_as_op(transport, peer, request);
	if ((flags & FI_COMPLETION) || transport->reporting.counters[COUNTED_SEND])
		report_transmit(transport, flags | FI_SEND, request->context, 0);
	return 0;
}

static struct op *take_answer(struct transport *transport, struct peer *peer,
			      const struct header *answer)
{
	peer->credit_used -= MIN(answer->credit, peer->credit_used);
	return op_find(&transport->ops, peer, answer->answers);
}

int send_take_pull(struct transport *transport, struct peer *peer, const struct header *pull)
{
	struct op *op = take_answer(transport, peer, pull);

	if (!op)
		return 0;
	if (op->state != OP_AWAITS_REPLY || op->header.kind != RECORD_MESSAGE ||
	    pull->len <= op->end || pull->len > op->buffers.size)
		return -EPROTO;

	bool wants_ack = op->flags & ANSWERED_FLAGS;
	op->header = (struct header){ RECORD_DATA, wants_ack ? RECORD_ACK_DELIVERY : 0,
				      .id = op->id, .answers = pull->id };
	op->after_sending = wants_ack ? OP_AWAITS_REPLY : OP_FREE;
	op->done = op->end;
	op->end = pull->len;
	outbox_queue(transport, op);
	return 0;
}

int send_take_ack(struct transport *transport, struct peer *peer, const struct header *ack)
{
	struct op *op = take_answer(transport, peer, ack);

	if (!op)
		return 0;
	if (ack->error > INT16_MAX ||
	    (op->state != OP_AWAITS_REPLY && (op->state != OP_AWAITS_DATA || !ack->error)))
		return -EPROTO;
	op_finish(transport, op, -(int)ack->error);
	return 0;
}
