/* Chooses the socket, source address and interface by which packets to a peer leave. */
#pragma once

#include "daemon/drivers/udp/socket.h"
#include "daemon/drivers/udp/udp.h"

#include <sys/queue.h>

/* A kernel interface that is up and may carry data. */
struct interface {
	TAILQ_ENTRY(interface) entry;
	const struct rail_info *info;
	int ifindex;
};

struct routes {
	int netlink_fd;
	struct udp_policy *policy;
	const struct udp_socket *listeners;
	size_t listener_count;
	TAILQ_HEAD(, interface) interfaces;
};

struct egress {
	const struct udp_socket *listener;
	struct ip source; /* none if there is no route yet */
	int ifindex;	  /* 0: the routing table decides, packet by packet */
	unsigned mtu;
	bool excluded; /* by the policy */
};

/* The listener that receives at @ip, or NULL. */
const struct udp_socket *routes_listener_at(const struct routes *routes, const struct ip *ip);
/* @from may be none. False: it is not an address of ours, or no listener can reach @to. */
bool routes_choose(const struct routes *routes, const struct ip *from, const struct ip *to,
		   struct egress *egress);
