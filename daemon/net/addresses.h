/* A snapshot of this host's IP addresses and their interfaces. */
#pragma once

#include "daemon/base/rail.h"

#include <net/if.h>

struct host_address {
	struct ip ip;
	uint8_t prefix_bits; /* over all 128 bits */
	/* The rest is the interface's. */
	unsigned flags; /* IFF_UP and so on */
	int ifindex;
	unsigned mtu;
	uint32_t speed_mbps; /* 0 if unknown */
	char interface[IF_NAMESIZE];
};

struct addresses {
	struct host_address *items; /* IPv4 first */
	size_t count;
};

/* It waits for the kernel's network lock, and for device drivers. Returns 0 or -errno. */
int addresses_load(struct addresses *addresses);
void addresses_free(struct addresses *addresses);
const struct host_address *addresses_find(const struct addresses *addresses, const struct ip *ip);

/* A link-local IPv6 address means nothing without its interface, which a peer cannot know. */
static inline bool address_reaches_peers(const struct host_address *address)
{
	return !(address->flags & IFF_LOOPBACK) && !ip_is_link_local(&address->ip);
}

static inline void address_describe(const struct host_address *address, struct rail_info *info)
{
	info->ip = address->ip;
	info->prefix_bits = address->prefix_bits;
	info->speed_mbps = address->speed_mbps;
}
