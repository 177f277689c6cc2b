/* Read-only views of the mesh, for operators. A view and its strings last until its visit returns.
 * Times are on the mesh's clock, and 0 means never. */
#pragma once

#include "daemon/link/handshake/bad_sources.h"
#include "daemon/link/mesh.h"
#include "daemon/link/paths/view.h"

enum peer_state {
	PEER_CONNECTING,
	PEER_UP,
	PEER_DOWN, /* silent, or refused; last_error says which */
};

struct peer_view {
	struct ip ip;
	enum peer_state state;
	bool has_answered; /* ever, so that there is a node at this address */
	bool pinging;	   /* mesh_ping() has not yet got a fresh verdict for every path */
	uint64_t rtt_ns;
	uint64_t heard_ns;
	struct path_totals totals;
	uint64_t handshakes;
	uint64_t bytes_sent, bytes_received; /* of flows */
	uint64_t bytes_queued;		     /* not yet confirmed */
	uint64_t window_bytes;
	uint32_t streams_out, streams_in;
	const char *last_error; /* or NULL */
	uint64_t last_error_ns;
	const char *key_fingerprint; /* NULL in clear text, and until met */
	/* The first is the one that the hello took. A rail that found no partner is listed too,
	 * as silent, with no remote address and with the reason. */
	const struct path_view *paths;
	size_t path_count;
};

/* Either member may be NULL. */
struct mesh_visitor {
	void (*peer)(struct mesh_visitor *visitor, const struct peer_view *peer);
	void (*bad_source)(struct mesh_visitor *visitor, const struct bad_source_view *source);
	size_t cursor; /* starts at 0 */
};

/* Visits a slice of the peers, and after the last the bad sources. Returns whether there is more.
 */
bool mesh_inspect_slice(const struct mesh *mesh, struct mesh_visitor *visitor);
