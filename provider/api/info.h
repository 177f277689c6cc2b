/* fi_getinfo(): what the provider offers, and whether it can work here at all. */
#pragma once

#include <rdma/fabric.h>

int info_get(uint32_t version, const char *node, const char *service, uint64_t flags,
	     const struct fi_info *hints, struct fi_info **info);
