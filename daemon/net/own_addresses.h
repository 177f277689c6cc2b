/* Works out which of this host's addresses stand for this node, under the [net] settings. */
#pragma once

#include "daemon/net/addresses.h"
#include "shm/node_addresses.h"

struct config;

struct node_addresses own_addresses(const struct addresses *host, const struct config *config,
				    bool network_is_open);
