/* The libfabric providers that xport drives, and what each needs that fi_getinfo() does not say. */
#pragma once

#include "daemon/base/rail.h"

#include <rdma/fabric.h>

enum insertion {
	INSERTION_QUICK,    /* never waits for the network */
	INSERTION_BLOCKING, /* may wait a second for a neighbour's hardware address */
	INSERTION_EVENT,    /* would spin for ten seconds, so it is asked to report by event */
};

struct provider {
	const char *name;
	enum rail_kind kind;
	enum insertion insertion;
	bool hardware;
	bool socket_addresses;	  /* an endpoint is an IP address and a UDP port */
	bool prefix_on_wire;	  /* a send would transmit the prefix too, so it starts after it */
	bool limit_counts_prefix; /* max_msg_size includes the prefix, against fi_getinfo(3) */
	bool speed_in_mbps;	  /* not in bits per second, against fi_nic(3) */
	bool fabric_is_subnet;	  /* so a fabric's name finds only the first device on it */
	bool full_read_loses;	  /* before 2.1, a read that fills its array drops the next entry */
	const char *domain_suffix; /* follows the device's name */
};

struct queue_depths {
	size_t send, receive;
};

extern const struct provider provider_usnic, provider_verbs, provider_efa, provider_udp;

/* Lists the datagram devices that have queues of @depths, where 0 asks for nothing; or with
 * @source, the one at that address. NULL if there is none. Free it with fi_freeinfo(). */
struct fi_info *provider_find(const struct provider *provider, struct queue_depths depths,
			      const struct ip *source);

uint32_t provider_packet_max(const struct provider *provider, const struct fi_info *info);
/* 0 if unknown. */
uint32_t provider_speed_mbps(const struct provider *provider, const struct fi_info *info);
