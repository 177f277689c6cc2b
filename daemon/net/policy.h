/* What the [net] settings allow. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/drivers/udp/udp.h"

/* Points into @config. */
struct udp_settings policy_udp_settings(const struct config *config);
bool policy_allows_driver(const struct config *config, enum net_driver driver);
/* Why a device may carry no data, or NULL if it may. @interface and @ip may be NULL. */
const char *policy_forbids(const struct config *config, const char *device, const char *interface,
			   const struct ip *ip);
