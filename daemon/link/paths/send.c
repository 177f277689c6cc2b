/* Turns what a connection's streams and paths have to say into bursts of packets. */
#include "daemon/link/paths/connection.h"

enum {
	/* A small message that is sent meanwhile waits for these. */
	BURSTS_PER_TURN = 2,
	/* With less room than this left, a packet is full. */
	DATA_LEN_MIN = 16,
	QUANTUM_MAX = 64 * 1024,
	/* Bulk moves on to the next path after this much. */
	SPREAD_BYTES = 32 * 1024,
};

/* A burst while it is being filled. All its packets but the last are @packet_len long. */
struct batch {
	struct connection *connection;
	struct path *path;
	uint64_t now_ns;
	struct sent_list *sent;
	enum channel channel;
	struct burst burst;
	size_t packet_len, last_len;
	uint32_t count, limit;
	bool ends_allowance; /* then its last packet asks for an ACK at once */
	struct header header;
};

static struct connection *connection_of(const struct path *path)
{
	return CONTAINER_OF(path->owner, struct connection, owner);
}

static bool has_data(const struct connection *connection, enum channel channel)
{
	return out_streams_have_data(connection->owner.out, channel);
}

static bool may_send_control(const struct path *path)
{
	return (path == connection_of(path)->lead || path->carries) && !path->silent &&
	       recovery_admits_control(&path->recovery);
}

/* Whether an ACK or a control frame is worth a packet of its own. */
static bool must_speak(const struct path *path)
{
	const struct connection *connection = connection_of(path);

	return recovery_ack_need(&path->recovery) == NEEDS_ACK_NOW ||
	       (connection->wake_due && !path->id) ||
	       ((in_streams_are_urgent(connection->owner.in) ||
		 out_streams_have_control(connection->owner.out)) &&
		may_send_control(path));
}

static bool may_send_priority_data(struct path *path)
{
	return has_data(connection_of(path), CHANNEL_PRIORITY) && path->carries &&
	       may_send_control(path) && recovery_admits_priority_data(&path->recovery);
}

static uint32_t bulk_allowance(struct path *path, uint64_t now_ns)
{
	struct connection *connection = connection_of(path);

	if (!has_data(connection, CHANNEL_DATA) || !path->carries ||
	    path->blocked[CHANNEL_DATA].until_ns)
		return 0;
	return recovery_allowance(&path->recovery, now_ns);
}

static bool batch_open(struct batch *batch, struct path *path, enum channel channel,
		       size_t packet_len, uint32_t allowance, uint64_t now_ns)
{
	struct connection *connection = connection_of(path);
	struct sent_list *sent = recovery_sent_list(&path->recovery, channel);
	struct burst burst;

	if (path->blocked[channel].until_ns)
		return false;
	if (!sent_list_reserve(sent) ||
	    !path->route->rail->ops->claim(path->route, channel, packet_len, &burst)) {
		path_on_refusal(path, channel, now_ns);
		return false;
	}
	path->blocked[channel].since_ns = 0;
	*batch = (struct batch){ .connection = connection,
				 .path = path,
				 .now_ns = now_ns,
				 .sent = sent,
				 .channel = channel,
				 .burst = burst,
				 .packet_len = packet_len,
				 .limit = MIN(allowance, burst.capacity),
				 .ends_allowance = allowance <= burst.capacity,
				 .header = { .lane = (uint8_t)(2 * path->id + channel),
					     .session = connection->session->peer_id } };
	return true;
}

static uint8_t *next_packet(const struct batch *batch)
{
	return batch->burst.base + batch->count * batch->burst.stride;
}

static void seal(struct batch *batch, struct slice body)
{
	batch->header.number = (uint32_t)sent_list_take_number(batch->sent);
	batch->header.ack_now = batch->ends_allowance && batch->count + 1 == batch->limit;
	batch->last_len =
		session_seal(batch->connection->session, &batch->header, body, next_packet(batch));
	batch->count++;
}

static void batch_send(struct batch *batch)
{
	struct path *path = batch->path;
	struct connection *connection = batch->connection;
	struct path_counters *counters = &connection->owner.rails->counters;

	if (!batch->count)
		return;
	uint64_t bytes = (batch->count - 1) * batch->packet_len + batch->last_len;

	path->route->rail->ops->send(path->route, batch->channel, batch->count, batch->last_len);
	rails_owe_flush(connection->owner.rails, path->route->rail);
	connection->wake_due |= path_on_sent(path, batch->channel, bytes, batch->now_ns);
	if (path == connection->lead && !connection->unanswered_ns &&
	    recovery_unanswered_ns(&path->recovery, batch->channel))
		connection->unanswered_ns = batch->now_ns;
	path->packets_sent += batch->count;
	path->bytes_sent += bytes;
	counters->link_packets_sent += batch->count;
	if (batch->channel == CHANNEL_PRIORITY)
		return;
	connection->spread_bytes += bytes;
	counters->link_window_high_bytes =
		MAX(counters->link_window_high_bytes, recovery_bytes_in_flight(&path->recovery));
	counters->link_window_high_packets = MAX(counters->link_window_high_packets,
						 WINDOW_PACKETS - sent_list_room(batch->sent));
}

