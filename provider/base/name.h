/* Endpoints' names, which libfabric calls addresses: an xport address, packed. */
#pragma once

#include <stdint.h>
#include <xport.h>

/* An incarnation is a random number, so this tells endpoints apart whichever of its addresses
 * their node goes by. */
struct identity {
	uint64_t incarnation, port;
};

static inline struct identity identity_of(const struct xport_addr *addr)
{
	return (struct identity){ addr->incarnation, addr->port };
}

static inline unsigned identity_hash(struct identity identity)
{
	return (unsigned)(identity.incarnation + identity.port);
}

/* @node is NULL for this one. */
int name_resolve(const char *node, const char *service, uint8_t name[XPORT_ADDR_BYTES]);
