/* A link: all that this node has to do with one address of another. It holds the streams, and
 * outlives the connections that carry them.
 *
 * link.c keeps the table of links, connect.c shakes hands for them, and upkeep.c gives them their
 * turns. Each calls only the files before it. */
#pragma once

#include "daemon/link/handshake/initiator.h"
#include "daemon/link/handshake/meter.h"
#include "daemon/link/mesh.h"
#include "daemon/link/paths/connection.h"
#include "daemon/link/timers.h"

enum { LINK_BUCKETS = 1024 };

#define LINK_COUNTERS(X)                                                                           \
	X(links, GAUGE, "Links to other nodes")                                                    \
	X(link_timeouts, TOTAL, "Links that failed after net.peer_timeout")

struct link_counters {
	LINK_COUNTERS(COUNTER_FIELD)
};

struct link_table {
	uint64_t now_ns; /* of the turn in progress; stale during the host's own calls */
	uint64_t turn;
	TAILQ_HEAD(, link) ready;
	struct timers timers; /* one for each link */
	struct mesh_settings settings;
	struct stream_host *host;
	struct rails *rails;
	struct handshaker *handshaker;
	struct meter *meter;
	struct token_bucket log_lines;
	struct link_counters counters;
	struct stream_counters stream_counters;
	LIST_HEAD(link_list, link) by_ip[LINK_BUCKETS], by_node[LINK_BUCKETS];
};

/* This node's attempt at a handshake. */
struct dial {
	bool has_prevailed; /* over a hello that crossed it */
	bool has_moved;	    /* the link's own address is no longer this host's */
	unsigned tries;
	uint64_t retry_ns, pause_ns;
	struct hello *hello; /* NULL until the meter has let one go */
	struct meter_entry turn;
};

struct link {
	struct link_table *table;
	TAILQ_ENTRY(link) ready_entry;
	bool is_ready, timer_fired;
	uint64_t turn; /* the table's, when it last ran */
	struct timer timer;

	struct connection *connection; /* or NULL */
	struct streams_owner streams_owner;
	struct out_streams out;
	struct in_streams in;
	uint32_t slots_failed; /* so far; 0 unless link_fail_streams() has more to do */

	struct dial dial;
	uint64_t user;		  /* whom the meter charges for a connection */
	uint64_t serial;	  /* the handshaker's, when the connection began */
	uint64_t calling_ns;	  /* since when it has waited for a connection, or 0 */
	uint64_t idle_ns;	  /* since when nobody has wanted it, or 0 */
	unsigned futile_welcomes; /* welcomes in a row, with no larger packet crossing */
	unsigned false_alarms;	  /* rekeys in quick succession, up to a limit */
	bool wants_keys, wants_connection;
	bool dial_asked, ping_asked, was_pinged;
	uint64_t dial_until_ns, ping_until_ns;

	struct ip remote, local; /* @local is none until a handshake has shown it */
	LIST_ENTRY(link) ip_entry, node_entry;
	bool is_down, wrong_version;
	const char *last_error;
	uint64_t last_error_ns;
	uint64_t heard_ns; /* these two: in connections that have ended */
	struct path_totals totals;
	uint64_t handshakes;
};

/* All but @table outlive it. Configure it before use. */
void link_table_init(struct link_table *table, struct stream_host *host, struct rails *rails,
		     struct handshaker *handshaker, struct meter *meter);
/* With no callbacks. */
void link_table_free(struct link_table *table);
void link_table_configure(struct link_table *table, const struct mesh_settings *settings);
/* These three void every hello that is under way. The keys have changed, a rail has been added, or
 * the rail at @index is about to go. */
void link_table_follow_keys(struct link_table *table);
void link_table_gain_rail(struct link_table *table);
void link_table_lose_rail(struct link_table *table, size_t index);

/* The link between @ends that belongs to the node @node_id, or may come to. One whose own address
 * is not yet known also matches. */
struct link *link_find(const struct link_table *table, const struct ends *ends, uint64_t node_id);
/* The best link to @remote, for the endpoint @incarnation there if that is not 0. */
struct link *link_find_to(const struct link_table *table, const struct ip *remote,
			  uint64_t incarnation);
struct link *link_find_connection(const struct link_table *table, uint64_t node_id, uint64_t id);
/* Another link to the same remote address. */
struct link *link_find_sibling(const struct link *link);
/* NULL: no memory. */
struct link *link_new(struct link_table *table, const struct ip *remote);
/* With no callbacks. */
void link_free(struct link *link);
/* Gives the streams of @from, which has no connection, to @into. Returns whether it was freed. */
bool link_merge(struct link *from, struct link *into);

/* Each takes the result's session. False: no memory or no route, and there is no connection. */
bool link_begin_connection(struct link *link, const struct handshake_result *result);
void link_rekey(struct link *link, const struct handshake_result *result);
/* Streams wait for the next one. If link_fail_streams() has left any, they fail first. */
void link_end_connection(struct link *link);
/* The node is silent: ends the connection, and the streams of the next @count slots each way.
 * Returns whether there are more. */
bool link_fail_streams(struct link *link, uint32_t count);
void link_set_error(struct link *link, const char *error);

void link_stop_dialling(struct link *link);
/* The peer is known to be up, so the next hello need not wait. */
void link_hurry(struct link *link);

static inline struct link *link_at(const struct link_table *table, size_t index)
{
	return CONTAINER_OF(table->timers.heap[index], struct link, timer);
}

/* Gives @link a turn soon. */
static inline void link_touch(struct link *link)
{
	if (!link->is_ready)
		TAILQ_INSERT_TAIL(&link->table->ready, link, ready_entry);
	link->is_ready = true;
}

static inline void link_untouch(struct link *link)
{
	if (link->is_ready)
		TAILQ_REMOVE(&link->table->ready, link, ready_entry);
	link->is_ready = false;
}

static inline bool link_has_streams(const struct link *link)
{
	return out_streams_count(&link->out) || in_streams_count(&link->in);
}

static inline uint64_t link_heard_ns(const struct link *link)
{
	return link->connection && link->connection->heard_ns ? link->connection->heard_ns
							      : link->heard_ns;
}

static inline uint64_t link_window_bytes(const struct link *link)
{
	return link->connection ? connection_sum(link->connection, recovery_window_bytes) : 0;
}
