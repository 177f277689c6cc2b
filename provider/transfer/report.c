#include "provider/transfer/report.h"

#include "provider/base/log.h"

#define TRANSMIT_FLAGS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_SEND | FI_READ | FI_WRITE)

void report_transmit(struct transport *transport, uint64_t flags, void *context, int error)
{
	const struct reporting *reporting = &transport->reporting;
	enum counted kind = flags & FI_SEND   ? COUNTED_SEND
			    : flags & FI_READ ? COUNTED_READ
					      : COUNTED_WRITE;

	counter_count(reporting->counters[kind], error);
	if (((flags & FI_COMPLETION) || error) && reporting->tx)
		*cq_append(reporting->tx) =
			(struct completion){ .entry = { context, flags & TRANSMIT_FLAGS },
					     .source = FI_ADDR_NOTAVAIL,
					     .error = -error };
}

struct completion *report_message(struct transport *transport, struct peer *peer,
				  const struct header *header, uint64_t flags, void *context)
{
	const struct reporting *reporting = &transport->reporting;
	struct completion *completion = cq_append(reporting->rx);

	*completion = (struct completion){
		.entry = { .op_context = context,
			   .flags = flags |
				    (header->flags & RECORD_HAS_DATA ? FI_REMOTE_CQ_DATA : 0),
			   .len = header->len,
			   .data = header->data,
			   .tag = flags & FI_TAGGED ? header->tag : 0 },
		.source = reporting->wants_source && peer ? peers_index_of(&transport->peers, peer)
							  : FI_ADDR_NOTAVAIL,
	};
	return completion;
}

/* The last receive to end in a multi-receive buffer tells the program that it may reuse it. */
static bool releases_parent(const struct op *op)
{
	const struct op *parent = op->parent;

	return parent && parent->children == 1 && parent->state == OP_DRAINING && !parent->error;
}

static inline void report_receive(struct transport *transport, const struct op *op, int error)
{
	uint64_t flags = op->flags & (FI_RECV | FI_MSG | FI_TAGGED | FI_MULTI_RECV);
	bool is_discarded = op->flags & FI_DISCARD;
	size_t overflow = error || is_discarded ? 0 : op->header.len - op->end;

	if (unlikely(overflow))
		error = -FI_ETRUNC;
	if (releases_parent(op))
		flags |= FI_MULTI_RECV;
	counter_count(transport->reporting.counters[COUNTED_RECV], error);
	if (!transport->reporting.rx ||
	    !((op->flags & FI_COMPLETION) || (flags & FI_MULTI_RECV) || error))
		return;

	struct completion *completion =
		report_message(transport, op->peer, &op->header, flags, op->posted.context);
	if (!is_discarded)
		completion->entry.len = op->end;
	completion->entry.buf = op->buffers.count ? op->buffers.parts[0].iov_base : NULL;
	completion->overflow = overflow;
	completion->error = -error;
}

SLOW_PATH static void leave_parent(struct transport *transport, struct op *parent)
{
	if (--parent->children || parent->state != OP_DRAINING)
		return;
	if (parent->error)
		report_receive(transport, parent, parent->error);
	op_free(&transport->ops, parent);
}

/* After a shortage of ours the peer sees nothing wrong, and would wait for ever. No operation of
 * the program's is at fault, so its queues fail as a whole. */
SLOW_PATH void report_unanswered(struct transport *transport, const struct peer *peer)
{
	struct cq *cq = transport->reporting.rx ?: transport->reporting.tx;

	if (peer->error != -ETOOMANYREFS && peer->error != -EDQUOT && peer->error != -ENOMEM)
		return;
	log_warning("cannot answer a peer: %s\n", xport_strerror(peer->error));
	if (cq)
		cq_overrun(cq);
}

void op_finish_receive(struct transport *transport, struct op *op, int error)
{
	report_receive(transport, op, error);
	if (unlikely(op->parent))
		leave_parent(transport, op->parent);
	op_free(&transport->ops, op);
}

void op_finish(struct transport *transport, struct op *op, int error)
{
	if (unlikely(op->children)) {
		op->state = OP_DRAINING;
		op->error = error;
		op->peer = NULL;
		return;
	}
	if (op->flags & FI_RECV) {
		op_finish_receive(transport, op, error);
		return;
	}
	if (op->flags)
		report_transmit(transport, op->flags, op->posted.context, error);
	else if (error)
		report_unanswered(transport, op->peer);
	transport->rma_in_progress -= !!(op->flags & (FI_RMA | FI_ATOMIC));
	op_free(&transport->ops, op);
}
