/* Makes a new endpoint: checks the request, chooses the port, and creates and stores its parts. */
#pragma once

#include "daemon/endpoints/endpoint.h"

#include <sys/socket.h>

/* Takes @socket on success, and answers on it. -EAGAIN: the store is behind. */
int attach_endpoint(struct endpoints *all, const struct runtime *runtime, int socket,
		    const struct ucred *peer, const Control__Attach *request);
