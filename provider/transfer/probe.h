/* What a program can do to its receive queues besides posting: peek, claim and cancel. */
#pragma once

#include "provider/transfer/transport.h"

/* FI_PEEK, alone or with FI_CLAIM or FI_DISCARD. A miss is an FI_ENOMSG completion. */
int probe_peek(struct transport *transport, const struct request *request);
/* FI_CLAIM without FI_PEEK: receives, or discards, what a peek with that context claimed. */
int probe_claim(struct transport *transport, const struct request *request);
/* -FI_ENOENT: no receive with that context is still unmatched. */
int probe_cancel(struct transport *transport, const void *context);
