#include "provider/transfer/outbox.h"

#include "provider/transfer/report.h"

#include <stdlib.h>

enum { LINGER_MS = 1000 };

static void set_blocked(struct transport *transport, struct peer *peer, bool is_blocked)
{
	if (is_blocked && !peer->prev_blocked) {
		DL_APPEND2(transport->blocked, peer, prev_blocked, next_blocked);
	} else if (!is_blocked && peer->prev_blocked) {
		DL_DELETE2(transport->blocked, peer, prev_blocked, next_blocked);
		peer->prev_blocked = NULL;
	}
}

SLOW_PATH void outbox_break(struct transport *transport, struct peer *peer, int error)
{
	if (peer->is_gone)
		return;
	peer->error = peer->error ?: error;
	set_blocked(transport, peer, true);
}

static inline int send_parts(struct transport *transport, struct peer *peer,
			     const struct iovec *parts, size_t count)
{
	int r = xport_sendv(transport->source.xport, &peer->addr, parts, count,
			    progress_timeout(transport->progress));

	if (unlikely(r && r != -EAGAIN))
		outbox_break(transport, peer, r);
	return r;
}

static int send_gathered(struct transport *transport, struct peer *peer,
			 const struct header *header, const struct buffers *buffers, size_t offset,
			 size_t len)
{
	struct iovec parts[1 + IOV_LIMIT];

	parts[0] = (struct iovec){ (void *)header, sizeof(*header) };
	return send_parts(transport, peer, parts,
			  1 + buffers_slice(buffers, offset, len, parts + 1));
}

static struct header ack_for(struct peer *peer, uint64_t id, int error)
{
	struct header ack = { RECORD_ACK, .error = -error, .credit = peer->credit_owed,
			      .answers = id };

	peer->credit_owed = 0;
	return ack;
}

static int send_piece(struct transport *transport, struct op *op)
{
	size_t len = op->end - op->done;

	/* The memory that a peer was reading is the program's again. */
	if (unlikely(op->region && region_is_closed(op->region))) {
		op_release_memory(op);
		op->header = ack_for(op->peer, op->header.answers, -FI_EACCES);
		op->end = op->done;
		len = 0;
	}
	if (op->header.kind == RECORD_DATA || op->header.kind == RECORD_WRITE)
		len = MIN(len, PIECE_MAX);
	op->header.offset = op->done;

	int r = send_gathered(transport, op->peer, &op->header, &op->buffers, op->done, len);
	if (!r)
		op->done += len;
	return r;
}

static void move_on(struct transport *transport, struct op *op)
{
	if (op->after_sending == OP_FREE) {
		op_finish(transport, op, 0);
		return;
	}
	op->state = op->after_sending;
	if (op->state == OP_AWAITS_DATA)
		op->end = op->buffers.size;
}

SLOW_PATH static bool flush_queue(struct transport *transport, struct op **queue)
{
	bool has_sent = false;

	for (struct op *op; (op = *queue) && !op->peer->error && !send_piece(transport, op);) {
		has_sent = true;
		if (op->done == op->end) {
			DL_DELETE(*queue, op);
			move_on(transport, op);
		}
	}
	return has_sent;
}

bool outbox_flush(struct transport *transport, struct peer *peer)
{
	bool has_sent = flush_queue(transport, &peer->ordered);

	if (!peer->ordered)
		has_sent |= flush_queue(transport, &peer->bulk);
	set_blocked(transport, peer, peer->ordered || peer->bulk || peer->error);
	return has_sent;
}

static inline int clear_the_way(struct transport *transport, struct peer *peer)
{
	if (unlikely(peer->ordered))
		flush_queue(transport, &peer->ordered);
	return unlikely(peer->error || peer->ordered) ? peer->error ?: -FI_EAGAIN : 0;
}

static int try_record(struct transport *transport, struct peer *peer, const struct header *header,
		      const struct buffers *payload)
{
	return clear_the_way(transport, peer)
		       ?: send_gathered(transport, peer, header, payload, 0, payload->size);
}

