/* Failures of flows to one particular holder of a port, such as replies to clients that have died.
 * A server may collect any number, so each is cut down to an entry for its node and port. A port
 * has one holder at a time, so an entry that is overwritten was of an endpoint that is gone. */
#pragma once

#include "libclient/xport.h"

#include <stdbool.h>

/* Starts zeroed. */
struct failures {
	struct failure_page *pages;
};

/* @addr names an incarnation. False: there is no memory. */
bool failures_add(struct failures *failures, const struct xport_addr *addr, int error);
/* The negative error, or 0. With no incarnation, @addr stands for any holder. */
int failures_find(const struct failures *failures, const struct xport_addr *addr);
void failures_remove(struct failures *failures, const struct xport_addr *addr);
/* The error of any one, or 0. */
int failures_any(const struct failures *failures);
void failures_clear(struct failures *failures);
