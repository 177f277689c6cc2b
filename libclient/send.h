/* The calls that send. */
#pragma once

#include "libclient/endpoint.h"

/* What a send of @len to @to would give now. On 0 it has its room. */
int send_try_room(struct xport *ep, const struct xport_addr *to, size_t len);
