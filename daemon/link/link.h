/* A link: all that this node has to do with one address of another.
 *
 * It outlives its *connections*. A connection is born of one handshake, and holds the paths,
 * the packet numbers and the streams' ids. Both ends drop it as a whole, so they never disagree on
 * a part of it. Later handshakes only give it new sessions. */
#pragma once

#include "daemon/link/handshake/session.h"
#include "daemon/link/paths/pairing.h"
#include "daemon/link/paths/path.h"
#include "daemon/link/streams/in_streams.h"
#include "daemon/link/streams/out_streams.h"

struct link {
	struct mesh *mesh;
	TAILQ_ENTRY(link) ready_entry;
	bool is_ready, timer_fired;
	uint64_t turn; /* the mesh's, when it last ran */
	struct timer timer;
	uint64_t wake_ns; /* the timer's next value, while it is being worked out */

	uint64_t connection; /* 0: none, and then there are no sessions and no paths */
	struct session *session;
	struct path *paths; /* the first is the home path */
	struct path *lead;  /* takes the frames that belong to no path */
	uint8_t path_count, next_path;
	uint64_t spread_bytes; /* of bulk, since next_path moved on */
	bool udp_data;
	bool wake_due; /* the peer must be told to poll its devices */
	struct streams_owner streams_owner;
	struct out_streams out;
	struct in_streams in;

	uint64_t heard_ns;
	uint64_t unanswered_ns; /* since when we have waited for any answer, or 0 */
	uint64_t stranded_ns;	/* since when data has had no path, or 0 */
	uint64_t data_ns;	/* when a flow's bytes last came, or waited to go */
	uint64_t idle_ns;	/* since when nobody has wanted it, or 0 */
	uint64_t shrunk_ns;

	struct hello *hello; /* our handshake in progress */
	struct session *old_session;
	uint64_t keyed_ns;
	uint64_t serial;	 /* the mesh's, when the connection began */
	bool has_heard;		 /* a packet has come in this connection */
	bool old_session_in_use; /* the last one came under it */
	bool wants_keys, wants_connection;
	bool dial_asked, ping_asked, was_pinged;
	uint64_t dial_until_ns, ping_until_ns;

	struct ip remote, local; /* @local is none until a handshake has shown it */
	struct route *route;	 /* between them; the home path borrows it */
	uint64_t node_id;
	LIST_ENTRY(link) ip_entry, node_entry;
	bool is_down, wrong_version;
	const char *last_error;
	uint64_t last_error_ns;
	const char *unpaired[MESH_RAILS_MAX]; /* by the mesh's rail: why it has no path, or NULL */
	uint64_t packets_sent, packets_lost;
};

/* What a handshake settled. */
struct meeting {
	enum side side; /* ours */
	struct ip local;
	uint64_t connection;
	const struct greeting *ours, *theirs;
	uint64_t rtt_guess_ns;
};

/* The link between two addresses. With @local none, the best link to @remote; otherwise one whose
 * own address is not yet known also matches. */
struct link *link_find(const struct mesh *mesh, const struct ip *local, const struct ip *remote);
/* Another link to the same remote address. */
struct link *link_find_sibling(const struct link *link);
struct link *link_find_connection(const struct mesh *mesh, uint64_t node_id, uint64_t connection);
/* Finds or makes. NULL: no memory. */
struct link *link_get(struct mesh *mesh, const struct ip *local, const struct ip *remote);
/* With no callbacks. */
void link_free(struct link *link);

/* Each takes @session. False: no memory, and there is no connection. */
bool link_begin_connection(struct link *link, struct session *session,
			   const struct meeting *meeting);
void link_rekey(struct link *link, struct session *session);
/* Streams wait for the next one. in_lost() says @error, unless that is negative. */
void link_end_connection(struct link *link, int error);
/* The mesh's rail at @index is about to go. */
void link_lose_rail(struct link *link, size_t index);
void link_set_error(struct link *link, const char *error);

/* Call after a path's state has changed. */
void link_choose_paths(struct link *link);
uint64_t link_window_bytes(const struct link *link);

/* One turn: timers, then sending. It may free the link. */
void link_run(struct link *link);

static inline struct link *link_of_timer(struct timer *timer)
{
	return CONTAINER_OF(timer, struct link, timer);
}

/* Gives @link a turn soon. */
static inline void link_touch(struct link *link)
{
	if (!link->is_ready)
		TAILQ_INSERT_TAIL(&link->mesh->ready, link, ready_entry);
	link->is_ready = true;
}

static inline void link_untouch(struct link *link)
{
	if (link->is_ready)
		TAILQ_REMOVE(&link->mesh->ready, link, ready_entry);
	link->is_ready = false;
}

static inline void link_wake_by(struct link *link, uint64_t due_ns)
{
	link->wake_ns = MIN(link->wake_ns, due_ns);
}

/* Every timer is one call of this, in each turn. If @due_ns has come, the caller must act so that
 * it does not come again, and the link gets another turn. Otherwise it wakes by then. */
static inline bool link_due(struct link *link, uint64_t due_ns)
{
	if (due_ns <= link->mesh->now_ns) {
		link_touch(link);
		return true;
	}
	link_wake_by(link, due_ns);
	return false;
}

static inline bool link_has_streams(const struct link *link)
{
	return out_streams_count(&link->out) || in_streams_count(&link->in);
}

/* The longest pause between tries at a silent peer. */
static inline uint64_t link_retry_ns(const struct link *link)
{
	return MIN(MSEC(250), link->mesh->settings.peer_timeout_ns / 16);
}

static inline uint64_t link_keepalive_ns(const struct link *link)
{
	return link->mesh->settings.peer_timeout_ns / 4;
}
