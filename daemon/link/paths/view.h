/* What operators are shown of a path. Times are on the mesh's clock, and 0 means never. */
#pragma once

#include "daemon/base/rail.h"

enum path_verdict {
	PATH_PROBING,
	PATH_REACHABLE,
	PATH_MTU_TOO_SMALL, /* works, but only at packet_size, which is below packet_max */
	PATH_SILENT,
	PATH_VERSION_MISMATCH,
};

/* What has happened on all the paths to one peer. */
struct path_totals {
	uint64_t packets_sent, packets_lost, packets_received, duplicates, tail_probes, paths_lost;
};

struct path_view {
	const struct rail *rail;
	struct ip local, remote; /* none where unknown, or the device has no IP address */
	enum path_verdict verdict;
	const char *unused; /* why it carries no data, in words; NULL if it does */
	uint32_t packet_size, packet_max;
	uint64_t rtt_ns; /* 0 until measured */
	uint64_t heard_ns;
	uint64_t packets_sent, packets_lost, bytes_sent;
};
