/* This host's IP addresses and their interfaces, kept up to date through netlink. */
#pragma once

#include "daemon/rail.h"

#include <net/if.h>

struct host_address {
	struct ip ip;
	uint8_t prefix_bits; /* over all 128 bits */
	unsigned flags;	     /* the interface's: IFF_UP and so on */
	int ifindex;
	char interface[IF_NAMESIZE];
};

struct addresses {
	int fd; /* readable when something has changed */
	bool stale;
	struct host_address *items; /* IPv4 first */
	size_t count;
};

/* Returns 0 or -errno. Close it either way. */
int addresses_open(struct addresses *addresses);
void addresses_close(struct addresses *addresses);
/* Takes in what has changed, and returns whether anything had. */
bool addresses_update(struct addresses *addresses);

const struct host_address *addresses_find(const struct addresses *addresses, const struct ip *ip);
/* Whether packets for @ip stay on this host. */
bool addresses_cover(const struct addresses *addresses, const struct ip *ip);

/* Fills in the IP address, prefix and speed. */
void address_describe(const struct addresses *addresses, const struct host_address *address,
		      struct rail_info *info);
unsigned address_mtu(const struct addresses *addresses, const struct host_address *address);
