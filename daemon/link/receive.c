/* Takes packets in: authenticates each, refuses repeats, and hands frames to their owners. */
#include "daemon/link/handshake/initiator.h"
#include "daemon/link/handshake/responder.h"

/* Authentic packets that follow each other in every way, and so are handled as one. */
struct run {
	struct session *session;
	struct header header; /* the first one's, but for ack_now */
	struct chunks chunks; /* their bodies; none if the count is 0 */
};

enum frames_outcome { FRAMES_BAD, FRAMES_REFUSED, FRAMES_TAKEN, FRAMES_WANT_ACK };

static struct path *find_path(const struct link *link, uint8_t id)
{
	for (size_t i = 0; i < link->path_count; i++)
		if (link->paths[i].id == id)
			return &link->paths[i];
	return NULL;
}

static void on_wake(struct link *link)
{
	for (size_t i = 0; i < link->path_count; i++)
		path_keep_polling(&link->paths[i]);
}

static enum frames_outcome take_frames(struct path *path, const struct chunks *body)
{
	struct link *link = path->link;
	struct cursor cursor = { (uint8_t *)body->bytes, (uint8_t *)body->bytes + body->len };
	enum frames_outcome outcome = FRAMES_TAKEN;
	struct frame frame;

	while (cursor_left(&cursor)) {
		if (!frame_read(&cursor, &frame))
			return FRAMES_BAD;
		if (frame.type == FRAME_ACK && !path_on_ack(path, &frame))
			return FRAMES_BAD;
		if (frame.type == FRAME_WAKE)
			on_wake(link);
		if (frame.type < FRAME_OFFER)
			continue;
		outcome = FRAMES_WANT_ACK;
		if (frame.type == FRAME_DATA)
			link->data_ns = link->mesh->now_ns;
		if (frame.type >= FRAME_ACCEPT)
			out_streams_on_frame(&link->out, &frame);
		else if (!in_streams_on_frame(&link->in, &frame, &link->remote, link->node_id))
			return FRAMES_REFUSED;
	}
	return outcome;
}

static enum frames_outcome take_bulk(struct link *link, const struct chunks *chunks)
{
	link->data_ns = link->mesh->now_ns;
	return in_streams_on_data(&link->in, chunks) ? FRAMES_WANT_ACK : FRAMES_REFUSED;
}

static void take_fresh(struct path *path, const struct run *run, struct range numbers)
{
	struct link *link = path->link;

	link->has_heard = true;
	link->old_session_in_use = run->session == link->old_session;

	enum frames_outcome outcome = run->header.type == PACKET_FRAMES
					      ? take_frames(path, &run->chunks)
					      : take_bulk(link, &run->chunks);
	enum ack_need need = outcome == FRAMES_WANT_ACK ? NEEDS_ACK_SOON : NEEDS_NO_ACK;

	if (outcome == FRAMES_BAD)
		link->mesh->counters.link_bad_malformed++;
	else if (outcome != FRAMES_REFUSED)
		path_on_packets(path, run->header.lane % 2, numbers,
				run->header.ack_now ? NEEDS_ACK_NOW : need);
	link_touch(link);
}

/* The slow way, for a run of which some packets have come before. */
static void take_each(struct path *path, struct run run, struct range numbers)
{
	struct link_counters *counters = &path->link->mesh->counters;

	run.chunks.count = 1;
	for (uint64_t number = numbers.start; number != numbers.end; number++) {
		struct range one = { number, number + 1 };
		enum freshness freshness =
			recovery_check(&path->recovery, run.header.lane % 2, one);

		if (freshness == NUMBER_FRESH)
			take_fresh(path, &run, one);
		counters->link_duplicates += freshness == NUMBER_REPEATED;
		counters->link_out_of_window += freshness == NUMBER_TOO_OLD;
		run.chunks.bytes += run.chunks.stride;
		run.chunks.position += run.chunks.len;
	}
}

