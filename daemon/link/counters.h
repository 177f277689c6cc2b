/* What the mesh counts. */
#pragma once

#include "daemon/base/counters.h"

#define LINK_COUNTERS(X)                                                                           \
	X(links, GAUGE, "Links to other nodes")                                                    \
	X(link_handshakes, TOTAL, "Handshakes that started a link afresh")                         \
	X(link_rekeys, TOTAL, "Handshakes that gave a live link new keys")                         \
	X(link_handshakes_ignored, TOTAL, "Handshake packets that were stale, crossed or stray")   \
	X(link_hellos_sent, TOTAL, "Hellos sent, repeats included")                                \
	X(link_timeouts, TOTAL, "Links that failed after net.peer_timeout")                        \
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
	X(link_window_high_packets, GAUGE, "Widest span of packets ever in flight on one path")    \
	X(link_bad_malformed, TOTAL, "Packets that could not be parsed")                           \
	X(link_bad_session, TOTAL, "Packets for an unknown session or path, as after a restart")   \
	X(link_bad_tag, TOTAL, "Packets of a link with a wrong tag")                               \
	X(link_bad_key, TOTAL, "Handshake packets that no key of ours opens")                      \
	X(link_bad_security, TOTAL, "Hellos from a node with another net.security")                \
	X(link_bad_version, TOTAL, "Handshakes with another protocol version")

struct link_counters {
	LINK_COUNTERS(COUNTER_FIELD)
};
