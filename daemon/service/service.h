/* The daemon's life: start, signals, reload, the watchdog and the two ways to end. */
#pragma once

#include "daemon/service/options.h"

/* Returns an exit code. */
int service_run(const struct options *options);
