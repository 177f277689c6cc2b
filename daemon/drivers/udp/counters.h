/* What kernel UDP counts. */
#pragma once

#include "daemon/base/counters.h"

#define UDP_COUNTERS(X)                                                                            \
	X(udp_packets_sent, TOTAL, "Packets handed to kernel UDP")                                 \
	X(udp_bytes_sent, TOTAL, "Bytes handed to kernel UDP")                                     \
	X(udp_send_calls, TOTAL, "System calls that sent UDP packets")                             \
	X(udp_bursts_sent, TOTAL, "Bursts of packets sent as one, with UDP_SEGMENT")               \
	X(udp_bursts_refused, TOTAL,                                                               \
	  "Bursts that the kernel refused, and that went packet by packet")                        \
	X(udp_send_stalls, TOTAL, "Sends that found a socket's buffer full, and took another")     \
	X(udp_too_big, TOTAL, "Packets not sent since they exceed the interface's MTU")            \
	X(udp_send_errors, TOTAL, "Packets not sent for lack of a route, or by a firewall's rule") \
	X(udp_packets_received, TOTAL, "Packets taken from kernel UDP")                            \
	X(udp_bytes_received, TOTAL, "Bytes taken from kernel UDP")                                \
	X(udp_receive_calls, TOTAL, "System calls that received UDP packets")                      \
	X(udp_bursts_received, TOTAL, "Bursts of packets received as one, with UDP_GRO")           \
	X(udp_shortcuts, TOTAL, "Times that the busiest peer was given a socket of its own")       \
	X(udp_receive_drops, TOTAL, "Packets or bursts that the kernel dropped at the socket")

struct udp_counters {
	UDP_COUNTERS(COUNTER_FIELD)
};
