/* Addresses and ports on the command line. */
#pragma once

#include "libclient/xport.h"

/* These return an exit code. An address may leave out its port, unless @default_port is 0. */
int resolve(struct xport_addr *addr, const char *text, uint16_t default_port);
int resolve_port(uint16_t *port, const char *text);
