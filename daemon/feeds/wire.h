/* What feeds put into the streams between nodes. docs/feeds.md defines it. */
#pragma once

#include "daemon/link/stream.h"

enum lease_term { LEASE_MIRROR, LEASE_WANTS_OLDEST };

enum data_term {
	DATA_GENERATION,
	DATA_START_POSITION,
	DATA_START_SEQUENCE,
	DATA_LOG_BYTES,
	DATA_MAX_LAG_MS,
};

/* A lease's bytes are a series of these, little-endian. */
struct progress_report {
	uint64_t lag, missed;
	uint32_t gaps, left_behind;
};

/* Refuses an offer, or lets go of a stream, and hears no more of it. */
static inline void in_stream_refuse(struct in_stream *stream, int error)
{
	in_stream_end(stream, &(struct stream_verdict){ .error = error }, NULL);
}
