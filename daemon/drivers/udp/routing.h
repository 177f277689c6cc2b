/* Asks the kernel's routing table, through netlink. Nothing is sent, and no call blocks. */
#pragma once

#include "daemon/base/ip.h"

#include <net/if.h>

struct kernel_route {
	struct ip source;
	bool is_local; /* the destination is an address of this host */
	int ifindex;
	char interface[IF_NAMESIZE];
	unsigned mtu; /* the interface's, whatever ICMP has claimed of the route */
};

/* Returns a descriptor for routing_find(), or -errno. */
int routing_open(void);
/* With @from none the kernel picks the source. False: there is no route. */
bool routing_find(int fd, const struct ip *from, const struct ip *to, struct kernel_route *route);
/* Whether @ip is an address of this host. */
bool routing_is_local(int fd, const struct ip *ip);
