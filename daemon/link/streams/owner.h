/* All that streams know of the link that they belong to, which embeds this. */
#pragma once

#include "daemon/link/streams/contract.h"
#include "daemon/link/streams/counters.h"

struct streams_owner {
	struct stream_host *host;
	struct stream_counters *counters;
	/* The streams have something to send, or to reap. */
	void (*wake)(struct streams_owner *owner);
	/* The congestion window, and what out_stream_window() returns. */
	uint64_t (*window_bytes)(const struct streams_owner *owner);
	uint64_t (*pipe_bytes)(const struct streams_owner *owner);
};