static void take_run(struct mesh *mesh, const struct run *run)
{
	struct path *path = find_path(run->session->link, run->header.lane / 2);

	if (!path) {
		mesh->counters.link_bad_session += run->chunks.count;
		return;
	}
	struct range numbers = recovery_expand(&path->recovery, run->header.lane % 2,
					       run->header.number, run->chunks.count);

	mesh->counters.link_packets_received += run->chunks.count;
	if (recovery_check(&path->recovery, run->header.lane % 2, numbers) == NUMBER_FRESH)
		take_fresh(path, run, numbers);
	else
		take_each(path, *run, numbers);
}

static void finish_run(struct mesh *mesh, struct run *run)
{
	if (run->chunks.count)
		take_run(mesh, run);
	run->chunks.count = 0;
}

static bool continues(const struct run *run, const struct header *header, size_t len)
{
	const struct chunks *chunks = &run->chunks;

	return chunks->count && header->type == PACKET_BULK && run->header.type == PACKET_BULK &&
	       header->session == run->header.session && header->lane == run->header.lane &&
	       header->number == run->header.number + chunks->count &&
	       header->stream == chunks->stream && len == chunks->stride &&
	       header->position == chunks->position + chunks->count * chunks->len;
}

static void take_handshake(struct mesh *mesh, const struct arrival *arrival,
			   const struct header *header, struct slice body)
{
	bool is_encrypted = header->type == PACKET_HELLO || header->type == PACKET_WELCOME;
	struct session *session = session_find(mesh, header->session);

	if (is_encrypted != mesh->settings.encrypt)
		mesh_refuse(mesh, &arrival->from, &mesh->counters.link_bad_security,
			    "it has another net.security");
	else if (header->type == PACKET_HELLO || header->type == PACKET_CLEAR_HELLO)
		answers_on_hello(mesh, arrival, body);
	else if (session && session->caller)
		hello_on_welcome(session->caller, arrival, body);
	else
		mesh->counters.link_handshakes_ignored++;
}

static void take_packet(struct mesh *mesh, const struct arrival *arrival, struct run *run,
			uint8_t *packet, size_t len)
{
	struct link_counters *counters = &mesh->counters;
	struct header header;
	size_t header_len = len <= PACKET_MAX ? header_read(&header, packet, len) : 0;
	struct cursor body = { packet + header_len, packet + len };
	bool is_next = header_len && continues(run, &header, len);

	if (!is_next)
		finish_run(mesh, run);
	if (!header_len) {
		mesh_refuse(mesh, &arrival->from, &counters->link_bad_malformed,
			    "not a packet of this protocol");
		return;
	}
	if (header.type < PACKET_FRAMES) {
		if (!ip_is_none(&arrival->from))
			take_handshake(mesh, arrival, &header,
				       (struct slice){ body.at, cursor_left(&body) });
		return;
	}

	struct session *session = is_next ? run->session : session_find(mesh, header.session);
	if (!session || session->caller) {
		counters->link_bad_session++;
	} else if (!session_open(session, &header, packet, &body)) {
		finish_run(mesh, run);
		mesh_refuse(mesh, &arrival->from, &counters->link_bad_tag,
			    "a packet that was damaged or forged");
	} else if (is_next) {
		run->chunks.count++;
		run->header.ack_now |= header.ack_now;
	} else if (session->link || answers_confirm(mesh, session)) {
		*run = (struct run){ session,
				     header,
				     { header.stream, header.position, body.at, cursor_left(&body),
				       len, 1 } };
	}
}

bool mesh_receive(struct mesh *mesh, const struct arrival *arrival, uint64_t now_ns)
{
	uint64_t received_before = mesh->counters.link_packets_received;
	struct run run;

	mesh->now_ns = now_ns;
	run.chunks.count = 0;
	for (size_t at = 0; at < arrival->len && arrival->packet_len; at += arrival->packet_len)
		take_packet(mesh, arrival, &run, arrival->bytes + at,
			    MIN(arrival->packet_len, arrival->len - at));
	finish_run(mesh, &run);
	return mesh->counters.link_packets_received != received_before;
}