static uint64_t quantum(const struct path *path)
{
	return MIN(recovery_window_bytes(&path->recovery) / 4, QUANTUM_MAX);
}

/* The fast way: whole packets, sealed straight from the flow's bytes, under one record. */
static bool add_bulk_packets(struct batch *batch, const struct piece *piece)
{
	size_t len =
		batch->packet_len - BULK_HEADER_LEN - session_tag_len(batch->connection->session);
	uint32_t count = MIN(batch->limit - batch->count, RECORD_PACKETS_MAX);

	if (piece->span.len < len || !sent_list_reserve(batch->sent))
		return false;
	count = (uint32_t)MIN(count, piece->span.len / len);
	sent_list_push(batch->sent,
		       &(struct sent_record){ .pending = UINT64_MAX >> (RECORD_PACKETS_MAX - count),
					      .sent_ns = batch->now_ns,
					      .stream = piece->id,
					      .position = piece->position,
					      .data_len = (uint16_t)len,
					      .packet_len = (uint16_t)batch->packet_len,
					      .kind = FRAME_DATA });
	batch->header.type = PACKET_BULK;
	batch->header.stream = piece->id;
	for (uint32_t i = 0; i < count; i++) {
		batch->header.position = piece->position + i * len;
		seal(batch, (struct slice){ piece->span.bytes + i * len, len });
	}
	out_streams_take(piece, count * len, count, quantum(batch->path));
	return true;
}

static struct packet_builder open_packet(const struct batch *batch)
{
	uint8_t *body = next_packet(batch) + HEADER_LEN;

	return (struct packet_builder){
		.body = body,
		.room = { body, body + batch->packet_len - HEADER_LEN -
					session_tag_len(batch->connection->session) },
		.sent = batch->sent,
		.now_ns = batch->now_ns,
	};
}

static void seal_packet(struct batch *batch, struct packet_builder *builder, bool padded)
{
	if (padded) {
		memset(builder->room.at, FRAME_PADDING, cursor_left(&builder->room));
		builder->room.at = builder->room.end;
	}
	batch->header.type = PACKET_FRAMES;
	seal(batch, (struct slice){ builder->body, builder->room.at - builder->body });
	if (builder->wants_ack)
		sent_list_set_packet_len(builder->sent, batch->last_len);
}

static void write_control(struct path *path, struct packet_builder *builder)
{
	struct connection *connection = connection_of(path);
	unsigned acks = recovery_write_acks(&path->recovery, builder);

	connection->owner.rails->counters.link_acks_sent += acks;
	if (acks)
		in_streams_hurry(connection->owner.in);
	if (connection->wake_due && !path->id)
		connection->wake_due =
			!frame_write(&builder->room, &(struct frame){ .type = FRAME_WAKE });
	if (may_send_control(path)) {
		in_streams_write_control(connection->owner.in, builder);
		out_streams_write_control(connection->owner.out, builder);
	}
}

static void write_data(struct batch *batch, struct packet_builder *builder)
{
	struct piece piece;

	while (cursor_left(&builder->room) >= DATA_FRAME_OVERHEAD + DATA_LEN_MIN &&
	       out_streams_peek(batch->connection->owner.out, batch->channel, &piece)) {
		size_t len = MIN(piece.span.len, cursor_left(&builder->room) - DATA_FRAME_OVERHEAD);

		if (!packet_builder_add(builder,
					&(struct frame){ .type = FRAME_DATA,
							 .data = { piece.id, piece.position, len },
							 .tail = piece.span.bytes }))
			return;
		out_streams_take(&piece, len, 1, quantum(batch->path));
	}
}

static void send_priority(struct path *path, uint64_t now_ns)
{
	struct batch batch;

	if (!batch_open(&batch, path, CHANNEL_PRIORITY, MIN(path->mtu.works, PRIORITY_PACKET_MAX),
			UINT32_MAX, now_ns))
		return;
	for (bool more = true; more;) {
		struct packet_builder builder = open_packet(&batch);

		write_control(path, &builder);
		if (may_send_priority_data(path))
			write_data(&batch, &builder);
		if (builder.room.at == builder.body)
			break;
		more = batch.count + 1 < batch.limit &&
		       (must_speak(path) || may_send_priority_data(path));
		seal_packet(&batch, &builder, more);
	}
	batch_send(&batch);
}

static bool has_control(const struct path *path)
{
	return must_speak(path) || recovery_ack_need(&path->recovery) != NEEDS_NO_ACK;
}

