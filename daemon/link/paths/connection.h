/* A connection: what one handshake began between two nodes. It holds the paths, the packet numbers
 * and the present session, and carries the streams of its link. Both ends drop it as a whole, so
 * they never disagree on a part of it. Later handshakes only give it new sessions.
 *
 * It is told the time, and never calls its link. Code outside this folder reads the first block of
 * fields, and otherwise uses these calls. */
#pragma once

#include "daemon/link/handshake/handshaker.h"
#include "daemon/link/paths/path.h"
#include "daemon/link/paths/view.h"

struct connection {
	uint64_t id, node_id;
	struct ends ends; /* of the home path */
	struct session *session;
	uint64_t keyed_ns;	/* when it was last rekeyed, or 0 */
	uint64_t heard_ns;	/* when a packet last came, or 0 */
	uint64_t unanswered_ns; /* since when it has waited for any answer, or 0 */
	uint64_t stranded_ns;	/* since when data has had no path, or 0 */

	struct path_owner owner;
	struct path *lead; /* takes the frames that belong to no path */
	struct session *old_session;
	bool old_session_in_use; /* the last packet came under it */
	bool wake_due;		 /* the peer must be told to poll its devices */
	uint8_t path_count, next_path;
	uint64_t spread_bytes; /* of bulk, since next_path moved on */
	uint64_t shrunk_ns;
	const char *unpaired[GREETING_RAILS_MAX]; /* by our rail: why it has no path, or NULL */
	struct path paths[];			  /* the first is the home path */
};

/* Authentic packets that follow each other in every way, and so are handled as one. */
struct packet_train {
	struct session *session;
	struct header header; /* the first one's, but for ack_now */
	struct chunks bodies; /* none if the count is 0 */
};

enum train_result { TRAIN_TAKEN, TRAIN_MALFORMED, TRAIN_UNKNOWN_PATH };

/* Takes the result's session, unless it returns NULL: no memory, or no route. */
struct connection *connection_new(const struct handshake_result *result, struct rails *rails,
				  struct out_streams *out, struct in_streams *in);
/* Tells the streams nothing. */
void connection_free(struct connection *connection);
/* Takes the result's session. */
void connection_rekey(struct connection *connection, const struct handshake_result *result,
		      uint64_t now_ns);
/* Forgets the session before the present one, if @handshaker no longer has its key. */
void connection_follow_keys(struct connection *connection, const struct handshaker *handshaker);
/* Our rail at @index is about to go. */
void connection_lose_rail(struct connection *connection, size_t index);
/* Tries every path afresh. */
void connection_probe(struct connection *connection);
/* While the home path is silent, the @turn-th of the others that can carry a hello; or NULL. */
struct route *connection_detour(const struct connection *connection, unsigned turn);

enum train_result connection_receive(struct connection *connection,
				     const struct packet_train *train,
				     const struct arrival *arrival, uint64_t now_ns);
/* Sends a bounded amount, and returns whether more could go at once. */
bool connection_send(struct connection *connection, uint64_t now_ns);
void connection_run_timers(struct connection *connection, uint64_t peer_timeout_ns,
			   struct alarm *alarm);

/* The sum of @bytes_of over the paths that carry data. */
uint64_t connection_sum(const struct connection *connection,
			uint64_t (*bytes_of)(const struct recovery *recovery));
void connection_add_totals(const struct connection *connection, struct path_totals *totals);
/* Whether connection_probe() still waits for a verdict. */
bool connection_is_probing(const struct connection *connection);
/* Fills in at most CONNECTION_VIEWS_MAX, and returns how many. */
size_t connection_view(const struct connection *connection, struct path_view *views);
enum { CONNECTION_VIEWS_MAX = 2 * GREETING_RAILS_MAX + 1 };

/* For this folder: looks up the home path's route afresh, to the peer's @port. */
void connection_reroute(struct connection *connection, uint16_t port);
/* For this folder: picks the paths that carry data, once any has changed. */
void connection_choose_paths(struct connection *connection);

static inline bool connection_is_silent(const struct connection *connection)
{
	return connection->lead->silent;
}

/* Whether packets of PACKET_MIN bytes are known to cross. */
static inline bool connection_works(const struct connection *connection)
{
	return connection->lead->crossed && !connection->lead->silent;
}

static inline const struct rtt *connection_rtt(const struct connection *connection)
{
	return recovery_rtt(&connection->lead->recovery);
}
