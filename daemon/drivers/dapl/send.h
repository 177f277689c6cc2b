/* The sending half of a connection: it picks each packet's way and spends the credit. */
#pragma once

#include "daemon/drivers/dapl/connection.h"

/* The rail's claim() and send(). */
bool send_claim(struct route *route, enum channel channel, size_t packet_len, struct burst *burst);
void send_packets(struct route *route, enum channel channel, unsigned count, size_t last_len);

/* To be called after anything that changes the connection's credits. */
void send_control_if_due(struct connection *connection);
/* One of its sends or writes has completed. */
void send_completed(struct connection *connection, enum operation operation);
