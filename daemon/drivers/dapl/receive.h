/* The receiving half of a connection. It trusts nothing that arrives: a transfer that makes no
 * sense ends the connection, and the receiver is only shown memory that the peer cannot write.
 *
 * It also grants the windows, once a peer's traffic calls for one. They last as long as the
 * connection. The receiver may retire the connection whenever it is given a packet. */
#pragma once

#include "daemon/drivers/dapl/connection.h"

/* The oldest posted receive has completed with @size bytes. */
void receive_message(struct connection *connection, size_t size, struct rail_receiver *receiver);
/* Delivers what has landed in its ring, and returns whether anything had. */
bool receive_ring(struct connection *connection, struct rail_receiver *receiver);
