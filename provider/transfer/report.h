/* Ends operations, with a completion and a count. Errors here are negative, as everywhere. */
#pragma once

#include "provider/transfer/transport.h"

/* Reports a send, read, write or atomic. A failure gets a completion even if none was asked for. */
void report_transmit(struct transport *transport, uint64_t flags, void *context, int error);
/* Appends a completion for the message with @header to the receive queue, which must exist. */
struct completion *report_message(struct transport *transport, struct peer *peer,
				  const struct header *header, uint64_t flags, void *context);
/* An answer to @peer has been dropped, for the peer's error. */
void report_unanswered(struct transport *transport, const struct peer *peer);
/* Reports @op, which is in no queue, and frees it. */
void op_finish(struct transport *transport, struct op *op, int error);
/* The same for a receive that is no multi-receive buffer. */
void op_finish_receive(struct transport *transport, struct op *op, int error);
