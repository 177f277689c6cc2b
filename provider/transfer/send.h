/* The sending side of messages, and the answers that end any transmit operation.
 *
 * A receiver has to keep what it does not yet expect. So beyond INJECT_MAX a message sends ahead
 * only what the sender has credit for, which returns as messages are matched. The rest waits in
 * the sender's buffer until the receiver pulls it. */
#pragma once

#include "provider/transfer/transport.h"

int send_post(struct transport *transport, const struct request *request);
/* These return -EPROTO if the record makes no sense. */
int send_take_pull(struct transport *transport, struct peer *peer, const struct header *pull);
int send_take_ack(struct transport *transport, struct peer *peer, const struct header *ack);
