#include "daemon/drivers/dapl/peer.h"

#include "daemon/drivers/dapl/send.h"
#include "daemon/drivers/dapl/status.h"

#include <syslog.h>

/* Early attempts fail harmlessly while the peer has not yet read our hello. */
enum { FAILURES_WORTH_A_WARNING = 10, BACKOFF_DOUBLINGS_MAX = 10 };

/* A connection that ends sooner counts as a failure, so a faulty peer cannot keep us busy. */
#define HEALTHY_AFTER_NS SEC(1)

static struct peer *find(const struct adapter *adapter, uint64_t id)
{
	struct peer *peer;

	HASH_FIND(hh, adapter->peers, &id, sizeof(id), peer);
	return peer;
}

static struct peer *add(struct adapter *adapter, const struct rail_info *remote,
			const struct wire_address *address)
{
	struct peer *peer = malloc(sizeof(*peer));
	if (!peer)
		return NULL;
	*peer = (struct peer){
		.route = { &adapter->rail, MIN(adapter->rail.info.packet_max, remote->packet_max) },
		.id = le64toh(address->id),
		.qualifier = le64toh(address->qualifier),
		.ip = remote->ip,
		.lanes = { { .peer = peer }, { .peer = peer } },
	};
	HASH_ADD(hh, adapter->peers, id, sizeof(peer->id), peer);
	if (peer->hh.tbl)
		return peer;
	free(peer);
	return NULL;
}

struct route *peer_open(struct rail *rail, const struct rail_info *remote)
{
	struct adapter *adapter = adapter_of(rail);
	struct wire_address address;

	if (remote->address_len != sizeof(address) || !ip_is_v4(&remote->ip))
		return NULL;
	memcpy(&address, remote->address, sizeof(address));
	struct peer *peer = find(adapter, le64toh(address.id));
	if (!peer)
		peer = add(adapter, remote, &address);
	if (!peer)
		return NULL;
	peer->users++;
	adapter->is_known = true;
	return &peer->route;
}

/* One of our requests is left for the peer to answer, or to time out: the cma provider can crash if
 * an endpoint is freed while its address is being resolved. */
static void detach_connection(struct lane *lane)
{
	struct connection *connection = lane->connection;

	if (!connection)
		return;
	lane->connection = NULL;
	connection->lane = NULL;
	if (!connection->dialled || connection->state != CONNECTION_PENDING)
		connection_retire(connection);
}

void peer_close(struct route *route)
{
	struct peer *peer = peer_of(route);

	if (--peer->users)
		return;
	for (enum channel channel = 0; channel < CHANNEL_COUNT; channel++)
		detach_connection(&peer->lanes[channel]);
	HASH_DEL(adapter_of(route->rail)->peers, peer);
	free(peer);
}

static void back_off(struct lane *lane)
{
	lane->retry_ns = clock_now_ns() + (MSEC(1) << MIN(lane->failures, BACKOFF_DOUBLINGS_MAX));
	lane->failures++;
}

static void fail_attempt(struct lane *lane, const char *cause)
{
	struct adapter *adapter = adapter_of(lane->peer->route.rail);

	back_off(lane);
	adapter->counters.dapl_connect_failures++;
	adapter_log(adapter, lane->failures == FAILURES_WORTH_A_WARNING ? LOG_WARNING : LOG_DEBUG,
		    "cannot connect to %s: %s", ip_format(&lane->peer->ip).text, cause);
}

void peer_lose(struct connection *connection, const char *cause)
{
	struct adapter *adapter = connection->adapter;
	struct lane *lane = connection->lane;

	if (lane && connection->state == CONNECTION_PENDING) {
		fail_attempt(lane, cause);
	} else if (lane) {
		if (clock_now_ns() - connection->created_ns > HEALTHY_AFTER_NS)
			lane->failures = 0;
		back_off(lane);
		adapter->counters.dapl_disconnects++;
		adapter_log(adapter, lane->failures == 1 ? LOG_INFO : LOG_DEBUG,
			    "lost the %s connection to %s: %s",
			    connection->channel == CHANNEL_PRIORITY ? "priority" : "data",
			    ip_format(&lane->peer->ip).text, cause);
	}
	connection_retire(connection);
	if (lane)
		detach_connection(lane);
}

void peer_protocol_error(struct connection *connection, const char *cause)
{
	connection->adapter->counters.dapl_protocol_errors++;
	peer_lose(connection, cause);
}

static struct greeting greeting_for(const struct connection *connection)
{
	const struct adapter *adapter = connection->adapter;

	return (struct greeting){
		.version = WIRE_VERSION,
		.channel = (uint8_t)connection->channel,
		.num_sends = htole16((uint16_t)adapter->config.num_sends),
		.num_recvs = htole16((uint16_t)adapter->config.num_recvs),
		.from_id = htole64(adapter->id),
		.to_id = htole64(connection->lane->peer->id),
		.attempt = htole64(adapter->attempts),
	};
}

/* Returns the lane that @data is meant for, or NULL if no peer of ours would send it. */
static struct lane *read_greeting(const struct adapter *adapter, const void *data, DAT_COUNT size,
				  struct greeting *greeting)
{
	/* The cma provider pads private data. */
	if (!data || size < (DAT_COUNT)sizeof(*greeting))
		return NULL;
	memcpy(greeting, data, sizeof(*greeting));
	if (greeting->version != WIRE_VERSION || greeting->channel >= CHANNEL_COUNT ||
	    !greeting->num_sends || !greeting->num_recvs || le64toh(greeting->to_id) != adapter->id)
		return NULL;
	struct peer *peer = find(adapter, le64toh(greeting->from_id));
	return peer ? &peer->lanes[greeting->channel] : NULL;
}

