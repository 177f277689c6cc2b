/* Read-only views of endpoints and their flows, for reports. */
#pragma once

#include "daemon/base/counters.h"
#include "daemon/base/ip.h"

#include <sys/types.h>

struct clients;

struct endpoint_view {
	uint16_t port;
	pid_t pid; /* 0 if it is in another PID namespace */
	uid_t uid;
	bool exited; /* but its messages are still in flight */
	uint32_t out_flows, in_flows, out_boxes, in_boxes;
	uint64_t out_backlog, in_backlog; /* bytes unconfirmed; bytes unread */
	uint64_t memory;		  /* bytes charged to its user's quota */
};

enum flow_wait {
	FLOW_IDLE,
	FLOW_MOVING,
	FLOW_WAITS_FOR_NODE,
	FLOW_WAITS_FOR_PORT,
	FLOW_WAITS_FOR_RECEIVER,
	FLOW_WAITS_FOR_NETWORK,
	FLOW_WAITS_FOR_QUOTA,
	FLOW_FAILED,
};

struct flow_view {
	bool outgoing;
	struct ip node; /* none for this node */
	uint16_t port;
	bool boxed;
	uint64_t backlog;
	enum flow_wait wait;
	int error; /* a positive errno, if it failed */
};

struct clients_visitor {
	/* Returns whether to visit the endpoint's flows, which then come next. */
	bool (*endpoint)(struct clients_visitor *visitor, const struct endpoint_view *endpoint);
	void (*flow)(struct clients_visitor *visitor, const struct flow_view *flow);
};

void clients_visit(const struct clients *clients, struct clients_visitor *visitor);
void clients_visit_counters(const struct clients *clients, struct counter_visitor *visitor);
/* Bytes that have reached no receiver's queue yet. With @log_flows, logs each flow that has any. */
uint64_t clients_backlog(const struct clients *clients, bool log_flows);
