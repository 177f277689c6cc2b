/* Finds and loads a hardware driver's module. */
#pragma once

#include "daemon/drivers/driver.h"

/* Sets what device libraries read from the environment. Call it before any other thread may. */
void driver_prepare_environment(void);
/* Loads the module into *@handle, unless that has it. NULL: @why then says so in words, which last
 * until the next call. */
const struct driver *driver_load(const char *name, void **handle, const char **why);
/* Once all its rails are closed. At exit a module stays, since libraries leave threads behind. */
void driver_unload(void **handle);
