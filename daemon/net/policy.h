/* What the [net] settings allow. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/drivers/udp/udp.h"
#include "daemon/net/addresses.h"

/* Points into @config. */
struct udp_settings policy_udp_settings(const struct config *config);
bool policy_allows_driver(const struct config *config, enum net_driver driver);
/* Why a device may carry no data, or NULL if it may. @interface and @ip may be NULL. */
const char *policy_forbids(const struct config *config, const char *device, const char *interface,
			   const struct ip *ip);
/* For a struct udp_policy: whether net.include or net.exclude rule out @interface at all its
 * addresses, or else the address @ip. */
bool policy_excludes(const struct config *config, const struct addresses *addresses,
		     const char *interface, const struct ip *ip);
