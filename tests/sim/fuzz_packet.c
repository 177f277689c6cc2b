/* Feeds packets to the parser, and to a live link behind it.
 *
 * The link is in clear text. Each packet follows a byte of length and a byte of pause, and its
 * session and number are made to suit the link. */
#include "tests/sim/world.h"

enum { FLOW_BYTES = 100000, ROOM_BYTES = 3000 };

static uint8_t room[ROOM_BYTES];
static struct header last_to_victim;

static void ignore_flow(void *flow)
{
}

static void ignore_position(void *flow, uint64_t position)
{
}

static void out_accepted(void *flow, const struct stream_accept *accept)
{
}

static struct span room_at(void *flow, uint64_t position)
{
	return (struct span){ room + position % ROOM_BYTES, ROOM_BYTES - position % ROOM_BYTES };
}

static struct stream_need out_need(void *flow, uint64_t credit)
{
	return (struct stream_need){ credit, FLOW_BYTES, FLOW_BYTES };
}

static void out_ended(void *flow, const struct stream_verdict *verdict)
{
	out_stream_close(*(struct out_stream **)flow, ENDING_ABORTED);
}

static void in_offered(struct stream_host *host, struct in_stream *stream, const struct ip *from,
		       uint64_t node_id, const struct stream_offer *offer)
{
	in_stream_accept(stream, &(struct stream_accept){ .position = offer->position }, stream);
	in_stream_grant(stream, offer->position + ROOM_BYTES);
}

static void in_needed(void *flow, const struct stream_need *need)
{
	in_stream_grant(flow, need->start + ROOM_BYTES);
}

static void in_closed(void *flow, enum stream_ending ending)
{
}

static void in_lost(void *flow, int error)
{
}

static void node_met(struct stream_host *host, const struct ip *ip, uint64_t node_id)
{
}

static struct stream_host *start(struct node *node)
{
	static struct stream_host host = { out_accepted,    room_at,   out_need,
					   ignore_position, out_ended, ignore_flow,
					   in_offered,	    room_at,   ignore_position,
					   in_needed,	    in_closed, in_lost,
					   node_met };
	return &host;
}

static void send_to_other(struct node *node)
{
	static struct out_stream *streams[2];
	struct stream_offer offer = {
		.to = node->world->nodes[!node->index].ports[0].rail.info.ip
	};

	streams[node->index] = out_stream_open(node->mesh, &offer, &streams[node->index]);
	out_stream_extend(streams[node->index], FLOW_BYTES);
}

static void stop(struct node *node)
{
}

static uint64_t step(struct node *node)
{
	return NEVER;
}

static bool watch(struct world *world, struct packet *packet)
{
	if (ip_equal(&packet->to, &world->nodes[0].ports[0].rail.info.ip) &&
	    packet->bytes[0] >= PACKET_FRAMES)
		header_read(&last_to_victim, packet->bytes, packet->len);
	return true;
}

/* Whatever is read must write back as the same bytes. */
static void check_frames(uint8_t *bytes, size_t len)
{
	struct cursor cursor = { bytes, bytes + len };
	struct frame frame;
	uint8_t again[UINT8_MAX];

	for (uint8_t *at = bytes; frame_read(&cursor, &frame) && frame.type; at = cursor.at) {
		struct cursor out = { again, again + (cursor.at - at) };

		if (!frame_write(&out, &frame) || memcmp(again, at, cursor.at - at) != 0)
			abort();
	}
}

static void inject(struct world *world, const uint8_t *data, size_t len)
{
	struct node *victim = &world->nodes[0];
	AUTO_FREE uint8_t *bytes = memcpy(malloc(len), data, len);
	struct header header;

	check_frames(bytes, len);
	if (header_read(&header, bytes, len) && header.type >= PACKET_FRAMES) {
		header.session = last_to_victim.session;
		header.number += last_to_victim.number;
		header_write(bytes, &header);
	}
	mesh_receive(victim->mesh,
		     &(struct arrival){ bytes, len, len, world->nodes[1].ports[0].rail.info.ip,
					victim->ports[0].rail.info.ip },
		     world->now_ns);
	node_wake(victim);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct program program = { start, send_to_other, stop, step };
	struct world *world = world_new(1, 2, (struct wire){ .delay_ns = USEC(10) }, &program);

	world->tap = watch;
	world->near_wrap = true;
	world_start(world);
	world_run(world, USEC(100));
	while (size > 2) {
		size_t len = MIN(data[0] + 1U, MIN(size - 2, UINT8_MAX));

		inject(world, data + 2, len);
		world_run(world, data[1] % 4 ? 0 : USEC(data[1]));
		data += 2 + len;
		size -= 2 + len;
	}
	world_run(world, USEC(100));
	world_free(world);
	return 0;
}
