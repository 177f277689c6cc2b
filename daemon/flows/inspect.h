/* Read-only views of endpoints and their flows, for reports. */
#pragma once

#include "daemon/flows/flow_view.h"

#include <sys/types.h>

struct endpoints;

struct endpoint_view {
	uint16_t port;
	pid_t pid; /* 0 if it is in another PID namespace */
	uid_t uid;
	bool exited; /* but its messages are still in flight */
	uint32_t out_flows, in_flows, out_boxes, in_boxes;
	uint64_t out_backlog, in_backlog; /* bytes unconfirmed; bytes unread */
	uint64_t memory;		  /* bytes charged to its user's quota */
};

struct flow_visitor {
	/* Returns whether to visit the endpoint's flows, which then come next. */
	bool (*endpoint)(struct flow_visitor *visitor, const struct endpoint_view *endpoint);
	void (*flow)(struct flow_visitor *visitor, const struct flow_view *flow);
};

void inspect_flows(const struct endpoints *endpoints, struct flow_visitor *visitor);
/* Bytes that have reached no receiver's queue yet. With @log_flows, logs each flow that has any. */
uint64_t inspect_backlog(const struct endpoints *endpoints, bool log_flows);