/* Where a rail has one queue, control frames may as well ride on the first packet. */
static void send_bulk(struct path *path, uint32_t allowance, uint64_t now_ns)
{
	struct connection *connection = connection_of(path);
	struct batch batch;
	struct piece piece;

	if (!batch_open(&batch, path, CHANNEL_DATA, path->mtu.works, allowance, now_ns))
		return;
	for (bool rides = path->route->rail->one_queue && has_control(path);
	     batch.count < batch.limit &&
	     out_streams_peek(connection->owner.out, CHANNEL_DATA, &piece);
	     rides = false) {
		if (!rides && add_bulk_packets(&batch, &piece))
			continue;
		struct packet_builder builder = open_packet(&batch);

		if (rides)
			write_control(path, &builder);
		write_data(&batch, &builder);
		seal_packet(&batch, &builder,
			    batch.count + 1 < batch.limit && has_data(connection, CHANNEL_DATA));
	}
	batch_send(&batch);
}

/* A probe goes in a burst of its own, so that it does not share the fate of packets too large.
 * Until a larger size is proven a ping has the least that data needs, so that a path which cannot
 * carry that falls silent. */
static bool send_probe(struct path *path, enum channel channel, uint16_t size, uint64_t now_ns)
{
	struct batch batch;

	if (!batch_open(&batch, path, channel, size ? size : path->mtu.floor, 1, now_ns))
		return false;
	struct packet_builder builder = open_packet(&batch);

	sent_list_push(builder.sent,
		       &(struct sent_record){ .pending = 1,
					      .sent_ns = builder.now_ns,
					      .data_len = size,
					      .kind = size ? SENT_SIZE_PROBE : SENT_PING });
	seal_packet(&batch, &builder, size || path->mtu.works == path->mtu.floor);
	batch_send(&batch);
	return true;
}

static void send_probes(struct path *path, uint64_t now_ns)
{
	if (path->mtu.probe_due && !path->silent &&
	    send_probe(path, CHANNEL_DATA, path->mtu.trying, now_ns)) {
		path->mtu.probe_due = false;
		/* Its ACK shows at once whether the large one was lost. */
		recovery_set_ping_due(&path->recovery, CHANNEL_DATA, true);
	}
	for (int channel = 0; channel < CHANNEL_COUNT; channel++)
		if (recovery_ping_due(&path->recovery, channel) &&
		    send_probe(path, channel, 0, now_ns))
			recovery_set_ping_due(&path->recovery, channel, false);
}

/* Returns whether it stopped only because its turn was over. */
static bool send_on(struct path *path, uint64_t now_ns)
{
	struct connection *connection = connection_of(path);
	bool probes = path->mtu.probe_due || recovery_ping_due(&path->recovery, CHANNEL_PRIORITY) ||
		      recovery_ping_due(&path->recovery, CHANNEL_DATA);
	uint32_t allowance = bulk_allowance(path, now_ns);

	/* A tail probe may exceed the window by one packet. */
	if (!allowance && recovery_ping_due(&path->recovery, CHANNEL_DATA) && path->carries)
		allowance = has_data(connection, CHANNEL_DATA);
	if (may_send_priority_data(path) ||
	    (must_speak(path) && !(allowance && path->route->rail->one_queue)))
		send_priority(path, now_ns);
	for (int bursts = BURSTS_PER_TURN; allowance && bursts; bursts--) {
		send_bulk(path, allowance, now_ns);
		allowance = bulk_allowance(path, now_ns);
	}
	if (probes)
		send_probes(path, now_ns);
	return allowance;
}

/* Watches for data that has no path to take. */
static void note_demand(struct connection *connection, uint64_t now_ns)
{
	bool waits = has_data(connection, CHANNEL_PRIORITY) || has_data(connection, CHANNEL_DATA);

	if (waits)
		connection->owner.data_ns = now_ns;
	if (!waits || connection->lead->carries)
		connection->stranded_ns = 0;
	else if (!connection->stranded_ns)
		connection->stranded_ns = now_ns;
}

/* Equal paths take turns to be first, so that they share even a load that one could bear. */
static void spread(struct connection *connection)
{
	connection->spread_bytes = 0;
	for (size_t i = 0; i < connection->path_count; i++) {
		connection->next_path =
			(uint8_t)((connection->next_path + 1) % connection->path_count);
		if (connection->paths[connection->next_path].carries)
			return;
	}
}

bool connection_send(struct connection *connection, uint64_t now_ns)
{
	struct path *end = connection->paths + connection->path_count;
	struct path *first = connection->paths + connection->next_path;
	bool has_more = false;

	note_demand(connection, now_ns);
	/* Small messages keep to one path, so that their ACKs find a ride. */
	if (!has_data(connection, CHANNEL_DATA))
		first = connection->lead;
	struct path *path = first;
	do {
		has_more |= path->route && send_on(path, now_ns);
		path = path + 1 < end ? path + 1 : connection->paths;
	} while (path != first);
	if (connection->owner.changed)
		connection_choose_paths(connection);
	if (connection->spread_bytes >= SPREAD_BYTES)
		spread(connection);
	for (path = connection->paths; path < end; path++)
		has_more |= path->route && !path->blocked[CHANNEL_PRIORITY].until_ns &&
			    (must_speak(path) || may_send_priority_data(path));
	return has_more;
}
