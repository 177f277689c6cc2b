/* What the streams of all links count. */
#pragma once

#include "daemon/base/counters.h"

#define STREAM_COUNTERS(X)                                                                         \
	X(link_chunks_sent, TOTAL, "Pieces of flows sent")                                         \
	X(link_chunks_received, TOTAL, "Pieces of flows received")                                 \
	X(link_chunks_resent, TOTAL, "Pieces of flows sent again, tail probes included")           \
	X(link_bytes_sent, TOTAL, "Bytes of flows sent, not counting resends")                     \
	X(link_bytes_received, TOTAL, "Bytes of flows received in order")                          \
	X(link_beyond_credit, TOTAL, "Pieces of flows dropped because they had no credit")

struct stream_counters {
	STREAM_COUNTERS(COUNTER_FIELD)
};
