/* A stream takes a flow's bytes from its sender's queue to its receiver's. Between nodes the mesh
 * provides it; within one the relay does, by the same contract (daemon/link/stream.h). So opening,
 * credit, ending and resuming after a restart are written once. */
#pragma once

#include "daemon/base/list.h"
#include "daemon/flows/counters.h"
#include "daemon/link/stream.h"

struct stream_ops {
	void (*extend)(struct out_stream *stream, uint64_t end);
	void (*renew)(struct out_stream *stream);
	void (*close)(struct out_stream *stream, enum stream_ending ending);
	enum stream_wait (*wait)(const struct out_stream *stream);
	uint64_t (*window)(const struct out_stream *stream);

	void (*hold)(struct in_stream *stream, void *flow);
	void (*queue)(struct in_stream *stream);
	void (*accept)(struct in_stream *stream, const struct stream_accept *accept, void *flow);
	void (*grant)(struct in_stream *stream, uint64_t position);
	void (*end)(struct in_stream *stream, const struct stream_verdict *verdict, void *flow);
	void (*drop)(struct in_stream *stream);
};

extern const struct stream_ops mesh_ops, relay_ops;

struct relay {
	struct stream_host *host;
	uint64_t node_id;
	TAILQ_HEAD(, relay_stream) busy;
	LIST_HEAD(, relay_stream) all;
	struct flow_counters *counters;
};

void relay_init(struct relay *relay, struct stream_host *host, uint64_t node_id,
		struct flow_counters *counters);
void relay_destroy(struct relay *relay);
/* Its offer reaches the host from the address "none". NULL: no memory. */
struct out_stream *relay_open(struct relay *relay, const struct stream_offer *offer, void *flow);
/* Does a bounded amount of work for each stream that has any, and returns whether one had. */
bool relay_turn(struct relay *relay);

static inline bool relay_is_idle(const struct relay *relay)
{
	return TAILQ_EMPTY(&relay->busy);
}
