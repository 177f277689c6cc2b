/* Hands records to xport, and keeps for later those that a flow has no room for.
 *
 * Each peer has two queues. DATA goes in the bulk one and gives way to everything else, or a
 * PULL would wait behind a long transfer and only one direction would move at a time.
 * A flow's failure is only noted in the peer here; the next poll acts on it. */
#pragma once

#include "provider/transfer/transport.h"

/* How much of a long transfer goes in one record. The receiver copies one out while the sender
 * copies the next in, and each costs the two a wait for memory. */
enum { PIECE_MAX = 128 << 10 };

/* Sends a SHORT record, unless that would overtake another or there is no room: -FI_EAGAIN. Any
 * other error is the peer's. */
int outbox_try_short(struct transport *transport, struct peer *peer, short_header header,
		     const struct buffers *payload);
/* Sends @op's header with its buffers from `done` to `end`, now or later, and then moves it on to
 * `after_sending`. It may have ended by the time this returns. */
void outbox_queue(struct transport *transport, struct op *op);
/* The same for an operation of one record whose @payload is only lent. If that cannot go at once,
 * the error is that of outbox_try_short(), and @op is freed unreported. */
int outbox_inject(struct transport *transport, struct op *op, const struct buffers *payload);
/* Sends one record, from a copy if it has to wait. */
void outbox_answer(struct transport *transport, struct peer *peer, const struct header *header,
		   const void *payload, size_t len);
/* Ends the peer's operation @id, or for 0 none, and returns the credit that it is owed. */
void outbox_ack(struct transport *transport, struct peer *peer, uint64_t id, int error);

/* Sends what there is room for. Returns whether that was anything. */
bool outbox_flush(struct transport *transport, struct peer *peer);
/* Notes that nothing more can be sent to @peer. */
void outbox_break(struct transport *transport, struct peer *peer, int error);
/* Ends all that is queued for @peer with its error. */
void outbox_abandon(struct transport *transport, struct peer *peer);
/* Before closing: waits a little for room for the answers that are queued, since a program does not
 * know that its peers wait for those. */
void outbox_linger(struct transport *transport);
