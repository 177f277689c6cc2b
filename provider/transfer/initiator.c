#include "provider/transfer/initiator.h"

#include "provider/transfer/outbox.h"

static int begin(struct transport *transport, const struct rma_request *request,
		 enum record_kind kind, struct op **out)
{
	struct peer *peer;
	int r = peers_at(&transport->peers, request->addr, &peer);

	if (r < 0)
		return r;
	if (transport->rma_in_progress == RMA_IN_PROGRESS_MAX)
		return -FI_EAGAIN;

	struct op *op = op_new(&transport->ops, peer, request->flags, request->context);
	if (!op)
		return -FI_ENOMEM;
	buffers_copy(&op->buffers, &request->buffers);
	op->header = (struct header){ .kind = (uint8_t)kind,
				      .flags = op->flags & FI_REMOTE_CQ_DATA ? RECORD_HAS_DATA : 0,
				      .key = request->key,
				      .data = request->data,
				      .len = op->buffers.size,
				      .id = op->id,
				      .address = request->address };
	op->after_sending = op->flags & FI_READ ? OP_AWAITS_DATA : OP_AWAITS_REPLY;
	transport->rma_in_progress++;
	*out = op;
	return 0;
}

static int inject(struct transport *transport, struct op *op, const struct buffers *payload)
{
	int r = outbox_inject(transport, op, payload);

	transport->rma_in_progress -= r < 0;
	return r;
}

int initiate_rma(struct transport *transport, const struct rma_request *request)
{
	bool is_write = request->flags & FI_WRITE;
	bool is_lent = is_write && (request->flags & FI_INJECT);
	struct op *op;

	if (is_lent && request->buffers.size > INJECT_MAX)
		return -FI_EMSGSIZE;

	int r = begin(transport, request, is_write ? RECORD_WRITE : RECORD_READ, &op);
	if (r < 0)
		return r;
	if (is_lent)
		return inject(transport, op, &op->buffers);
	op->end = is_write ? op->buffers.size : 0;
	outbox_queue(transport, op);
	return 0;
}

int initiate_atomic(struct transport *transport, const struct rma_request *request,
		    const struct atomic_operands *operands)
{
	uint8_t bytes[2 * INJECT_MAX];
	struct buffers payload;
	struct op *op;
	int r = begin(transport, request, RECORD_ATOMIC, &op);

	if (r < 0)
		return r;
	op->header.datatype = (uint8_t)operands->datatype;
	op->header.operation = (uint8_t)operands->operation;
	op->header.len = operands->len;
	if (request->flags & FI_READ)
		op->header.flags |= RECORD_FETCHES;
	buffers_gather(&operands->values, bytes);
	buffers_gather(&operands->comparands, bytes + operands->values.size);
	buffers_set_one(&payload, bytes, operands->values.size + operands->comparands.size);
	return inject(transport, op, &payload);
}
