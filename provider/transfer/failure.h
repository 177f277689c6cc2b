/* Turns the loss of a peer into error completions, so that nothing waits for it for ever.
 * The peer may be freed by the time these return. */
#pragma once

#include "provider/transfer/transport.h"

/* Nothing more can be sent to @peer, which has its error. */
void failure_end_sending(struct transport *transport, struct peer *peer);
/* Nothing more is expected of it either. Messages that have arrived whole can be received. */
void failure_end_peer(struct transport *transport, struct peer *peer, int error);
/* A record made no sense, or there was no memory for it, or even for @peer, which is then NULL. */
void failure_drop_record(struct transport *transport, struct peer *peer, int error);
