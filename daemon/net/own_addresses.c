#include "daemon/net/own_addresses.h"

#include "daemon/net/policy.h"

static void add(struct node_addresses *own, const struct ip *ip)
{
	if (own->count < NODE_ADDRESSES_MAX && !node_addresses_include(own, ip->bytes))
		memcpy(own->ips[own->count++], ip->bytes, sizeof(ip->bytes));
}

/* Any address that peers can reach will do, since a handshake finds the other paths. */
static bool can_be_reached(const struct host_address *address, const struct config *config)
{
	return (address->flags & (IFF_LOOPBACK | IFF_RUNNING)) == IFF_RUNNING &&
	       !ip_is_link_local(&address->ip) &&
	       !policy_forbids(config, address->interface, NULL, &address->ip);
}

struct node_addresses own_addresses(const struct addresses *host, const struct config *config,
				    bool network_is_open)
{
	static const struct ip loopback_net = { { [10] = 0xff, [11] = 0xff, [12] = 127 } };
	static const struct ip any_v4 = { { [10] = 0xff, [11] = 0xff } };
	struct udp_settings udp = policy_udp_settings(config);
	struct node_addresses own = { 0 };

	for (size_t i = 0; i < udp.listen_count; i++)
		if (!ip_is_none(&udp.listen[i]) && !ip_equal(&udp.listen[i], &any_v4))
			add(&own, &udp.listen[i]);
	/* The kernel lists physical interfaces before the bridges of containers. */
	for (size_t i = 0; i < host->count; i++)
		if (can_be_reached(&host->items[i], config))
			add(&own, &host->items[i].ip);
	own.first_is_reachable = network_is_open && own.count;
	own.has_loopback_net = udp_covers(&udp, &loopback_net) == COVER_WILDCARD;
	for (size_t i = 0; i < host->count; i++)
		if (udp_covers(&udp, &host->items[i].ip) != COVER_NONE)
			add(&own, &host->items[i].ip);
	return own;
}
