/* Finds and loads a hardware driver's module. */
#pragma once

#include "daemon/drivers/driver.h"

/* NULL: @why then says so in words, which last until the next call. A module is never unloaded,
 * since device libraries leave threads and exit handlers behind. */
const struct driver *driver_load(const char *name, const char **why);
