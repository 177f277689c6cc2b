/* The kernel UDP driver. It is built in, since hellos travel by it.
 *
 * The *home* rail owns the sockets and reaches any routable address. An *interface* rail is one
 * kernel interface and its address, on those sockets: what is sent to it arrives on the home rail.
 */
#pragma once

#include "daemon/base/rail.h"

enum { UDP_PACKET_MAX = 16384 };

/* Rules devices out for data. */
struct udp_policy {
	/* Is given one of the two: an interface's name, or an address of this host. */
	bool (*excludes)(struct udp_policy *policy, const char *interface, const struct ip *ip);
};

struct udp_settings {
	const struct ip *listen; /* 0.0.0.0 and :: cover their family; none at all covers both */
	size_t listen_count;
	uint16_t port;
	size_t buffer_size;	   /* of each socket, each way */
	struct udp_policy *policy; /* NULL if every device may carry data; outlives the rails */
};

/* Logs the cause of any failure. */
int udp_open(struct rail **home, const struct udp_settings *settings);
/* Takes address, prefix and speed from @info. To be closed before @home. NULL: no memory. */
struct rail *udp_open_interface(struct rail *home, const char *name, int ifindex,
				const struct rail_info *info, unsigned mtu);

enum udp_cover { COVER_NONE, COVER_WILDCARD, COVER_LISTED };

/* How these settings listen on @ip, given that it is one of this host's. */
enum udp_cover udp_covers(const struct udp_settings *settings, const struct ip *ip);
