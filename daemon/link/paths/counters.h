/* What the connections of all links count. */
#pragma once

#include "daemon/base/counters.h"

#define PATH_COUNTERS(X)                                                                           \
	X(link_packets_sent, TOTAL, "Packets sent on links")                                       \
	X(link_packets_received, TOTAL, "Packets received on links, and authentic")                \
	X(link_acks_sent, TOTAL, "ACK frames sent")                                                \
	X(link_acks_received, TOTAL, "ACK frames received")                                        \
	X(link_fast_retransmits, TOTAL, "Packets taken for lost because later ones arrived")       \
	X(link_timeout_retransmits, TOTAL, "Tail probes sent because an ACK was overdue")          \
	X(link_duplicates, TOTAL, "Packets dropped because they had come before")                  \
	X(link_out_of_window, TOTAL, "Packets dropped as too old")                                 \
	X(link_rail_stalls, TOTAL, "Times that a rail had no room for a packet")                   \
	X(link_paths_lost, TOTAL, "Times that a working path fell silent")                         \
	X(link_window_high_bytes, GAUGE, "Most bytes ever in flight on one path")                  \
	X(link_window_high_packets, GAUGE, "Widest span of packets ever in flight on one path")

struct path_counters {
	PATH_COUNTERS(COUNTER_FIELD)
};
