/* What handshakes count, and the packets that were refused. */
#pragma once

#include "daemon/base/counters.h"

#define HANDSHAKE_COUNTERS(X)                                                                      \
	X(link_handshakes, TOTAL, "Handshakes that started a link afresh")                         \
	X(link_rekeys, TOTAL, "Handshakes that gave a live link new keys")                         \
	X(link_handshakes_ignored, TOTAL, "Handshake packets that were stale, crossed or stray")   \
	X(link_hellos_sent, TOTAL, "Hellos sent, repeats included")                                \
	X(link_hellos_waiting, GAUGE, "Hellos held back because too many have gone unanswered")    \
	X(link_hellos_shed, TOTAL, "Hellos dropped unread because too many have led nowhere")      \
	X(link_bad_malformed, TOTAL, "Packets that could not be parsed")                           \
	X(link_bad_session, TOTAL, "Packets for an unknown session or path, as after a restart")   \
	X(link_bad_tag, TOTAL, "Packets of a link with a wrong tag")                               \
	X(link_bad_key, TOTAL, "Handshake packets that no key of ours opens")                      \
	X(link_bad_security, TOTAL, "Hellos from a node with another net.security")                \
	X(link_bad_version, TOTAL, "Handshakes with another protocol version")

struct handshake_counters {
	HANDSHAKE_COUNTERS(COUNTER_FIELD)
};
