#include "provider/transfer/failure.h"

#include "provider/base/log.h"
#include "provider/transfer/outbox.h"
#include "provider/transfer/receive.h"
#include "provider/transfer/report.h"

/* Returns how many there were. */
static size_t end_operations(struct transport *transport, const struct peer *peer)
{
	size_t ended = 0;

	for (uint32_t i = 0; i < transport->ops.count; i++) {
		struct op *op = transport->ops.all[i];

		if (op->state == OP_FREE || op->peer != peer)
			continue;
		if (op->state == OP_POSTED) {
			receive_withdraw(transport, op, peer->error);
		} else {
			op->end = op->done;
			op_finish(transport, op, peer->error);
		}
		ended++;
	}
	return ended;
}

void failure_end_peer(struct transport *transport, struct peer *peer, int error)
{
	char name[XPORT_ADDR_TEXT_MAX];

	peer_hold(peer);
	peer->error = peer->error ?: error;
	peer->is_gone = true;
	outbox_abandon(transport, peer);
	/* That a peer has closed is worth a warning only if somebody still counted on it. */
	if (end_operations(transport, peer) || peer->error != -FI_ECONNRESET) {
		xport_addr_format(&peer->addr, name, sizeof(name));
		log_warning("lost the peer %s: %s\n", name, xport_strerror(peer->error));
	}
	peers_release(&transport->peers, peer);
}

void failure_end_sending(struct transport *transport, struct peer *peer)
{
	/* The peer has ended, but its last messages may still be on their way. XPORT_EVENT_GONE
	 * follows them. */
	if (peer->error == -FI_ECONNRESET)
		outbox_abandon(transport, peer);
	else
		failure_end_peer(transport, peer, peer->error);
}

SLOW_PATH void failure_drop_record(struct transport *transport, struct peer *peer, int error)
{
	/* Any receive might have been waiting for that message. */
	if (error == -FI_ENOMEM && transport->reporting.rx)
		cq_overrun(transport->reporting.rx);
	if (!peer)
		return;
	/* Held for good: a fresh peer would take its later messages. */
	peer_hold(peer)->has_gap = true;
	failure_end_peer(transport, peer, error);
}
