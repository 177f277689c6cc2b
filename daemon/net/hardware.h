/* Loads the hardware drivers that net.drivers wants, and hosts them.
 *
 * A search may take a second, so it touches nothing but this struct and can run on a control
 * thread. The caller then moves what it found to the mesh. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/drivers/driver.h"
#include "daemon/net/devices.h"
#include "daemon/net/discovery.h"

enum { HARDWARE_DRIVERS = 2 };

struct hardware {
	struct devices devices; /* closed by the next search, which then lists what it found */

	struct driver_host host;
	struct config config;
	const struct survey *survey;
	struct rdma_ports ports_searched;
	void *modules[HARDWARE_DRIVERS];
	bool only_checks;
	const char *driver;
	unsigned usable_count; /* of that driver's devices */
};

/* Copies @config. @survey outlives @hardware, and stays as it is during a search. */
void hardware_init(struct hardware *hardware, const struct config *config,
		   const struct survey *survey);
/* Returns an error, with its cause logged, if a driver that net.drivers names has no device and
 * no port that may yet become active. With @only_check no device is left open. */
int hardware_search(struct hardware *hardware, bool only_check);
/* Whether a search could find more than the last did. @address_may_help: no hardware is in use, and
 * the host has a new address. */
bool hardware_may_have_grown(const struct hardware *hardware, bool address_may_help);
