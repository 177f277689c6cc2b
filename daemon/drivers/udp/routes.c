#include "daemon/drivers/udp/routes.h"
#include "daemon/drivers/udp/routing.h"

#include <net/ethernet.h>

static const struct ip any_address;

const struct udp_socket *routes_listener_at(const struct routes *routes, const struct ip *ip)
{
	for (size_t i = 0; i < routes->listener_count; i++) {
		const struct udp_socket *sock = &routes->listeners[i];

		if (ip_is_none(&sock->ip) ? sock->reach & reach_of(ip) : ip_equal(&sock->ip, ip))
			return sock;
	}
	return NULL;
}

/* The listener whose address shares the longest prefix with @to. */
static const struct udp_socket *listener_nearest(const struct routes *routes, const struct ip *to)
{
	for (int bits = 128; bits >= 0; bits--) {
		for (size_t i = 0; i < routes->listener_count; i++) {
			const struct udp_socket *sock = &routes->listeners[i];

			if ((sock->reach & reach_of(to)) && ip_same_subnet(&sock->ip, to, bits))
				return sock;
		}
	}
	return NULL;
}

static bool covers(const struct interface *interface, const struct ip *ip)
{
	return ip_same_subnet(&interface->info->ip, ip, interface->info->prefix_bits);
}

/* Of several interfaces in one subnet the kernel takes the first, whatever the source address, and
 * even without a carrier. Returns the one to take instead, or NULL if the kernel's will do. */
static const struct interface *better_interface(const struct routes *routes,
						const struct kernel_route *usual,
						const struct ip *from, const struct ip *to)
{
	const struct interface *interface, *best = NULL;
	const struct ip *source = ip_is_none(from) ? &usual->source : from;

	TAILQ_FOREACH(interface, &routes->interfaces, entry)
		if (covers(interface, to) && covers(interface, &usual->source) &&
		    (!best || ip_equal(&interface->info->ip, source)))
			best = interface;
	return best && !usual->is_local && best->ifindex != usual->ifindex ? best : NULL;
}

/* The peer will answer to the source, so it must be an address that we listen on. */
static bool choose_listener(const struct routes *routes, const struct ip *from, const struct ip *to,
			    struct egress *egress)
{
	if (!ip_is_none(from))
		egress->source = *from;
	if (!ip_is_none(&egress->source))
		egress->listener = routes_listener_at(routes, &egress->source);
	if (!ip_is_none(from))
		return egress->listener && reach_of(from) == reach_of(to) &&
		       routing_is_local(routes->netlink_fd, from);
	if (!egress->listener) {
		egress->listener = listener_nearest(routes, to);
		egress->source = egress->listener ? egress->listener->ip : any_address;
	}
	return egress->listener;
}

bool routes_choose(const struct routes *routes, const struct ip *from, const struct ip *to,
		   struct egress *egress)
{
	struct udp_policy *policy = routes->policy;
	struct kernel_route usual, route;

	routing_find(routes->netlink_fd, &any_address, to, &usual);
	const struct interface *better = better_interface(routes, &usual, from, to);

	*egress = (struct egress){ .source = better ? better->info->ip : usual.source };
	if (!choose_listener(routes, from, to, egress))
		return false;
	bool is_routed = routing_find(routes->netlink_fd, &egress->source, to, &route);

	egress->mtu = is_routed ? route.mtu : ETHERMTU;
	egress->ifindex = better ? better->ifindex : 0;
	if (!policy || route.is_local)
		return true;
	/* Held to its interface, so that it does not follow the default route to an excluded one
	 * when this one goes down. The peer's packets come in where the source address is. */
	egress->ifindex = egress->ifindex ?: route.ifindex;
	egress->excluded = !is_routed || policy->excludes(policy, NULL, &egress->source) ||
			   (!better && policy->excludes(policy, route.interface, NULL));
	return true;
}
