/* What a report shows of one flow. */
#pragma once

#include "daemon/base/ip.h"

/* Below this, a backlog is just messages in passing. */
enum { FLOW_STALL_BYTES = 256 << 10 };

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
	uint32_t sender_uid; /* of an incoming flow */
	uint64_t box_bytes;  /* 0 if it has no box */
	uint64_t backlog;
	uint64_t unconfirmed; /* the part of it that has reached no receiver's queue */
	enum flow_wait wait;
	int error; /* a positive errno, if it failed */
};
