/* Whether a list of device names and subnets covers a device. */
#pragma once

#include "daemon/config/lists.h"

#include <fnmatch.h>

/* @interface and @ip may be NULL. */
static inline bool device_matches(const struct device_match *match, const char *device,
				  const char *interface, const struct ip *ip)
{
	if (!match->name[0])
		return ip && ip_is_v4(ip) == ip_is_v4(&match->subnet) &&
		       ip_same_subnet(ip, &match->subnet, match->prefix_bits);
	return !fnmatch(match->name, device, 0) ||
	       (interface && !fnmatch(match->name, interface, 0));
}

static inline bool device_is_listed(const struct device_list *list, const char *device,
				    const char *interface, const struct ip *ip)
{
	for (size_t i = 0; i < list->count; i++)
		if (device_matches(&list->items[i], device, interface, ip))
			return true;
	return false;
}

/* Logs each item that covers nothing on this host now. That is no error, since one file may serve
 * many hosts and a device may come later. */
void device_list_warn_unmatched(const struct device_list *list, const char *setting);
