#include "daemon/link/send.h"

enum {
	BURSTS_PER_TURN = 6,
	/* Frames in flight on a priority lane, beyond which news and small messages wait. */
	PRIORITY_RECORDS_MAX = 1024,
	/* With less room than this left, a packet is full. */
	DATA_LEN_MIN = 16,
	TURN_BYTES_MAX = 64 * 1024,
	/* Bulk moves on to the next path after this much. */
	SPREAD_BYTES = 32 * 1024,
};

/* A burst while it is being filled. All its packets but the last are @packet_len long. */
struct batch {
	struct link *link;
	struct path *path;
	struct lane *lane;
	enum channel channel;
	struct burst burst;
	size_t packet_len, last_len;
	uint32_t count, limit;
	bool ends_allowance; /* then its last packet asks for an ACK at once */
	struct header header;
};

static bool has_ready(const struct link *link, enum channel channel)
{
	return !TAILQ_EMPTY(&link->out.ready[channel]);
}

static bool may_send_news(const struct path *path)
{
	return (path == path->link->lead || path->carries) && !path->silent &&
	       path->lanes[CHANNEL_PRIORITY].window.count < PRIORITY_RECORDS_MAX;
}

static bool has_urgent_news(const struct path *path)
{
	const struct link *link = path->link;

	return (link->in.urgent || !TAILQ_EMPTY(&link->out.news)) && may_send_news(path);
}

static bool must_speak(const struct path *path)
{
	for (int channel = 0; channel < CHANNEL_COUNT; channel++)
		if (path->lanes[channel].received.owed && path->lanes[channel].received.urgent)
			return true;
	return has_urgent_news(path) || (path->link->wake_due && !path->id);
}

/* Small messages do not wait for the window that bulk has filled; they have half as much again. */
static bool may_send_light(struct path *path)
{
	const struct lane *lane = &path->lanes[CHANNEL_PRIORITY];

	if (!has_ready(path->link, CHANNEL_PRIORITY) || !path->carries || !may_send_news(path))
		return false;
	if (lane->ping_due || (double)lane->window.bytes_in_flight <
				      MAX(path->congestion.window / 2, PRIORITY_PACKET_MAX))
		return true;
	path->congestion.usage.limited = true;
	return false;
}

static uint32_t bulk_allowance(struct path *path)
{
	struct link *link = path->link;
	struct lane *lane = &path->lanes[CHANNEL_DATA];
	uint64_t retry_ns = NEVER;

	if (!has_ready(link, CHANNEL_DATA) || !path->carries || lane->blocked_until_ns)
		return 0;
	uint32_t packets =
		congestion_allowance(&path->congestion, path_bytes_in_flight(path),
				     path->rtt.smoothed_ns, link->mesh->now_ns, &retry_ns);
	path->paced_until_ns = retry_ns;
	return (uint32_t)MIN(packets, window_room(&lane->window));
}

static bool batch_open(struct batch *batch, struct path *path, enum channel channel,
		       size_t packet_len, uint32_t allowance)
{
	struct link *link = path->link;
	struct lane *lane = &path->lanes[channel];
	struct burst burst;

	if (lane->blocked_until_ns)
		return false;
	if (!window_reserve(&lane->window) ||
	    !path->route->rail->ops->claim(path->route, channel, packet_len, &burst)) {
		path_on_refusal(path, lane);
		return false;
	}
	lane->refused_ns = 0;
	*batch = (struct batch){ .link = link,
				 .path = path,
				 .lane = lane,
				 .channel = channel,
				 .burst = burst,
				 .packet_len = packet_len,
				 .limit = MIN(allowance, burst.capacity),
				 .ends_allowance = allowance <= burst.capacity,
				 .header = { .lane = (uint8_t)(2 * path->id + channel),
					     .session = link->session->peer_id } };
	return true;
}

static uint8_t *next_packet(const struct batch *batch)
{
	return batch->burst.base + batch->count * batch->burst.stride;
}

static void seal(struct batch *batch, struct slice body)
{
	batch->header.number = (uint32_t)batch->lane->window.next_number++;
	batch->header.ack_now = batch->ends_allowance && batch->count + 1 == batch->limit;
	batch->last_len =
		session_seal(batch->link->session, &batch->header, body, next_packet(batch));
	batch->count++;
}

static void batch_send(struct batch *batch)
{
	struct path *path = batch->path;
	struct mesh *mesh = batch->link->mesh;
	struct link_counters *counters = &mesh->counters;

	if (!batch->count)
		return;
	uint64_t bytes = (batch->count - 1) * batch->packet_len + batch->last_len;

	path->route->rail->ops->send(path->route, batch->channel, batch->count, batch->last_len);
	mesh_owe_flush(mesh, path->route->rail);
	path_on_sent(path, batch->lane);
	path->packets_sent += batch->count;
	path->bytes_sent += bytes;
	batch->link->packets_sent += batch->count;
	counters->link_packets_sent += batch->count;
	if (batch->channel == CHANNEL_PRIORITY)
		return;
	congestion_on_sent(&path->congestion, bytes, path_bytes_in_flight(path));
	batch->link->spread_bytes += bytes;
	counters->link_window_high_bytes =
		MAX(counters->link_window_high_bytes, path_bytes_in_flight(path));
	counters->link_window_high_packets =
		MAX(counters->link_window_high_packets,
		    WINDOW_PACKETS - window_room(&batch->lane->window));
}