static void agree(struct connection *connection, const struct greeting *theirs)
{
	struct greeting ours = greeting_for(connection);

	connection->peer_attempt = le64toh(theirs->attempt);
	credits_start(&connection->credits, &ours, theirs,
		      (uint32_t)connection->adapter->config.sr_win);
}

/* Gives the lane a new connection, in place of any that it has. */
static struct connection *replace_connection(struct lane *lane)
{
	struct peer *peer = lane->peer;
	struct connection *connection;
	DAT_RETURN status = connection_create(&connection, adapter_of(peer->route.rail),
					      (enum channel)(lane - peer->lanes));

	if (status) {
		fail_attempt(lane, status_text(status));
		return NULL;
	}
	detach_connection(lane);
	lane->connection = connection;
	connection->lane = lane;
	return connection;
}

void peer_dial(struct peer *peer, enum channel channel)
{
	struct lane *lane = &peer->lanes[channel];
	struct connection *connection =
		clock_now_ns() < lane->retry_ns ? NULL : replace_connection(lane);
	if (!connection)
		return;

	connection->dialled = true;
	connection->adapter->attempts++;
	struct greeting greeting = greeting_for(connection);
	struct sockaddr_in address = { .sin_family = AF_INET };
	memcpy(&address.sin_addr, &peer->ip.bytes[V4_OFFSET], sizeof(address.sin_addr));
	/* The timeout is ours to keep: the library's does not cover the accepting end. */
	DAT_RETURN status =
		dat_ep_connect(connection->endpoint, (DAT_IA_ADDRESS_PTR)&address, peer->qualifier,
			       DAT_TIMEOUT_INFINITE, sizeof(greeting), &greeting,
			       DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
	if (status)
		peer_lose(connection, status_text(status));
}

/* A request that is newer than the lane's connection means that the peer has lost that one. */
static bool request_wins(struct adapter *adapter, const struct lane *lane,
			 const struct greeting *greeting)
{
	const struct connection *current = lane->connection;

	if (!current)
		return true;
	bool both_wait = current->dialled && current->state == CONNECTION_PENDING;
	if (!both_wait && le64toh(greeting->attempt) > current->peer_attempt)
		return true;
	adapter->counters.dapl_crossed_connects++;
	return both_wait && lane->peer->id < adapter->id;
}

void peer_on_request(struct adapter *adapter, DAT_CR_HANDLE request)
{
	DAT_CR_PARAM details = { 0 };
	struct greeting theirs;

	adapter->is_known = true;
	dat_cr_query(request, DAT_CR_FIELD_ALL, &details);
	struct lane *lane =
		read_greeting(adapter, details.private_data, details.private_data_size, &theirs);
	adapter->counters.dapl_refused_requests += !lane;
	struct connection *connection =
		lane && request_wins(adapter, lane, &theirs) ? replace_connection(lane) : NULL;
	if (!connection) {
		dat_cr_reject(request, 0, NULL);
		return;
	}

	agree(connection, &theirs);
	struct greeting ours = greeting_for(connection);
	/* If this fails, it has rejected the request. */
	DAT_RETURN status = dat_cr_accept(request, connection->endpoint, sizeof(ours), &ours);
	connection->accepted = !status;
	if (status)
		peer_lose(connection, status_text(status));
}

static void establish(struct connection *connection, const DAT_CONNECTION_EVENT_DATA *event)
{
	struct adapter *adapter = connection->adapter;
	struct greeting theirs;

	if (!connection->lane) {
		connection_retire(connection);
		return;
	}
	if (connection->dialled) {
		if (read_greeting(adapter, event->private_data, event->private_data_size,
				  &theirs) != connection->lane) {
			peer_protocol_error(connection, "something else answered");
			return;
		}
		agree(connection, &theirs);
	}
	connection_established(connection);
	adapter->counters.dapl_connects++;
	send_control_if_due(connection);
}

static const char *describe_change(DAT_EVENT_NUMBER change)
{
	switch (change) {
	case DAT_CONNECTION_EVENT_PEER_REJECTED:
		return "it refused";
	case DAT_CONNECTION_EVENT_NON_PEER_REJECTED:
		return "nothing listens there, or it uses another uDAPL provider";
	case DAT_CONNECTION_EVENT_UNREACHABLE:
	case DAT_CONNECTION_EVENT_TIMED_OUT:
		return "it is unreachable";
	case DAT_CONNECTION_EVENT_DISCONNECTED:
		return "it disconnected";
	default:
		return "the connection broke";
	}
}

void peer_on_change(struct adapter *adapter, const DAT_EVENT *event)
{
	const DAT_CONNECTION_EVENT_DATA *data = &event->event_data.connect_event_data;
	struct connection *connection = connection_find(adapter, data->ep_handle);

	if (event->event_number != DAT_CONNECTION_EVENT_ESTABLISHED) {
		if (connection)
			peer_lose(connection, describe_change(event->event_number));
		connection_note_disconnected(adapter, data->ep_handle);
	} else if (connection && connection->state == CONNECTION_PENDING) {
		establish(connection, data);
	}
}
