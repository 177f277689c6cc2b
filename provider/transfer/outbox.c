#include "provider/transfer/outbox.h"

#include "provider/transfer/report.h"

#include <stdlib.h>

/* Up to this length it is quicker to put a record together than to have xport gather it. */
enum { ASSEMBLED_MAX = 64 };
enum { LINGER_MS = 1000 };

static size_t header_len(const struct header *header)
{
	return header->kind == RECORD_SHORT ? SHORT_HEADER : sizeof(*header);
}

static void set_blocked(struct transport *transport, struct peer *peer, bool is_blocked)
{
	if (is_blocked && !peer->prev_blocked) {
		DL_APPEND2(transport->blocked, peer, prev_blocked, next_blocked);
	} else if (!is_blocked && peer->prev_blocked) {
		DL_DELETE2(transport->blocked, peer, prev_blocked, next_blocked);
		peer->prev_blocked = NULL;
	}
}

void outbox_break(struct transport *transport, struct peer *peer, int error)
{
	if (peer->is_gone)
		return;
	peer->error = peer->error ?: error;
	set_blocked(transport, peer, true);
}

static inline int checked(struct transport *transport, struct peer *peer, int result)
{
	if (unlikely(result && result != -EAGAIN))
		outbox_break(transport, peer, result);
	return result;
}

static int send_gathered(struct transport *transport, struct peer *peer,
			 const struct header *header, const struct buffers *buffers, size_t offset,
			 size_t len)
{
	struct iovec parts[1 + IOV_LIMIT];
	size_t count = 1 + buffers_slice(buffers, offset, len, parts + 1);

	parts[0] = (struct iovec){ (void *)header, header_len(header) };
	return checked(transport, peer,
		       xport_sendv(transport->source.xport, &peer->addr, parts, count,
				   progress_timeout(transport->progress)));
}

static inline int send_assembled(struct transport *transport, struct peer *peer,
				 const struct header *header, const struct iovec *payload)
{
	uint8_t record[SHORT_HEADER + ASSEMBLED_MAX];

	memcpy(record, header, SHORT_HEADER);
	if (payload->iov_len)
		memcpy(record + SHORT_HEADER, payload->iov_base, payload->iov_len);
	return checked(transport, peer,
		       xport_send(transport->source.xport, &peer->addr, record,
				  SHORT_HEADER + payload->iov_len,
				  progress_timeout(transport->progress)));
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
		len = MIN(len, outbox_piece(op->peer));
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

static bool flush_queue(struct transport *transport, struct op **queue)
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

int outbox_try(struct transport *transport, struct peer *peer, const struct header *header,
	       const struct buffers *payload)
{
	if (unlikely(peer->ordered))
		flush_queue(transport, &peer->ordered);
	if (unlikely(peer->error || peer->ordered))
		return peer->error ?: -FI_EAGAIN;
	if (header->kind == RECORD_SHORT && payload->count == 1 && payload->size <= ASSEMBLED_MAX)
		return send_assembled(transport, peer, header, payload->parts);
	return send_gathered(transport, peer, header, payload, 0, payload->size);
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
	int r = outbox_try(transport, op->peer, &op->header, payload);

	if (r < 0)
		op_free(&transport->ops, op);
	else
		move_on(transport, op);
	return r;
}

void outbox_answer(struct transport *transport, struct peer *peer, const struct header *header,
		   const void *payload, size_t len)
{
	struct buffers lent;

	buffers_set_one(&lent, payload, len);
	if (outbox_try(transport, peer, header, &lent) != -FI_EAGAIN)
		return;

	void *copy = len ? malloc(len) : NULL;
	struct op *op = copy || !len ? op_new(&transport->ops, peer, 0, NULL) : NULL;
	if (!op) {
		free(copy);
		outbox_break(transport, peer, -FI_ENOMEM);
		return;
	}
	buffers_gather(&lent, copy);
	buffers_set_one(&op->buffers, copy, len);
	op->copy = copy;
	op->header = *header;
	op->end = len;
	outbox_queue(transport, op);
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

void outbox_linger(struct transport *transport)
{
	uint64_t deadline_us = deadline_after(LINGER_MS);

	for (const struct peer *peer = transport->blocked; peer; peer = peer->next_blocked)
		for (const struct op *op = peer->ordered; op && !peer->error; op = op->next)
			if (op->header.kind == RECORD_ACK && op->header.answers)
				xport_send(transport->source.xport, &peer->addr, &op->header,
					   sizeof(op->header), timeout_until(deadline_us));
}
