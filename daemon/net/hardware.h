/* Loads the hardware drivers that net.drivers wants, and hosts them. Both calls log the cause of a
 * failure, such as a driver that is named there and has no device. */
#pragma once

#include "daemon/drivers/driver.h"
#include "daemon/net/addresses.h"
#include "daemon/net/devices.h"

struct hardware {
	struct devices devices;
	struct driver_host host;
	/* The rest is for the host's callbacks. */
	const struct addresses *addresses;
	struct mesh *mesh; /* NULL while only checking */
	const char *driver;
	unsigned usable_count;
};

void hardware_init(struct hardware *hardware, const struct addresses *addresses);
/* Offers the devices to @mesh. */
int hardware_open(struct hardware *hardware, const struct config *config, struct mesh *mesh);
/* For a node with no key: looks for the named drivers' devices, and opens none. */
int hardware_check(struct hardware *hardware, const struct config *config);
