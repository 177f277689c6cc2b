/* What is counted of flows. */
#pragma once

#include "daemon/base/counters.h"

#define FLOW_COUNTERS(X)                                                                           \
	X(flows_opened, TOTAL, "Flows that clients began")                                         \
	X(flows_failed, TOTAL, "Flows that ended with an error")                                   \
	X(flows_lost, TOTAL, "Flows that lost messages with no sender left to be told")            \
	X(flow_lost_bytes, TOTAL, "Bytes of those messages")                                       \
	X(flows_accepted, TOTAL, "Flows accepted for a client")                                    \
	X(flows_denied, TOTAL, "Flows refused by an allow list, or for naming another user")       \
	X(watches, GAUGE, "Watches on endpoints of this node")                                     \
	X(flow_confirmed_bytes, TOTAL, "Bytes that reached a receiver's queue, boxes aside")       \
	X(flow_delivered_bytes, TOTAL, "Bytes put in a client's queue, boxes aside")               \
	X(relayed_bytes, TOTAL, "Bytes that the daemon copied between local clients")              \
	X(fast_boxes_granted, TOTAL, "Fast boxes offered to local flows")                          \
	X(fast_boxes_recalled, TOTAL, "Idle fast boxes taken back for a busier flow")

struct flow_counters {
	FLOW_COUNTERS(COUNTER_FIELD)
};