static uint64_t turn_bytes(const struct path *path)
{
	return MIN((uint64_t)path->congestion.window / 4, TURN_BYTES_MAX);
}

/* The fast way: whole packets, sealed straight from the flow's bytes, under one record. */
static bool add_run(struct batch *batch, const struct piece *piece)
{
	struct window *window = &batch->lane->window;
	size_t len = batch->packet_len - BULK_HEADER_LEN - session_tag_len(batch->link->session);
	uint32_t count = MIN(batch->limit - batch->count, RUN_PACKETS_MAX);

	if (piece->span.len < len || !window_reserve(window))
		return false;
	count = (uint32_t)MIN(count, piece->span.len / len);
	window_push(window, &(struct record){ .pending = UINT64_MAX >> (RUN_PACKETS_MAX - count),
					      .sent_ns = batch->link->mesh->now_ns,
					      .stream = piece->id,
					      .position = piece->position,
					      .data_len = (uint16_t)len,
					      .packet_len = (uint16_t)batch->packet_len,
					      .kind = FRAME_DATA });
	window->bytes_in_flight += count * batch->packet_len;
	batch->header.type = PACKET_BULK;
	batch->header.stream = piece->id;
	for (uint32_t i = 0; i < count; i++) {
		batch->header.position = piece->position + i * len;
		seal(batch, (struct slice){ piece->span.bytes + i * len, len });
	}
	out_streams_take(batch->link, piece, count * len, count, turn_bytes(batch->path));
	return true;
}

static struct packet_builder draft_open(const struct batch *batch)
{
	uint8_t *body = next_packet(batch) + HEADER_LEN;

	return (struct packet_builder){
		.body = body,
		.room = { body, body + batch->packet_len - HEADER_LEN -
					session_tag_len(batch->link->session) },
		.window = &batch->lane->window,
		.now_ns = batch->link->mesh->now_ns,
	};
}

static void draft_seal(struct batch *batch, struct packet_builder *builder, bool padded)
{
	if (padded) {
		memset(builder->room.at, FRAME_PADDING, cursor_left(&builder->room));
		builder->room.at = builder->room.end;
	}
	batch->header.type = PACKET_FRAMES;
	seal(batch, (struct slice){ builder->body, builder->room.at - builder->body });
	if (builder->wants_ack) {
		struct record *record = window_newest(builder->window);

		record->packet_len = (uint16_t)batch->last_len;
		builder->window->bytes_in_flight += batch->last_len;
	}
}

static void write_control(struct path *path, struct packet_builder *builder)
{
	struct link *link = path->link;

	for (unsigned channel = 0; channel < CHANNEL_COUNT; channel++) {
		struct ack_tracker *tracker = &path->lanes[channel].received;

		if (!tracker->owed ||
		    !ack_tracker_write_ack(tracker, &builder->room, channel, builder->now_ns))
			continue;
		link->mesh->counters.link_acks_sent++;
		/* Confirmations wait for no longer than the ACK does. */
		link->in.urgent = !TAILQ_EMPTY(&link->in.news);
	}
	if (link->wake_due && !path->id)
		link->wake_due =
			!frame_write(&builder->room, &(struct frame){ .type = FRAME_WAKE });
	if (may_send_news(path)) {
		in_streams_write_news(link, builder);
		out_streams_write_news(link, builder);
	}
}

static void write_data(struct batch *batch, struct packet_builder *builder)
{
	struct piece piece;

	while (cursor_left(&builder->room) >= DATA_FRAME_OVERHEAD + DATA_LEN_MIN &&
	       out_streams_peek(batch->link, batch->channel, &piece)) {
		size_t len = MIN(piece.span.len, cursor_left(&builder->room) - DATA_FRAME_OVERHEAD);

		if (!packet_builder_add(builder,
					&(struct frame){ .type = FRAME_DATA,
							 .data = { piece.id, piece.position, len },
							 .tail = piece.span.bytes }))
			return;
		out_streams_take(batch->link, &piece, len, 1, turn_bytes(batch->path));
	}
}

static void send_priority(struct path *path)
{
	struct batch batch;

	if (!batch_open(&batch, path, CHANNEL_PRIORITY, path->mtu.floor, UINT32_MAX))
		return;
	for (bool more = true; more;) {
		struct packet_builder builder = draft_open(&batch);

		write_control(path, &builder);
		if (may_send_light(path))
			write_data(&batch, &builder);
		if (builder.room.at == builder.body)
			break;
		more = batch.count + 1 < batch.limit && (must_speak(path) || may_send_light(path));
		draft_seal(&batch, &builder, more);
	}
	batch_send(&batch);
}

