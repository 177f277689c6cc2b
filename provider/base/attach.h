/* Opens xport endpoints the way the provider needs them. */
#pragma once

#include <stdbool.h>
#include <xport.h>

/* Registers FI_XPORT_ALLOW with libfabric. */
void attach_define_variables(void);
/* Binds @port, or any for 0, and logs why if it cannot. @self gets the address by which other
 * nodes reach the endpoint, or on a node with no network the local one. @timeout_ms is the connect
 * timeout, or 0 for the default. */
int attach(struct xport **xport, uint16_t port, int timeout_ms, struct xport_addr *self);
bool addr_is_local(const struct xport_addr *addr);
