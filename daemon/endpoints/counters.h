/* What is counted of endpoints. */
#pragma once

#include "daemon/base/counters.h"

#define ENDPOINT_COUNTERS(X)                                                                       \
	X(attaches, TOTAL, "Endpoints that attached")                                              \
	X(attaches_refused, TOTAL, "Requests to attach that were refused")                         \
	X(endpoints_restored, TOTAL, "Endpoints taken over from an earlier daemon")                \
	X(client_faults, TOTAL, "Times that a client broke the protocol")                          \
	X(client_wakeups, TOTAL, "Times that a sleeping client was woken")

struct endpoint_counters {
	ENDPOINT_COUNTERS(COUNTER_FIELD)
};
