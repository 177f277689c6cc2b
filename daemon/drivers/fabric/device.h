/* One libfabric device as a rail: a domain, an address vector and an endpoint for each channel.
 * The rail's address is the two endpoints' names, the priority one first. */
#pragma once

#include "daemon/drivers/driver.h"
#include "daemon/drivers/fabric/provider.h"

struct device_plan {
	const struct provider *provider;
	const struct fi_info *info;
	struct queue_depths depths;
	uint16_t port; /* of the priority endpoint, with data on the next; 0 for any */
	char name[RAIL_NAME_MAX];
	struct rail_info rail; /* ip, prefix_bits and speed_mbps */
};

/* Returns 0, or a negative libfabric error and in @step what it was doing. */
int device_open(struct rail **rail, const struct device_plan *plan, struct driver_host *host,
		const char **step);
