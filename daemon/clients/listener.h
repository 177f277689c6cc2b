/* The control socket: accepts connections and serves each one's first request. A request to attach
 * makes it an endpoint's; any other is answered, and the connection is of no more use. */
#pragma once

#include "daemon/clients/state.h"

int listener_open(struct clients *clients, int socket, struct query_handler *queries);
void listener_close(struct clients *clients);
