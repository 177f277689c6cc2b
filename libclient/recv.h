/* The calls that receive. */
#pragma once

#include "libclient/endpoint.h"

/* Whether a message or an event waits. */
bool recv_would_return(struct xport *ep);
