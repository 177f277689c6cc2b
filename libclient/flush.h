/* The calls that ask how a flow is doing, and the one that starts it afresh. */
#pragma once

#include "libclient/endpoint.h"

/* For the arming of the descriptor: whether a flush that was refused would return now. */
bool flushes_fire_descriptor(struct xport *ep);
