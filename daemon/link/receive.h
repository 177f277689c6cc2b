/* Takes packets in: authenticates each, and hands it to its handshake or its connection. */
#pragma once

#include "daemon/link/handshake/responder.h"
#include "daemon/link/link.h"

void receive_arrival(struct link_table *table, struct responder *responder,
		     const struct arrival *arrival, uint64_t now_ns);
