/* The two things that need root when the daemon runs as its own user. The service does them
 * before each start and each reload. */
#pragma once

#include "daemon/service/options.h"

/* Copies net.key_file to the key copy, for the owner of the copy's folder, and gives the control
 * socket its group and mode. Mistakes in the settings or the keys are left for the daemon to
 * report. Returns an exit code. */
int prepare(const struct options *options);
