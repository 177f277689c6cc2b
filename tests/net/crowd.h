/* A link that one user has filled with many flows, and a second user who wants a little of it. */
#pragma once

#include "tests/net/wire.h"

struct crowd {
	struct bottleneck path;
	_Atomic uint64_t received_bytes; /* by the crowd's flows */
};

/* Returns once each of @flows, all of one user who is not root, has delivered something. */
struct crowd *crowd_start(unsigned rate_mbit, unsigned flows);
/* The median of @count round trips of 1 KiB, by this process's user. */
double crowd_round_trip_ms(const struct crowd *crowd, unsigned count);
