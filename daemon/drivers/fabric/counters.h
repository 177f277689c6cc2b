/* What one libfabric rail counts. */
#pragma once

#include "daemon/base/counters.h"

#define FABRIC_COUNTERS(X)                                                                         \
	X(fabric_packets_sent, TOTAL, "Packets that a libfabric device accepted")                  \
	X(fabric_bytes_sent, TOTAL, "Bytes in those packets")                                      \
	X(fabric_priority_packets_sent, TOTAL, "Those of them on the priority endpoint")           \
	X(fabric_packets_received, TOTAL, "Packets from a libfabric device")                       \
	X(fabric_bytes_received, TOTAL, "Bytes in the packets from a libfabric device")            \
	X(fabric_send_stalls, TOTAL, "Times that a send queue had no credit left")                 \
	X(fabric_send_errors, TOTAL, "Packets lost because the device refused or failed them")     \
	X(fabric_receive_errors, TOTAL, "Packets lost because they arrived damaged or too long")   \
	X(fabric_unresolved_drops, TOTAL, "Packets lost because their address was not resolved")

struct fabric_counters {
	FABRIC_COUNTERS(COUNTER_FIELD)
};
