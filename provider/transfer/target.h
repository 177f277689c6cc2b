/* Carries out peers' reads, writes and atomics, each only if its key grants all of it.
 * These return -EPROTO if the record makes no sense. */
#pragma once

#include "provider/transfer/transport.h"

int target_take_write(struct transport *transport, struct peer *peer, const struct record *record);
int target_take_read(struct transport *transport, struct peer *peer, const struct record *record);
int target_take_atomic(struct transport *transport, struct peer *peer, const struct record *record);
