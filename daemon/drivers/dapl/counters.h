/* The uDAPL driver's counters. */
#pragma once

#include "daemon/base/counters.h"

#define DAPL_COUNTERS(X)                                                                           \
	X(dapl_sent_messages, TOTAL, "Packets sent over uDAPL by send and receive")                \
	X(dapl_sent_eager, TOTAL, "Packets written into a peer's eager RDMA ring")                 \
	X(dapl_sent_bulk, TOTAL, "Packets sent in pipelined RDMA writes")                          \
	X(dapl_bulk_writes, TOTAL, "Pipelined RDMA writes, each of a burst of packets")            \
	X(dapl_received_messages, TOTAL, "Packets received over uDAPL by send and receive")        \
	X(dapl_received_eager, TOTAL, "Packets read from an eager RDMA ring")                      \
	X(dapl_received_bulk, TOTAL, "Packets received in pipelined RDMA writes")                  \
	X(dapl_credit_messages, TOTAL, "Explicit credit messages sent")                            \
	X(dapl_credit_waits, TOTAL, "Sends put off for lack of credit or send queue room")         \
	X(dapl_buffer_waits, TOTAL, "Sends put off for lack of a registered buffer")               \
	X(dapl_dropped, TOTAL, "Packets dropped between attempts to connect")                      \
	X(dapl_connects, TOTAL, "uDAPL connections established")                                   \
	X(dapl_connect_failures, TOTAL, "Attempts to connect that failed, timeouts included")      \
	X(dapl_connect_timeouts, TOTAL, "Attempts to connect that outlasted dapl.timeout")         \
	X(dapl_crossed_connects, TOTAL, "Connection requests that crossed one of ours")            \
	X(dapl_refused_requests, TOTAL, "Connection requests that came from no known peer")        \
	X(dapl_disconnects, TOTAL, "Established connections that broke or that the peer closed")   \
	X(dapl_protocol_errors, TOTAL, "Connections closed because the peer broke the protocol")   \
	X(dapl_overflows, TOTAL, "Overflows of an event dispatcher")                               \
	X(dapl_adapter_errors, TOTAL,                                                              \
	  "Faults that an adapter reported, such as a port going down")                            \
	X(dapl_memory_errors, TOTAL, "Failures to register memory")                                \
	X(dapl_connections, GAUGE, "uDAPL connections, with those being made and taken down")      \
	X(dapl_rings, GAUGE, "Eager RDMA rings granted to peers")                                  \
	X(dapl_buffers, GAUGE, "Registered send buffers")                                          \
	X(dapl_dispatcher_entries, GAUGE, "Length of all data event dispatchers together")

struct dapl_counters {
	DAPL_COUNTERS(COUNTER_FIELD)
};
