#include "daemon/link/connect.h"
#include "daemon/link/handshake/message.h"

#include <errno.h>

#define FIRST_RETRY_NS MSEC(4)

enum { PROMPT_TRIES_MAX = 3, FALSE_ALARMS_MAX = 2 };

/* The meter's accounts. Pings and calls after a restart are nobody's. Live connections have their
 * own, so that no backlog of new ones holds up their keys. */
enum { ACCOUNT_NOBODY, ACCOUNT_CONNECTED, ACCOUNT_FIRST_UID };

static uint64_t account_of(const struct link *link)
{
	return link->connection ? ACCOUNT_CONNECTED : link->user;
}

/* Of several users the least backlogged pays, so that none waits behind another's mistakes. */
struct out_stream *connect_open_stream(struct link *link, const struct stream_offer *offer,
				       void *flow)
{
	const struct meter *meter = link->table->meter;
	uint64_t user = ACCOUNT_FIRST_UID + (uint64_t)offer->sender.uid;

	if (!link_has_streams(link) ||
	    meter_backlog(meter, user) < meter_backlog(meter, link->user)) {
		link->user = user;
		if (!link->connection)
			link_hurry(link);
	}
	return out_streams_add(&link->out, offer, flow);
}

static struct route *route_between(const struct link_table *table, const struct ends *ends)
{
	return table->rails->home->ops->route_between(table->rails->home, ends);
}

/* @home is NULL if there is no route between the link's addresses. */
static void describe_node(const struct link_table *table, const struct route *home,
			  struct greeting *greeting)
{
	size_t packet_max = home && home->packet_max ? home->packet_max : PACKET_MAX;

	greeting->features = (table->settings.udp_data ? GREETING_UDP_DATA : 0) |
			     (table->settings.compare_subnet ? GREETING_COMPARE_SUBNET : 0) |
			     (home && home->excluded ? GREETING_HOME_EXCLUDED : 0);
	rails_describe(table->rails, greeting, MAX(packet_max, PACKET_MIN) - MESSAGE_OVERHEAD);
}

/* The route is looked up anew for each hello, since the last may have failed for want of one. */
static struct route *open_home_route(struct link *link)
{
	struct ends ends = { link->local, link->remote };

	if (link->connection)
		ends = link->connection->ends;
	struct route *route = route_between(link->table, &ends);

	link->dial.has_moved = !route && !ip_is_none(&link->local);
	if (link->dial.has_moved)
		route = route_between(link->table, &(struct ends){ .remote = link->remote });
	if (!route && !link->connection)
		link_set_error(link, "net.listen has no address that can reach it");
	if (route && route->packet_max && route->packet_max < PACKET_MIN && !link->connection) {
		link_set_error(link, MTU_TOO_SMALL);
		route_release(&route);
	}
	return route;
}

/* The hello stays the same from try to try, for as long as it asks for the right thing. */
static bool prepare_hello(struct link *link, const struct route *home)
{
	const struct connection *connection = link->connection;
	struct dial *dial = &link->dial;
	struct greeting greeting = { 0 };

	if (connection && !link->wants_connection &&
	    !(dial->has_moved && connection_is_silent(connection)))
		greeting.connection = connection->id;
	memcpy(greeting.from, link->local.bytes, IP_LEN);
	memcpy(greeting.to, link->remote.bytes, IP_LEN);
	describe_node(link->table, home, &greeting);
	if (dial->hello && hello_asks(dial->hello, &greeting))
		return true;
	hello_free(dial->hello);
	dial->hello = hello_new(link->table->handshaker, &greeting, link, link->table->now_ns);
	return dial->hello;
}

static void send_hello(struct link *link)
{
	struct dial *dial = &link->dial;
	struct route *home = open_home_route(link);
	struct route *detour = link->connection && dial->tries % 2
				       ? connection_detour(link->connection, dial->tries / 2)
				       : NULL;

	if ((home || detour) && prepare_hello(link, home))
		hello_send(dial->hello, detour ?: home, detour);
	route_release(&home);
	dial->tries++;
}

void connect_run(struct link *link, uint64_t pause_max_ns, struct alarm *alarm)
{
	struct link_table *table = link->table;
	struct dial *dial = &link->dial;

	if (meter_holds(&dial->turn) || !alarm_due(alarm, dial->retry_ns))
		return;
	if (meter_admit(table->meter, &dial->turn, account_of(link), dial->tries, alarm->now_ns))
		send_hello(link);
	else if (meter_holds(&dial->turn))
		return;
	dial->pause_ns = MIN(MAX(2 * dial->pause_ns, FIRST_RETRY_NS), pause_max_ns);
	/* The jitter parts two nodes that keep calling each other at the same moment. */
	dial->retry_ns = alarm->now_ns + dial->pause_ns -
			 dial->pause_ns * random_draw(table->handshaker->random, 1) / 1024;
}

