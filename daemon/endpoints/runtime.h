/* Handles on the parts of one data loop that endpoints, and all above them, use. */
#pragma once

#include <stdint.h>

struct runtime {
	const struct config *config; /* a reload changes it in place */
	struct event_base *events;
	struct ledger *ledger;
	struct quotas *quotas;
	struct reclaim *reclaim;
	struct ports *ports;
	const struct node_addresses *addresses; /* NULL until the network is open */
	struct job_queue *closer;		/* for clients' files, and reading limits */
	uint64_t now_ns;			/* when this turn began */
};
