/* The calls that send. */
#pragma once

#include "libclient/endpoint.h"

/* Does all that a send of @len to @to would do before writing, and returns what it would. */
int send_prepare(struct xport *ep, const struct xport_addr *to, size_t len);
