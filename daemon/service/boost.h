/* daemon.boost, between scheduling groups. A nice value counts only within its group, and a service
 * is alone in its own: a control group or, where the cpu controller is off, an autogroup. */
#pragma once

struct config;

/* Sets the nice value of the autogroup, if this process leads its session. It may wait. */
void boost_autogroup(const struct config *config);
/* For root: sets the CPUWeight of the systemd unit @unit. A failure is only logged. */
void boost_unit(const char *unit, const struct config *config);