/* A new connection must be between the link's addresses, or else from this host's new one. */
static bool is_for(const struct link *link, struct handshake_result *result)
{
	if (handshake_is_rekey(result))
		return true;
	if (result->theirs.features & GREETING_DETOUR) {
		result->ends = (struct ends){ link->local, link->remote };
		return !link->dial.has_moved && !ip_is_none(&link->local);
	}
	return ip_equal(&result->ends.remote, &link->remote) &&
	       (ip_equal(&result->ends.local, &link->local) || ip_is_none(&link->local) ||
		link->dial.has_moved);
}

/* The peer has one link for each pair of addresses, so two here would keep displacing each other.
 */
static void absorb_twin(struct link *link, const struct handshake_result *result)
{
	struct link *twin = link_find(link->table, &result->ends, result->theirs.node_id);

	if (!twin || twin == link)
		return;
	link_end_connection(twin);
	link_end_connection(link); /* or the twin's streams could fail with the last of its own */
	link_merge(twin, link);
}

static void learn_from_welcome(struct link *link, const struct handshake_result *result)
{
	const struct connection *connection = link->connection;
	/* Data is kept off an excluded device whatever its size, and where hellos are lost too,
	 * size is not the cause. */
	bool shows_size =
		link->dial.tries <= PROMPT_TRIES_MAX &&
		!((result->ours.features | result->theirs.features) & GREETING_HOME_EXCLUDED);
	bool is_soon = connection->keyed_ns &&
		       link->table->now_ns < connection->keyed_ns + 4 * connect_pause_ns(link);

	link->futile_welcomes =
		shows_size && !connection_works(connection) ? link->futile_welcomes + 1 : 0;
	link->false_alarms = is_soon && connection->unanswered_ns && handshake_is_rekey(result)
				     ? MIN(link->false_alarms + 1, FALSE_ALARMS_MAX)
				     : 0;
}

static void take_welcome(struct link *link, struct handshake_result *result,
			 const struct noise_keys *keys)
{
	struct link_table *table = link->table;
	bool has_session = hello_finish(link->dial.hello, keys, result);

	if (link->connection)
		learn_from_welcome(link, result);
	link->dial.hello = NULL;
	meter_refund(table->meter, account_of(link), MAX(link->dial.tries, 1));
	link_stop_dialling(link);
	link_touch(link);
	if (!has_session)
		return;
	if (handshake_is_rekey(result)) {
		link_rekey(link, result);
		link->wants_keys = false;
		return;
	}
	absorb_twin(link, result);
	link_begin_connection(link, result);
	if (link->futile_welcomes > 1)
		link->dial.retry_ns =
			table->now_ns + retry_pause_ns(table->settings.peer_timeout_ns);
}

void connect_on_welcome(struct link *link, const struct arrival *arrival, struct slice body)
{
	struct handshake_result result;
	struct noise_keys keys;
	int error = hello_read_welcome(link->dial.hello, arrival, body, link->table->now_ns,
				       &result, &keys);

	if (error == -EPROTONOSUPPORT) {
		link->wrong_version = true;
		link_set_error(link, WRONG_VERSION);
	} else if (!error && is_for(link, &result)) {
		take_welcome(link, &result, &keys);
	} else if (!error) {
		link->table->handshaker->counters.link_handshakes_ignored++;
	}
	explicit_bzero(&keys, sizeof(keys));
}

/* Of two hellos that cross, that of the higher node id is answered. The other is passed over only
 * once, in case ours cannot get through. */
static bool our_hello_prevails(struct link *link, uint64_t other_node_id)
{
	if (!link || !link->dial.hello || link->dial.has_prevailed ||
	    link->table->handshaker->node_id < other_node_id)
		return false;
	link->dial.has_prevailed = true;
	link_hurry(link);
	return true;
}

bool connect_greet(struct link_table *table, const struct ends *ends, const struct greeting *theirs,
		   struct greeting *ours)
{
	if (link_find_connection(table, theirs->node_id, theirs->connection))
		ours->connection = theirs->connection;
	else if (our_hello_prevails(link_find(table, ends, theirs->node_id), theirs->node_id))
		return false;

	/* There is none if the hello came by a detour, for an address that is no longer ours. */
	struct route *home = route_between(table, ends);
	bool answers = home || ours->connection;

	describe_node(table, home, ours);
	route_release(&home);
	return answers;
}

/* If two hellos crossed and both were answered, each node has begun a connection that the other
 * has yet to take up. The lower node id then gives way. */
static bool is_stale(const struct link *link, const struct handshake_result *result)
{
	bool gives_way = !(link->connection && link->connection->heard_ns) &&
			 result->ours.node_id < result->theirs.node_id;

	return result->serial < link->serial && !gives_way;
}

bool connect_accept(struct link_table *table, const struct handshake_result *result)
{
	const struct greeting *theirs = &result->theirs;
	struct link *link = handshake_is_rekey(result)
				    ? link_find_connection(table, theirs->node_id, theirs->connection)
				    : link_find(table, &result->ends, theirs->node_id)
					      ?: link_new(table, &result->ends.remote);

	if (!link || is_stale(link, result)) {
		table->handshaker->counters.link_handshakes_ignored++;
		session_free(result->session);
		return false;
	}
	if (!handshake_is_rekey(result))
		return link_begin_connection(link, result);
	link_rekey(link, result);
	return true;
}
