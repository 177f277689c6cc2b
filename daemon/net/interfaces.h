/* One UDP rail for each kernel interface that is up, at its first address that the settings
 * allow. */
#pragma once

#include "daemon/net/addresses.h"
#include "daemon/net/devices.h"

struct config;

/* Brings @interfaces in line with @addresses. A rail that has not changed is left alone. */
void interfaces_sync(struct devices *interfaces, struct mesh *mesh, struct rail *home,
		     const struct addresses *addresses, const struct config *config);
