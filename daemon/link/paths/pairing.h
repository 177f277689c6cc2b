/* Which rail of one node talks to which of another. Both nodes work it out from the same two
 * greetings, so they agree. */
#pragma once

#include "daemon/base/ip.h"
#include "proto/packet.h"

enum { NO_RAIL = -1, PATHS_MAX = GREETING_RAILS_MAX + 1 };

enum side { SIDE_INITIATOR, SIDE_RESPONDER };

struct pairing_end {
	const struct greeting *greeting;
	struct ip home; /* its address in the handshake */
};

struct pair {
	uint8_t id;
	int8_t rails[2]; /* by side; the home pair's may be NO_RAIL */
	uint64_t rank;	 /* the best working paths carry the data */
};

struct pairing {
	struct pair pairs[PATHS_MAX]; /* the first is the home pair, which the hello took */
	size_t count;
	const char *unpaired[2][GREETING_RAILS_MAX]; /* why a rail has no partner, or NULL */
};

void pairing_solve(struct pairing *pairing, const struct pairing_end ends[2]);
