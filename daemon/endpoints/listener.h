/* Accepts connections to the control socket, a few in each turn of the loop. */
#pragma once

#include "daemon/endpoints/connection.h"

struct listener;

/* *@listener is to be closed even if this fails. */
int listener_open(struct listener **listener, const struct runtime *runtime,
		  struct endpoints *endpoints, int socket, struct query_handler *queries);
void listener_close(struct listener *listener);
