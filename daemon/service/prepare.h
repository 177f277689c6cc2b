/* What needs root when the daemon runs as its own user. The service does it
 * before each start and each reload. */
#pragma once

#include "daemon/service/options.h"

/* Copies net.key_file to the key copy, for the owner of the copy's folder, gives the control
 * socket its group and mode, and the unit its weight. Mistakes in the settings or the keys are left
 * for the daemon to report. Returns an exit code. */
int prepare(const struct options *options);
