#include "daemon/link/link.h"
#include "daemon/base/log.h"

#include <errno.h>

/* One user can name thousands of dead addresses. `xportctl status` has every link's error. */
static const struct token_rate log_rate = { .per_second = 1, .burst = 64 };

static size_t bucket_of(uint64_t key)
{
	return (key * UINT64_C(0x9e3779b97f4a7c15) >> 40) % LINK_BUCKETS;
}

static size_t bucket_of_ip(const struct ip *ip)
{
	return bucket_of(be64toh(wire_load(ip->bytes, 8) ^ wire_load(ip->bytes + 8, 8)));
}

/* Nodes behind one NAT share an address, and differ in port and node id. */
static bool may_belong_to(const struct link *link, const struct ends *ends, uint64_t node_id)
{
	const struct connection *connection = link->connection;

	return ip_equal(&link->remote, &ends->remote) &&
	       (ip_is_none(&link->local) || ip_equal(&link->local, &ends->local)) &&
	       (!connection || connection->ends.port == ends->port ||
		connection->node_id == node_id);
}

struct link *link_find(const struct link_table *table, const struct ends *ends, uint64_t node_id)
{
	struct link *link, *best = NULL;

	LIST_FOREACH(link, &table->by_ip[bucket_of_ip(&ends->remote)], ip_entry) {
		if (!may_belong_to(link, ends, node_id))
			continue;
		if (link->connection && link->connection->node_id == node_id)
			return link;
		if (!best || link_heard_ns(link) > link_heard_ns(best))
			best = link;
	}
	return best;
}

static bool is_better(const struct link *link, const struct link *other, uint64_t incarnation)
{
	if (incarnation && in_streams_come_from(&link->in, incarnation) !=
				   in_streams_come_from(&other->in, incarnation))
		return in_streams_come_from(&link->in, incarnation);
	return link_heard_ns(link) > link_heard_ns(other);
}

struct link *link_find_to(const struct link_table *table, const struct ip *remote,
			  uint64_t incarnation)
{
	struct link *link, *best = NULL;

	LIST_FOREACH(link, &table->by_ip[bucket_of_ip(remote)], ip_entry)
		if (ip_equal(&link->remote, remote) &&
		    (!best || is_better(link, best, incarnation)))
			best = link;
	return best;
}

struct link *link_find_connection(const struct link_table *table, uint64_t node_id, uint64_t id)
{
	struct link *link;

	LIST_FOREACH(link, &table->by_node[bucket_of(node_id)], node_entry)
		if (link->connection->node_id == node_id && link->connection->id == id)
			break;
	return link;
}

struct link *link_find_sibling(const struct link *link)
{
	struct link *other;

	LIST_FOREACH(other, &link->table->by_ip[bucket_of_ip(&link->remote)], ip_entry)
		if (other != link && ip_equal(&other->remote, &link->remote))
			break;
	return other;
}

static void wake_for_streams(struct streams_owner *owner)
{
	link_touch(CONTAINER_OF(owner, struct link, streams_owner));
}

static uint64_t window_for_streams(const struct streams_owner *owner)
{
	return link_window_bytes(CONTAINER_OF(owner, struct link, streams_owner));
}

static uint64_t pipe_for_streams(const struct streams_owner *owner)
{
	const struct link *link = CONTAINER_OF(owner, struct link, streams_owner);

	return link->connection ? connection_sum(link->connection, recovery_pipe_bytes) : 0;
}

struct link *link_new(struct link_table *table, const struct ip *remote)
{
	struct link *link = calloc(1, sizeof(*link));

	if (!link || !timers_add(&table->timers, &link->timer)) {
		free(link);
		return NULL;
	}
	link->table = table;
	link->remote = *remote;
	link->streams_owner =
		(struct streams_owner){ table->host, &table->stream_counters, wake_for_streams,
					window_for_streams, pipe_for_streams };
	out_streams_init(&link->out, &link->streams_owner);
	in_streams_init(&link->in, &link->streams_owner);
	LIST_INSERT_HEAD(&table->by_ip[bucket_of_ip(remote)], link, ip_entry);
	table->counters.links++;
	link_touch(link);
	return link;
}

static void drop_connection(struct link *link)
{
	if (!link->connection)
		return;
	connection_add_totals(link->connection, &link->totals);
	link->heard_ns = link_heard_ns(link);
	link_stop_dialling(link);
	LIST_REMOVE(link, node_entry);
	connection_free(link->connection);
	link->connection = NULL;
	link->wants_keys = link->wants_connection = false;
}

void link_free(struct link *link)
{
	struct link_table *table = link->table;

	drop_connection(link);
	link_stop_dialling(link);
	in_streams_lose(&link->in, LOSE_SILENTLY, link->slots_failed, SLOTS_MAX);
	out_streams_free(&link->out);
	link_untouch(link);
	timers_remove(&table->timers, &link->timer);
	LIST_REMOVE(link, ip_entry);
	table->counters.links--;
	free(link);
}

bool link_merge(struct link *from, struct link *into)
{
	out_streams_move(&from->out, &into->out);
	if (out_streams_count(&from->out))
		return false;
	link_free(from);
	return true;
}

void link_stop_dialling(struct link *link)
{
	hello_free(link->dial.hello);
	meter_cancel(link->table->meter, &link->dial.turn);
	link->dial = (struct dial){ 0 };
}

