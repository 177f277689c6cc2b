#include "daemon/net/policy.h"
#include "daemon/config/device_list.h"

struct udp_settings policy_udp_settings(const struct config *config)
{
	return (struct udp_settings){
		.listen = config->net.listen.items,
		.listen_count = config->net.listen.count,
		.port = (uint16_t)config->net.port,
		.buffer_size = config->net.socket_buffer,
	};
}

bool policy_allows_driver(const struct config *config, enum net_driver driver)
{
	return !config->net.drivers || (config->net.drivers & driver);
}

static const char *lists_forbid(const struct config *config, const char *device,
				const char *interface, const struct ip *ip)
{
	if (device_is_listed(&config->net.exclude, device, interface, ip))
		return "it is in net.exclude";
	if (config->net.include.count &&
	    !device_is_listed(&config->net.include, device, interface, ip))
		return "it is not in net.include";
	return NULL;
}

const char *policy_forbids(const struct config *config, const char *device, const char *interface,
			   const struct ip *ip)
{
	struct udp_settings udp = policy_udp_settings(config);

	if (ip && ip_is_none(ip))
		ip = NULL;
	const char *why = lists_forbid(config, device, interface, ip);

	if (!why && (ip ? udp_covers(&udp, ip) == COVER_NONE : udp.listen_count > 0))
		return "its address is not in net.listen";
	return why;
}

bool policy_excludes(const struct config *config, const struct addresses *addresses,
		     const char *interface, const struct ip *ip)
{
	bool has_address = false;

	for (size_t i = 0; i < addresses->count; i++) {
		const struct host_address *at = &addresses->items[i];

		if (ip ? !ip_equal(&at->ip, ip)
		       : strcmp(at->interface, interface) != 0 || ip_is_link_local(&at->ip))
			continue;
		/* No packet crosses loopback on its way to another host's address there. */
		if (at->flags & IFF_LOOPBACK || !lists_forbid(config, at->interface, NULL, &at->ip))
			return false;
		has_address = true;
	}
	return has_address || lists_forbid(config, interface ?: "", NULL, ip);
}
