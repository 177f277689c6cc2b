/* Logs messages that were lost with no sender left to be told. Any user can cause that, so only a
 * few lines are written in each period, and then one that sums up the rest. */
#pragma once

#include "daemon/base/ip.h"
#include "daemon/base/timer.h"
#include "daemon/flows/counters.h"

struct loss {
	uint64_t bytes;
	uint32_t from_uid;
	struct ip from, to; /* none for this node */
	uint16_t from_port, to_port;
	int error; /* 0: the receiver closed in good order */
};

struct loss_log {
	struct flow_counters *counters;
	unsigned lines; /* in this period */
	uint64_t unlogged_flows, unlogged_bytes;
	struct event period;
};

void loss_log_init(struct loss_log *log, struct event_base *events, struct flow_counters *counters);
void loss_log_destroy(struct loss_log *log);
/* Does nothing if no bytes were lost. */
void loss_log_add(struct loss_log *log, const struct loss *loss);
