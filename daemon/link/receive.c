#include "daemon/link/receive.h"
#include "daemon/link/connect.h"

struct intake {
	struct link_table *table;
	struct responder *responder;
	const struct arrival *arrival;
	struct packet_train train;
};

static struct handshake_counters *counters_of(const struct intake *intake)
{
	return &intake->table->handshaker->counters;
}

static void refuse(const struct intake *intake, uint64_t *counter, const char *cause)
{
	handshaker_refuse(intake->table->handshaker, &intake->arrival->from, counter, cause,
			  intake->table->now_ns);
}

static void finish_train(struct intake *intake)
{
	struct packet_train *train = &intake->train;

	if (!train->bodies.count)
		return;
	struct link *link = train->session->owner;
	enum train_result result =
		connection_receive(link->connection, train, intake->arrival, intake->table->now_ns);

	if (result == TRAIN_UNKNOWN_PATH)
		counters_of(intake)->link_bad_session += train->bodies.count;
	else if (result == TRAIN_MALFORMED)
		counters_of(intake)->link_bad_malformed++;
	link_touch(link);
	train->bodies.count = 0;
}

static bool continues(const struct packet_train *train, const struct header *header, size_t len)
{
	const struct chunks *bodies = &train->bodies;

	return bodies->count && header->type == PACKET_BULK && train->header.type == PACKET_BULK &&
	       header->session == train->header.session && header->lane == train->header.lane &&
	       header->number == train->header.number + bodies->count &&
	       header->stream == bodies->stream && len == bodies->stride &&
	       header->position == bodies->position + bodies->count * bodies->len;
}

static void take_handshake(const struct intake *intake, const struct header *header,
			   struct slice body)
{
	struct link_table *table = intake->table;
	const struct arrival *arrival = intake->arrival;
	bool is_encrypted = header->type == PACKET_HELLO || header->type == PACKET_WELCOME;
	struct session *session = session_find(&table->handshaker->sessions, header->session);

	if (is_encrypted != table->settings.encrypt)
		refuse(intake, &counters_of(intake)->link_bad_security,
		       "its net.security and this node's differ");
	else if (header->type == PACKET_HELLO || header->type == PACKET_CLEAR_HELLO)
		responder_on_hello(intake->responder, arrival, header, body,
				   link_find_to(table, &arrival->from, 0), table->now_ns);
	else if (session && session->state == SESSION_CALLING)
		connect_on_welcome(session->owner, arrival, body);
	else
		counters_of(intake)->link_handshakes_ignored++;
}

/* False: the handshake is out of date, and @session has been freed. */
static bool confirm(const struct intake *intake, struct session *session)
{
	struct handshake_result result;

	responder_confirm(intake->responder, session, intake->table->now_ns, &result);
	return connect_accept(intake->table, &result);
}

static void take_packet(struct intake *intake, uint8_t *packet, size_t len)
{
	struct packet_train *train = &intake->train;
	struct header header;
	size_t header_len = len <= PACKET_MAX ? header_read(&header, packet, len) : 0;
	struct cursor body = { packet + header_len, packet + len };
	bool is_next = header_len && continues(train, &header, len);

	if (!is_next)
		finish_train(intake);
	if (!header_len) {
		refuse(intake, &counters_of(intake)->link_bad_malformed,
		       "not a packet of this protocol");
		return;
	}
	if (header.type < PACKET_FRAMES) {
		if (!ip_is_none(&intake->arrival->from))
			take_handshake(intake, &header,
				       (struct slice){ body.at, cursor_left(&body) });
		return;
	}

	struct session *session =
		is_next ? train->session
			: session_find(&intake->table->handshaker->sessions, header.session);
	if (!session || session->state == SESSION_CALLING) {
		counters_of(intake)->link_bad_session++;
	} else if (!session_open(session, &header, packet, &body)) {
		finish_train(intake);
		refuse(intake, &counters_of(intake)->link_bad_tag,
		       "a packet that was damaged or forged");
	} else if (is_next) {
		train->bodies.count++;
		train->header.ack_now |= header.ack_now;
	} else if (session->state == SESSION_ESTABLISHED || confirm(intake, session)) {
		*train = (struct packet_train){
			session,
			header,
			{ header.stream, header.position, body.at, cursor_left(&body), len, 1 },
		};
	}
}

void receive_arrival(struct link_table *table, struct responder *responder,
		     const struct arrival *arrival, uint64_t now_ns)
{
	struct intake intake = { table, responder, arrival };

	table->now_ns = now_ns;
	for (size_t at = 0; at < arrival->len && arrival->packet_len; at += arrival->packet_len)
		take_packet(&intake, arrival->bytes + at,
			    MIN(arrival->packet_len, arrival->len - at));
	finish_train(&intake);
}
