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

/* A walk over all endpoints, a slice at a time; between slices they may come and go. There is one
 * walk at a time. The caller sets the three calls. */
struct flow_walk {
	/* Returns whether to visit the endpoint. Then come its flows, and last their sums. */
	bool (*enter)(struct flow_walk *walk, const struct endpoint_view *endpoint);
	void (*flow)(struct flow_walk *walk, const struct flow_view *flow);
	void (*leave)(struct flow_walk *walk, const struct endpoint_view *endpoint);

	struct endpoints *endpoints;
	uint64_t incarnation; /* of the endpoint that has been entered */
	uint32_t out_slot, in_slot;
	struct endpoint_view view;
};

void flow_walk_begin(struct flow_walk *walk, struct endpoints *endpoints);
/* Visits one slice. Returns whether there is more. */
bool flow_walk_step(struct flow_walk *walk);

/* Bytes that have reached no receiver's queue yet. With @log_flows, logs each flow that has any. */
uint64_t inspect_backlog(const struct endpoints *endpoints, bool log_flows);
