/* A feed whose publisher hands over, and whose subscribers join late, lag, stop for a while and
 * die. Each must get every message whole and in order, or be told how many it missed. */
#pragma once

#include "tests/sim/daemon.h"

extern const struct clients_script crash_feed;
