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

const char *policy_forbids(const struct config *config, const char *device, const char *interface,
			   const struct ip *ip)
{
	struct udp_settings udp = policy_udp_settings(config);

	if (ip && ip_is_none(ip))
		ip = NULL;
	if (device_is_listed(&config->net.exclude, device, interface, ip))
		return "it is in net.exclude";
	if (config->net.include.count &&
	    !device_is_listed(&config->net.include, device, interface, ip))
		return "it is not in net.include";
	if (ip ? udp_covers(&udp, ip) == COVER_NONE : udp.listen_count > 0)
		return "its address is not in net.listen";
	return NULL;
}