static bool has_control(const struct path *path)
{
	return must_speak(path) || path->lanes[CHANNEL_PRIORITY].received.owed ||
	       path->lanes[CHANNEL_DATA].received.owed;
}

/* Kernel UDP has one queue, so there control frames may as well ride on the first packet. */
static void send_bulk(struct path *path, uint32_t allowance)
{
	struct link *link = path->link;
	struct batch batch;
	struct piece piece;

	if (!batch_open(&batch, path, CHANNEL_DATA, path->mtu.works, allowance))
		return;
	for (bool rides = path->is_udp && has_control(path);
	     batch.count < batch.limit && out_streams_peek(link, CHANNEL_DATA, &piece);
	     rides = false) {
		if (!rides && add_run(&batch, &piece))
			continue;
		struct packet_builder builder = draft_open(&batch);

		if (rides)
			write_control(path, &builder);
		write_data(&batch, &builder);
		draft_seal(&batch, &builder,
			   batch.count + 1 < batch.limit && has_ready(link, CHANNEL_DATA));
	}
	batch_send(&batch);
}

/* A probe goes in a burst of its own, so that it does not share the fate of packets too large.
 * Until a larger size is proven a ping has the least that data needs, so that a path which cannot
 * carry that falls silent. */
static bool send_probe(struct path *path, enum channel channel, uint16_t size)
{
	struct batch batch;

	if (!batch_open(&batch, path, channel, size ? size : path->mtu.floor, 1))
		return false;
	struct packet_builder builder = draft_open(&batch);

	window_push(builder.window,
		    &(struct record){ .pending = 1,
				      .sent_ns = builder.now_ns,
				      .data_len = size,
				      .kind = size ? RECORD_SIZE_PROBE : RECORD_PING });
	draft_seal(&batch, &builder, size || path->mtu.works == path->mtu.floor);
	batch_send(&batch);
	return true;
}

static void send_probes(struct path *path)
{
	if (path->mtu.probe_due && !path->silent &&
	    send_probe(path, CHANNEL_DATA, path->mtu.trying)) {
		path->mtu.probe_due = false;
		/* Its ACK shows at once whether the large one was lost. */
		path->lanes[CHANNEL_DATA].ping_due = true;
	}
	for (int channel = 0; channel < CHANNEL_COUNT; channel++)
		if (path->lanes[channel].ping_due && send_probe(path, channel, 0))
			path->lanes[channel].ping_due = false;
}

/* Returns whether it stopped only because its turn was over. */
static bool send_on(struct path *path)
{
	struct link *link = path->link;
	bool probes = path->mtu.probe_due || path->lanes[CHANNEL_PRIORITY].ping_due ||
		      path->lanes[CHANNEL_DATA].ping_due;
	uint32_t allowance = bulk_allowance(path);

	/* A tail probe may exceed the window by one packet. */
	if (!allowance && path->lanes[CHANNEL_DATA].ping_due && path->carries)
		allowance = has_ready(link, CHANNEL_DATA);
	if (may_send_light(path) || (must_speak(path) && !(allowance && path->is_udp)))
		send_priority(path);
	for (int bursts = link->path_count > 1 ? BURSTS_PER_TURN / 2 : BURSTS_PER_TURN;
	     allowance && bursts; bursts--) {
		send_bulk(path, allowance);
		allowance = bulk_allowance(path);
	}
	if (probes)
		send_probes(path);
	return allowance;
}

/* Watches for data that has no path to take. */
static void note_demand(struct link *link)
{
	bool has_data = has_ready(link, CHANNEL_PRIORITY) || has_ready(link, CHANNEL_DATA);

	if (has_data)
		link->data_ns = link->mesh->now_ns;
	if (!has_data || link->lead->carries)
		link->stranded_ns = 0;
	else if (!link->stranded_ns)
		link->stranded_ns = link->mesh->now_ns;
}

/* Equal paths take turns to be first, so that they share even a load that one could bear. */
static void spread(struct link *link)
{
	link->spread_bytes = 0;
	for (size_t i = 0; i < link->path_count; i++) {
		link->next_path = (uint8_t)((link->next_path + 1) % link->path_count);
		if (link->paths[link->next_path].carries)
			return;
	}
}

bool link_send(struct link *link)
{
	struct path *end = link->paths + link->path_count;
	struct path *first = link->paths + link->next_path;
	bool has_more = false;

	note_demand(link);
	/* Small messages keep to one path, so that their ACKs find a ride. */
	if (!has_ready(link, CHANNEL_DATA))
		first = link->lead;
	struct path *path = first;
	do {
		has_more |= path->route && send_on(path);
		path = path + 1 < end ? path + 1 : link->paths;
	} while (path != first);
	if (link->spread_bytes >= SPREAD_BYTES)
		spread(link);
	for (path = link->paths; path < end; path++)
		has_more |= path->route && !path->lanes[CHANNEL_PRIORITY].blocked_until_ns &&
			    (must_speak(path) || may_send_light(path));
	return has_more;
}
