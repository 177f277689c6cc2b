/* Local and remote flows. Every message must arrive whole, once and in order. */
#pragma once

#include "tests/sim/daemon.h"

extern const struct clients_script crash_flows;