void link_hurry(struct link *link)
{
	if (meter_holds(&link->dial.turn))
		meter_cancel(link->table->meter, &link->dial.turn);
	link->dial.retry_ns = link->dial.pause_ns = link->dial.tries = 0;
	link_touch(link);
}

bool link_fail_streams(struct link *link, uint32_t count)
{
	uint32_t first = link->slots_failed, end = first + count;

	drop_connection(link);

	bool has_more = in_streams_lose(&link->in, EHOSTUNREACH, first, end);
	has_more |= out_streams_fail(&link->out, false, first, end);
	link->slots_failed = has_more ? end : 0;
	return has_more;
}

void link_end_connection(struct link *link)
{
	if (link->slots_failed)
		link_fail_streams(link, SLOTS_MAX);
	if (!link->connection)
		return;
	drop_connection(link);
	out_streams_rewind(&link->out);
	in_streams_lose(&link->in, 0, 0, SLOTS_MAX);
}

/* If the node has restarted, our links to its other addresses are stale too. */
static void join_node(struct link *link, uint64_t node_id)
{
	struct link_list *bucket = &link->table->by_node[bucket_of(node_id)];
	struct link *other;

	LIST_FOREACH(other, bucket, node_entry) {
		if (other->connection->node_id == node_id && link_has_streams(other)) {
			other->wants_keys = true;
			link_hurry(other);
		}
	}
	LIST_INSERT_HEAD(bucket, link, node_entry);
}

bool link_begin_connection(struct link *link, const struct handshake_result *result)
{
	struct link_table *table = link->table;

	link_end_connection(link);
	link_stop_dialling(link);
	link_touch(link);
	link->connection = connection_new(result, table->rails, &link->out, &link->in);
	if (!link->connection) {
		session_free(result->session);
		return false;
	}
	session_establish(result->session, link, table->now_ns);
	link->local = result->ends.local;
	link->serial = ++table->handshaker->serial;
	join_node(link, result->theirs.node_id);
	log_at(link->is_down ? LOG_INFO : LOG_DEBUG, "node %s is up",
	       ip_format(&link->remote).text);
	link->is_down = link->wrong_version = false;
	link->heard_ns = table->now_ns;
	link->calling_ns = link->idle_ns = link->dial_until_ns = 0;
	link->handshakes++;
	table->handshaker->counters.link_handshakes++;
	/* Behind NAT, another node at this address is no sign that the first has gone. */
	if (!result->ends.port)
		table->host->node_met(table->host, &link->remote, result->theirs.node_id);
	return true;
}

void link_rekey(struct link *link, const struct handshake_result *result)
{
	session_establish(result->session, link, link->table->now_ns);
	connection_rekey(link->connection, result, link->table->now_ns);
	link->table->handshaker->counters.link_rekeys++;
	link_touch(link);
}

void link_set_error(struct link *link, const char *error)
{
	struct link_table *table = link->table;

	if ((!link->is_down || strcmp(error, link->last_error) != 0) &&
	    token_bucket_try(&table->log_lines, log_rate, table->now_ns))
		log_warning("node %s: %s", ip_format(&link->remote).text, error);
	link->is_down = true;
	link->last_error = error;
	link->last_error_ns = table->now_ns;
}

void link_table_init(struct link_table *table, struct stream_host *host, struct rails *rails,
		     struct handshaker *handshaker, struct meter *meter)
{
	*table = (struct link_table){
		.host = host, .rails = rails, .handshaker = handshaker, .meter = meter
	};
	TAILQ_INIT(&table->ready);
}

void link_table_free(struct link_table *table)
{
	while (table->timers.count)
		link_free(link_at(table, table->timers.count - 1));
	free(table->timers.heap);
}

void link_table_configure(struct link_table *table, const struct mesh_settings *settings)
{
	table->settings = *settings;
	if (!settings->rekey_bytes || settings->rekey_bytes > WEAR_MAX / 4)
		table->settings.rekey_bytes = WEAR_MAX / 4;
	for (size_t i = 0; i < table->timers.count; i++)
		link_touch(link_at(table, i));
}

static struct link *retract_hello(struct link *link)
{
	link_stop_dialling(link);
	link_touch(link);
	return link;
}

void link_table_follow_keys(struct link_table *table)
{
	for (size_t i = 0; i < table->timers.count; i++) {
		struct link *link = retract_hello(link_at(table, i));

		if (!link->connection)
			continue;
		int index = handshaker_key_index(table->handshaker, link->connection->session);

		connection_follow_keys(link->connection, table->handshaker);
		link->wants_keys |= index > 0;
		link->dial_asked |= index < 0;
		if (index < 0)
			link_end_connection(link);
	}
}

/* A link keeps its connection until the next, which pairs the rails anew, has begun. */
void link_table_gain_rail(struct link_table *table)
{
	for (size_t i = 0; i < table->timers.count; i++) {
		struct link *link = retract_hello(link_at(table, i));

		link->wants_connection = link->connection;
	}
}

void link_table_lose_rail(struct link_table *table, size_t index)
{
	for (size_t i = 0; i < table->timers.count; i++) {
		struct link *link = retract_hello(link_at(table, i));

		if (link->connection)
			connection_lose_rail(link->connection, index);
	}
}
