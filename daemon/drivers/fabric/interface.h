/* The kernel's view of an RDMA device whose libfabric address holds no IP address. */
#pragma once

#include <net/if.h>
#include <stdbool.h>

/* Finds the network interface on @device's first port: RoCE's Ethernet, or IPoIB. */
bool interface_of_device(char interface[IF_NAMESIZE], const char *device);
