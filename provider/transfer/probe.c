#include "provider/transfer/probe.h"

#include "provider/transfer/receive.h"
#include "provider/transfer/report.h"

/* The context of a claim is a struct fi_context, which is the provider's to write. */
static void **claim_in(const struct request *request)
{
	return &((struct fi_context *)request->context)->internal[0];
}

static void report_miss(struct transport *transport, const struct request *request,
			const struct peer *peer)
{
	struct completion *completion =
		report_message(transport, NULL, &(struct header){ .tag = request->tag },
			       FI_RECV | FI_TAGGED, request->context);

	completion->error = peer && peer->is_gone ? -peer->error : FI_ENOMSG;
}

static int discard(struct transport *transport, const struct request *request,
		   struct message *message)
{
	struct request nowhere = { .flags = request->flags | FI_COMPLETION,
				   .context = request->context };

	return receive_message(transport, &nowhere, message);
}

static void claim(struct transport *transport, const struct request *request,
		  struct message *message)
{
	DL_APPEND(transport->matching.claimed, &message->entry);
	*claim_in(request) = message;
}

int probe_peek(struct transport *transport, const struct request *request)
{
	struct unexpected_queue *queue = &queues_for(transport, true)->unexpected;
	struct pattern pattern;

	if (!transport->reporting.rx)
		return -FI_ENOCQ;
	if ((request->flags & FI_CLAIM) && !request->context)
		return -FI_EINVAL;
	/* A program that waits by peeking always finds a completion, so its reads do not poll. */
	progress_spin(transport->progress);

	int r = receive_pattern(transport, request, &pattern);
	/* The discard must not fail once the message is out of its queue. */
	if (!r && !transport->ops.free && !op_table_grow(&transport->ops))
		r = -FI_ENOMEM;
	if (r < 0)
		return r;

	struct unexpected *entry = unexpected_find(queue, &pattern);
	if (!entry) {
		report_miss(transport, request, pattern.source);
		return 0;
	}

	struct message *message = CONTAINER(entry, struct message, entry);
	if (request->flags & (FI_CLAIM | FI_DISCARD))
		unexpected_remove(queue, entry);
	if (request->flags & FI_DISCARD)
		return discard(transport, request, message);
	if (request->flags & FI_CLAIM)
		claim(transport, request, message);
	report_message(transport, message->peer, &message->record.header, FI_RECV | FI_TAGGED,
		       request->context);
	return 0;
}

int probe_claim(struct transport *transport, const struct request *request)
{
	struct message *message = request->context ? *claim_in(request) : NULL;

	if (!message)
		return -FI_EINVAL;
	DL_DELETE(transport->matching.claimed, &message->entry);
	*claim_in(request) = NULL;

	int r = request->flags & FI_DISCARD ? discard(transport, request, message)
					    : receive_message(transport, request, message);
	if (r < 0)
		claim(transport, request, message);
	return r;
}

int probe_cancel(struct transport *transport, const void *context)
{
	for (size_t i = 0; i < LENGTH(transport->matching.queues); i++) {
		struct posted *posted =
			posted_with_context(&transport->matching.queues[i].posted, context);

		if (posted) {
			receive_withdraw(transport, CONTAINER(posted, struct op, posted),
					 -FI_ECANCELED);
			return 0;
		}
	}
	return -FI_ENOENT;
}