int outbox_try_short(struct transport *transport, struct peer *peer, short_header header,
		     const struct buffers *payload)
{
	struct iovec parts[1 + IOV_LIMIT];
	int r = clear_the_way(transport, peer);

	if (unlikely(r < 0))
		return r;
	parts[0] = (struct iovec){ &header, sizeof(header) };
	for (size_t i = 0; i < payload->count; i++)
		iovec_copy(&parts[1 + i], &payload->parts[i]);
	return send_parts(transport, peer, parts, 1 + payload->count);
}

void outbox_queue(struct transport *transport, struct op *op)
{
	struct peer *peer = op->peer;
	struct op **queue = op->header.kind == RECORD_DATA ? &peer->bulk : &peer->ordered;

	if (peer->error) {
		op_finish(transport, op, peer->error);
		return;
	}
	op->state = OP_QUEUED;
	DL_APPEND(*queue, op);
	if (*queue == op)
		outbox_flush(transport, peer);
}

int outbox_inject(struct transport *transport, struct op *op, const struct buffers *payload)
{
	int r = try_record(transport, op->peer, &op->header, payload);

	if (r < 0)
		op_free(&transport->ops, op);
	else
		move_on(transport, op);
	return r;
}

static int queue_answer(struct transport *transport, struct peer *peer, const struct header *header,
			const struct buffers *payload)
{
	void *copy = payload->size ? malloc(payload->size) : NULL;
	struct op *op = copy || !payload->size ? op_new(&transport->ops, peer, 0, NULL) : NULL;

	if (!op) {
		free(copy);
		outbox_break(transport, peer, -FI_ENOMEM);
		return -FI_ENOMEM;
	}
	buffers_gather(payload, copy);
	buffers_set_one(&op->buffers, copy, payload->size);
	op->copy = copy;
	op->header = *header;
	op->end = payload->size;
	outbox_queue(transport, op);
	return 0;
}

void outbox_answer(struct transport *transport, struct peer *peer, const struct header *header,
		   const void *payload, size_t len)
{
	struct buffers lent;

	buffers_set_one(&lent, payload, len);

	int r = try_record(transport, peer, header, &lent);
	if (r == -FI_EAGAIN)
		r = queue_answer(transport, peer, header, &lent);
	if (r < 0)
		report_unanswered(transport, peer);
}

void outbox_ack(struct transport *transport, struct peer *peer, uint64_t id, int error)
{
	struct header ack = ack_for(peer, id, error);

	outbox_answer(transport, peer, &ack, NULL, 0);
}

void outbox_abandon(struct transport *transport, struct peer *peer)
{
	struct op *op, *next;

	DL_CONCAT(peer->ordered, peer->bulk);
	DL_FOREACH_SAFE(peer->ordered, op, next)
		op_finish(transport, op, peer->error);
	peer->ordered = peer->bulk = NULL;
	set_blocked(transport, peer, false);
}

/* Those that end an operation of the peer's, and need none of the program's memory. */
static void send_last_answers(struct transport *transport, const struct op *queue,
			      uint64_t deadline_us)
{
	for (const struct op *op = queue; op && !op->peer->error; op = op->next) {
		struct iovec parts[] = { { (void *)&op->header, sizeof(op->header) },
					 { op->copy, op->copy ? op->end : 0 } };

		if (!op->flags && !op->region && op->header.kind != RECORD_PULL &&
		    op->header.answers)
			xport_sendv(transport->source.xport, &op->peer->addr, parts, LENGTH(parts),
				    timeout_until(deadline_us));
	}
}

void outbox_linger(struct transport *transport)
{
	uint64_t deadline_us = deadline_after(LINGER_MS);

	for (const struct peer *peer = transport->blocked; peer; peer = peer->next_blocked) {
		send_last_answers(transport, peer->ordered, deadline_us);
		send_last_answers(transport, peer->bulk, deadline_us);
	}
}
