#include "provider/transfer/receive.h"

#include "provider/transfer/outbox.h"
#include "provider/transfer/report.h"

#include <stdlib.h>

static void pull_rest(struct transport *transport, struct op *op)
{
	struct peer *peer = op->peer;
	struct header pull = { RECORD_PULL, .credit = peer->credit_owed, .len = op->end,
			       .id = op->id, .answers = op->header.id };

	peer->credit_owed = 0;
	op->state = OP_AWAITS_DATA;
	outbox_answer(transport, peer, &pull, NULL, 0);
}

/* Takes a MESSAGE, and tells its sender of the match if the sender waits to hear of that. */
SLOW_PATH static void fill_and_answer(struct transport *transport, struct op *op,
				      const struct record *record)
{
	const struct header *header = &record->header;
	bool waits = record->len < header->len ||
		     (header->flags & (RECORD_ACK_MATCH | RECORD_ACK_DELIVERY));
	bool is_whole = op->done == op->end;
	int error = is_whole ? 0 : op->peer->error;

	op->header.id = header->id;
	if (header->len > INJECT_MAX)
		op->peer->credit_owed += record->len;
	/* Before the copy, so that the sender works meanwhile. */
	if (!is_whole && !error)
		pull_rest(transport, op);
	buffers_scatter(&op->buffers, 0, record->payload, op->done);
	if (is_whole && (waits || (header->flags & RECORD_WANTS_CREDIT)))
		outbox_ack(transport, op->peer, waits ? header->id : 0, 0);
	if (is_whole || error) {
		op->end = op->done;
		op_finish(transport, op, error);
	}
}

/* @op is in no queue. */
static inline void fill(struct transport *transport, struct op *op, struct peer *peer,
			const struct record *record)
{
	op->peer = peer;
	op->header.flags = record->header.flags;
	op->header.tag = record->header.tag;
	op->header.data = record->header.data;
	op->header.len = record->header.len;
	op->end = MIN(record->header.len, op->buffers.size);
	op->done = MIN(record->len, op->end);
	if (likely(record->header.kind == RECORD_SHORT)) {
		buffers_scatter(&op->buffers, 0, record->payload, op->done);
		op_finish_receive(transport, op, 0);
	} else {
		fill_and_answer(transport, op, record);
	}
}

SLOW_PATH static struct op *carve(struct transport *transport, struct posted_queue *queue,
				  struct op *buffer, size_t len)
{
	struct op *op = op_new(&transport->ops, NULL, buffer->flags & ~FI_MULTI_RECV,
			       buffer->posted.context);
	size_t room = buffer->buffers.size - buffer->done;

	if (!op)
		return NULL;
	len = MIN(len, room);
	buffers_set_one(&op->buffers, (char *)buffer->buffers.parts[0].iov_base + buffer->done,
			len);
	op->parent = buffer;
	buffer->children++;
	buffer->done += len;
	if (room - len < MAX(transport->matching.min_multi_recv, 1)) {
		posted_remove(queue, &buffer->posted);
		op_finish(transport, buffer, 0);
	}
	return op;
}

/* Takes a posted receive for a message of @len: all of it, or the next part of a multi-receive
 * buffer. NULL if there is no memory. */
static inline struct op *take(struct transport *transport, struct posted_queue *queue,
			      struct op *op, size_t len)
{
	if (unlikely(op->flags & FI_MULTI_RECV))
		return carve(transport, queue, op, len);
	posted_remove(queue, &op->posted);
	return op;
}

static void message_free(struct transport *transport, struct message *message)
{
	peers_release(&transport->peers, message->peer);
	free(message);
}

SLOW_PATH static int keep(struct transport *transport, struct unexpected_queue *queue,
			  struct peer *peer, const struct record *record)
{
	struct message *message = malloc(sizeof(*message) + record->len);

	if (!message)
		return -FI_ENOMEM;
	message->entry.pattern = (struct pattern){ record->header.tag, 0, peer };
	message->peer = peer_hold(peer);
	message->record = (struct record){ record->header, message->payload, record->len };
	memcpy(message->payload, record->payload, record->len);
	unexpected_add(queue, &message->entry);
	if ((record->header.flags & RECORD_ACK_DELIVERY) && record->len == record->header.len) {
		message->record.header.flags &= (uint8_t)~RECORD_ACK_DELIVERY;
		outbox_ack(transport, peer, record->header.id, 0);
	}
	return 0;
}

int receive_take_message(struct transport *transport, struct peer *peer,
			 const struct record *record)
{
	struct match_queues *queues = queues_for(transport, record->header.flags & RECORD_TAGGED);
	struct posted *posted =
		posted_find(&queues->posted, &(struct pattern){ record->header.tag, 0, peer });

	if (!posted)
		return keep(transport, &queues->unexpected, peer, record);

	struct op *op = take(transport, &queues->posted, CONTAINER(posted, struct op, posted),
			     record->header.len);
	if (unlikely(!op))
		return -FI_ENOMEM;
	fill(transport, op, peer, record);
	return !queues->posted.count && op->state == OP_FREE;
}

