/* A snapshot of the state of this host's RDMA ports, from sysfs. Every supported device shows
 * there, so no device library has to be loaded to learn that there is nothing to use. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { RDMA_PORTS_MAX = 64, RDMA_PORT_NAME_MAX = 80 };

struct rdma_ports {
	size_t inactive_count, active_count;
	char active[RDMA_PORTS_MAX][RDMA_PORT_NAME_MAX];
};

/* It waits for the devices' firmware. */
void rdma_ports_load(struct rdma_ports *ports);
/* Whether a port is active in @now that was not in @before. */
bool rdma_ports_gained(const struct rdma_ports *now, const struct rdma_ports *before);
