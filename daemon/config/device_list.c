#include "daemon/config/device_list.h"
#include "daemon/base/log.h"

#include <glob.h>
#include <ifaddrs.h>
#include <string.h>

static bool matches_interface(const struct device_match *match, const struct ifaddrs *interfaces)
{
	for (const struct ifaddrs *at = interfaces; at; at = at->ifa_next) {
		struct ip ip;
		bool has_ip = at->ifa_addr && ip_from_sockaddr(&ip, at->ifa_addr);

		if (device_matches(match, at->ifa_name, NULL, has_ip ? &ip : NULL))
			return true;
	}
	return false;
}

static bool matches_rdma_device(const struct device_match *match)
{
	bool matched = false;
	glob_t found;

	if (glob("/sys/class/infiniband/*", GLOB_NOSORT, NULL, &found) != 0)
		return false;
	for (size_t i = 0; i < found.gl_pathc && !matched; i++)
		matched = device_matches(match, basename(found.gl_pathv[i]), NULL, NULL);
	globfree(&found);
	return matched;
}

void device_list_warn_unmatched(const struct device_list *list, const char *setting)
{
	struct ifaddrs *interfaces;

	if (!list->count || getifaddrs(&interfaces) < 0)
		return;
	for (size_t i = 0; i < list->count; i++) {
		const struct device_match *match = &list->items[i];

		if (matches_interface(match, interfaces) || matches_rdma_device(match))
			continue;
		if (*match->name)
			log_warning("%s: \"%s\" matches no interface or RDMA device of this host",
				    setting, match->name);
		else
			log_warning("%s: this host has no address in the subnet of %s", setting,
				    ip_format(&match->subnet).text);
	}
	freeifaddrs(interfaces);
}
