/* The kernel's view of an RDMA device whose libfabric address holds no IP address. */
#pragma once

#include <net/if.h>
#include <stdbool.h>
#include <stdint.h>

/* Finds the network interface on @device's first port: RoCE's Ethernet, or IPoIB. */
bool interface_of_device(char interface[IF_NAMESIZE], const char *device);
/* That port's rate, or 0 if unknown. libfabric 1.17 knows none beyond EDR, nor a width of 2. */
uint32_t interface_port_speed_mbps(const char *device);
