/* Finds the flow for an address. A node and port normally has one, which serves both the plain
 * address and the one that names its holder. When the port changes hands there may be a flow for
 * each holder, and the plain address keeps to one of them: the *default*. */
#pragma once

#include "libclient/endpoint.h"

struct outflow;

/* The flow, freshly reviewed, or NULL. */
struct outflow *destination_find(struct xport *ep, const struct xport_addr *to);
/* As destination_find(), but starts the flow if need be, and readies it for sends to @to. */
int destination_open(struct xport *ep, const struct xport_addr *to, struct outflow **flow);
/* Makes the flow for @to the last used, if it is as a send to that address left it. */
void destination_recall(struct xport *ep, const struct xport_addr *to);
bool destination_is_default(const struct outflow *flow);
void destination_replace(struct outflow *flow, struct outflow *successor);
void destination_remove(struct xport *ep, struct outflow *flow);
/* A failed flow to any holder of @to's port, or NULL. */
struct outflow *destination_find_failed(struct xport *ep, const struct xport_addr *to);

/* Walks every listed flow. */
struct outflow *destinations_first(struct xport *ep);
struct outflow *destinations_next(const struct outflow *flow);
