/* Read-only views of the network side, for operators. A view and its strings last until its visit
 * returns. */
#pragma once

#include "daemon/base/rail.h"
#include "daemon/net/net.h"

struct net_view {
	const char *closed; /* why no port is open, in words; NULL if one is */
	uint16_t port;
	const struct ip *listen; /* none at all: every address */
	size_t listen_count;
	const char *cipher; /* the library that seals packets; NULL in clear text */
	const char *const *key_fingerprints; /* the first is offered */
	size_t key_count;
};

struct rail_view {
	const char *driver;	 /* "udp", "fabric" or "dapl" */
	const char *device;	 /* "" where the whole driver is unused */
	const struct rail *rail; /* NULL if none was opened */
	const char *unused;	 /* why it may carry no data, in words; NULL if it may */
};

struct net_visitor {
	void (*net)(struct net_visitor *visitor, const struct net_view *net);
	void (*rail)(struct net_visitor *visitor, const struct rail_view *rail);
};

void net_inspect(const struct net *net, struct net_visitor *visitor);