int receive_take_data(struct transport *transport, struct peer *peer, const struct record *record)
{
	struct op *op = op_find(&transport->ops, peer, record->header.answers);

	if (!op)
		return 0;
	if (op->state != OP_AWAITS_DATA || record->header.offset != op->done ||
	    record->len > op->end - op->done)
		return -EPROTO;
	buffers_scatter(&op->buffers, op->done, record->payload, record->len);
	op->done += record->len;
	if (op->done < op->end)
		return 0;
	if (record->header.flags & RECORD_ACK_DELIVERY)
		outbox_ack(transport, peer, record->header.id, 0);

	uint64_t flags = op->flags;
	op_finish(transport, op, 0);
	return (flags & FI_RECV) && !queues_for(transport, flags & FI_TAGGED)->posted.count;
}

int receive_pattern(struct transport *transport, const struct request *request,
		    struct pattern *pattern)
{
	struct peer *peer = NULL;
	int r = request->addr == FI_ADDR_UNSPEC ? 0
						: peers_at(&transport->peers, request->addr, &peer);

	*pattern = (struct pattern){ request->tag, request->ignore, peer };
	return r;
}

static inline struct op *new_receive(struct transport *transport, const struct request *request)
{
	struct op *op = op_new(&transport->ops, NULL, request->flags | FI_RECV, request->context);

	if (likely(op))
		buffers_copy(&op->buffers, &request->buffers);
	return op;
}

int receive_message(struct transport *transport, const struct request *request,
		    struct message *message)
{
	struct op *op = new_receive(transport, request);

	if (!op)
		return -FI_ENOMEM;
	fill(transport, op, message->peer, &message->record);
	message_free(transport, message);
	return 0;
}

SLOW_PATH void receive_withdraw(struct transport *transport, struct op *op, int error)
{
	posted_remove(&queues_for(transport, op->flags & FI_TAGGED)->posted, &op->posted);
	op->header = (struct header){ .tag = op->posted.pattern.tag };
	op_finish(transport, op, error);
}

/* Gives a receive that was just posted the messages that wait for it. Returns whether it is still
 * posted. */
SLOW_PATH static bool catch_up(struct transport *transport, struct match_queues *queues,
			       struct op *op)
{
	struct unexpected *entry;
	bool is_posted = true;

	while (is_posted && (entry = unexpected_find(&queues->unexpected, &op->posted.pattern))) {
		struct message *message = CONTAINER(entry, struct message, entry);
		struct op *part = take(transport, &queues->posted, op, message->record.header.len);

		if (!part) {
			receive_withdraw(transport, op, -FI_ENOMEM);
			return false;
		}
		is_posted = part != op && op->state == OP_POSTED;
		unexpected_remove(&queues->unexpected, entry);
		fill(transport, part, message->peer, &message->record);
		message_free(transport, message);
	}
	return is_posted;
}

int receive_post(struct transport *transport, const struct request *request)
{
	struct match_queues *queues = queues_for(transport, request->flags & FI_TAGGED);
	struct pattern pattern;
	int r = receive_pattern(transport, request, &pattern);

	if (unlikely(r < 0))
		return r;

	struct op *op = new_receive(transport, request);
	if (unlikely(!op))
		return -FI_ENOMEM;
	op->state = OP_POSTED;
	op->peer = (struct peer *)pattern.source;
	op->posted.pattern = (struct pattern){ request->tag, request->ignore, pattern.source };
	posted_add(&queues->posted, &op->posted);
	if (queues->unexpected.messages && !catch_up(transport, queues, op))
		return 0;
	if (unlikely(op->peer && op->peer->is_gone))
		receive_withdraw(transport, op, op->peer->error);
	return 0;
}

void receive_destroy(struct transport *transport)
{
	struct unexpected *entry, *next;

	for (uint32_t i = 0; i < transport->ops.count; i++) {
		struct op *op = transport->ops.all[i];

		if (op->state == OP_POSTED)
			posted_remove(&queues_for(transport, op->flags & FI_TAGGED)->posted,
				      &op->posted);
	}
	for (size_t i = 0; i < LENGTH(transport->matching.queues); i++) {
		struct unexpected_queue *queue = &transport->matching.queues[i].unexpected;

		while ((entry = queue->messages)) {
			unexpected_remove(queue, entry);
			free(CONTAINER(entry, struct message, entry));
		}
	}
	DL_FOREACH_SAFE(transport->matching.claimed, entry, next)
		free(CONTAINER(entry, struct message, entry));
}
