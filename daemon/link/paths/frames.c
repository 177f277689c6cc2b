/* Takes a connection's authentic packets in: refuses repeats, and hands frames to their owners. */
#include "daemon/link/paths/connection.h"

enum frames_outcome { FRAMES_BAD, FRAMES_REFUSED, FRAMES_TAKEN, FRAMES_WANT_ACK };

struct reception {
	struct connection *connection;
	struct path *path;
	const struct arrival *arrival;
	uint64_t now_ns;
};

static bool take_ack(const struct reception *at, const struct frame *ack)
{
	struct connection *connection = at->connection;
	enum ack_result result = path_on_ack(at->path, ack, at->now_ns);

	if (connection->owner.changed)
		connection_choose_paths(connection);
	if (result == ACK_NEW)
		connection->unanswered_ns =
			recovery_is_waiting(&connection->lead->recovery) ? at->now_ns : 0;
	return result != ACK_INVALID;
}

static enum frames_outcome take_frames(const struct reception *at, const struct chunks *body)
{
	struct connection *connection = at->connection;
	struct cursor cursor = { (uint8_t *)body->bytes, (uint8_t *)body->bytes + body->len };
	enum frames_outcome outcome = FRAMES_TAKEN;
	struct frame frame;

	while (cursor_left(&cursor)) {
		if (!frame_read(&cursor, &frame) ||
		    (frame.type == FRAME_ACK && !take_ack(at, &frame)))
			return FRAMES_BAD;
		for (size_t i = 0; frame.type == FRAME_WAKE && i < connection->path_count; i++)
			path_keep_polling(&connection->paths[i], at->now_ns);
		if (frame.type < FRAME_OFFER)
			continue;
		outcome = FRAMES_WANT_ACK;
		if (frame.type == FRAME_DATA)
			connection->owner.data_ns = at->now_ns;
		if (frame.type >= FRAME_ACCEPT)
			out_streams_on_frame(connection->owner.out, &frame);
		else if (!in_streams_on_frame(connection->owner.in, &frame,
					      &connection->ends.remote, connection->node_id))
			return FRAMES_REFUSED;
	}
	return outcome;
}

static enum frames_outcome take_bulk(const struct reception *at, const struct chunks *bodies)
{
	struct path_owner *owner = &at->connection->owner;

	owner->data_ns = at->now_ns;
	return in_streams_on_data(owner->in, bodies) ? FRAMES_WANT_ACK : FRAMES_REFUSED;
}

static bool take_fresh(const struct reception *at, const struct packet_train *train,
		       struct range numbers)
{
	struct connection *connection = at->connection;

	connection->heard_ns = at->now_ns;
	connection->old_session_in_use = train->session == connection->old_session;
	/* A NAT has given the peer another port. Only a fresh, authentic packet is believed. */
	if (at->arrival->port != connection->ends.port && !at->path->id &&
	    ip_equal(&at->arrival->from, &connection->ends.remote))
		connection_reroute(connection, at->arrival->port);

	enum frames_outcome outcome = train->header.type == PACKET_FRAMES
					      ? take_frames(at, &train->bodies)
					      : take_bulk(at, &train->bodies);
	enum ack_need need = outcome == FRAMES_WANT_ACK ? NEEDS_ACK_SOON : NEEDS_NO_ACK;

	if (outcome != FRAMES_BAD && outcome != FRAMES_REFUSED)
		path_on_packets(at->path, train->header.lane % 2, numbers,
				train->header.ack_now ? NEEDS_ACK_NOW : need, at->now_ns);
	if (connection->owner.changed)
		connection_choose_paths(connection);
	return outcome != FRAMES_BAD;
}

/* The slow way, for a train of which some packets have come before. */
static void take_each(const struct reception *at, struct packet_train train, struct range numbers)
{
	struct path_counters *counters = &at->connection->owner.rails->counters;

	train.bodies.count = 1;
	for (uint64_t number = numbers.start; number != numbers.end; number++) {
		struct range one = { number, number + 1 };
		enum freshness freshness =
			recovery_check(&at->path->recovery, train.header.lane % 2, one);

		if (freshness == NUMBER_FRESH)
			take_fresh(at, &train, one);
		at->path->owner->totals.duplicates += freshness == NUMBER_REPEATED;
		counters->link_duplicates += freshness == NUMBER_REPEATED;
		counters->link_out_of_window += freshness == NUMBER_TOO_OLD;
		train.bodies.bytes += train.bodies.stride;
		train.bodies.position += train.bodies.len;
	}
}

enum train_result connection_receive(struct connection *connection,
				     const struct packet_train *train,
				     const struct arrival *arrival, uint64_t now_ns)
{
	struct reception at = { connection, connection->paths, arrival, now_ns };
	enum channel channel = train->header.lane % 2;

	while (at.path->id != train->header.lane / 2)
		if (++at.path == connection->paths + connection->path_count)
			return TRAIN_UNKNOWN_PATH;
	struct range numbers = recovery_expand(&at.path->recovery, channel, train->header.number,
					       train->bodies.count);

	connection->owner.totals.packets_received += train->bodies.count;
	connection->owner.rails->counters.link_packets_received += train->bodies.count;
	if (recovery_check(&at.path->recovery, channel, numbers) == NUMBER_FRESH)
		return take_fresh(&at, train, numbers) ? TRAIN_TAKEN : TRAIN_MALFORMED;
	take_each(&at, *train, numbers);
	return TRAIN_TAKEN;
}
