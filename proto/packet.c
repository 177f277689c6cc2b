#include "proto/packet.h"

#include <errno.h>

enum { GREETING_STABLE_LEN = 6 };

_Static_assert(GREETING_FIXED_LEN + GREETING_RAILS_MAX *
					    (GREETING_RAIL_FIXED_LEN + GREETING_ADDRESS_MAX) <=
		       GREETING_MAX,
	       "the longest greeting must fit");

static const struct layout {
	uint8_t len; /* with the type, without the tail */
	bool has_tail;
	uint8_t widths[FRAME_FIELDS_MAX + 1];
} layouts[FRAME_TYPES] = {
	[FRAME_PADDING] = { 1, false, { 0 } },
	[FRAME_ACK] = { 18, true, { 1, 4, 4, 2, 4, 2 } },
	[FRAME_WAKE] = { 1, false, { 0 } },
	[FRAME_OFFER] = { 59, true, { 8, 8, 8, 8, 2, 2, 8, 1, 1, 2, 4, 4, 2 } },
	[FRAME_DATA] = { DATA_FRAME_OVERHEAD, true, { 8, 8, 2 } },
	[FRAME_NEED] = { 41, false, { 8, 8, 8, 8, 8 } },
	[FRAME_CLOSE] = { 10, false, { 8, 1 } },
	[FRAME_ACCEPT] = { 41, false, { 8, 8, 4, 8, 8, 4 } },
	[FRAME_CREDIT] = { 25, false, { 8, 8, 8 } },
	[FRAME_END] = { 26, false, { 8, 1, 8, 8 } },
	[FRAME_FORGOT] = { 9, false, { 8 } },
};

static const int causes[] = { 0,      EPROTO, ECONNRESET, ECONNREFUSED, EMSGSIZE,
			      ENOMEM, EDQUOT, ENOBUFS,	  EHOSTUNREACH, EACCES };

/* Each case has a constant width, which makes it one store or load. */
static uint8_t *put(uint8_t *at, uint64_t value, size_t width)
{
	if (width == 8)
		wire_store(at, value, 8);
	else if (width == 4)
		wire_store(at, value, 4);
	else if (width == 2)
		wire_store(at, value, 2);
	else
		wire_store(at, value, 1);
	return at + width;
}

static uint64_t take(const uint8_t **at, size_t width)
{
	const uint8_t *bytes = *at;

	*at += width;
	if (width == 8)
		return wire_load(bytes, 8);
	if (width == 4)
		return wire_load(bytes, 4);
	return width == 2 ? wire_load(bytes, 2) : wire_load(bytes, 1);
}

static size_t tail_len(const struct frame *frame)
{
	if (frame->type == FRAME_DATA)
		return frame->data.len;
	return frame->type == FRAME_ACK ? frame->ack.len : frame->offer.len;
}

bool frame_write(struct cursor *cursor, const struct frame *frame)
{
	const struct layout *layout = &layouts[frame->type];
	size_t tail = layout->has_tail ? tail_len(frame) : 0;

	if (layout->len + tail > cursor_left(cursor))
		return false;
	uint8_t *at = put(cursor->at, frame->type, 1);
	for (size_t i = 0; layout->widths[i]; i++)
		at = put(at, frame->fields[i], layout->widths[i]);
	if (tail)
		memcpy(at, frame->tail, tail);
	cursor->at = at + tail;
	return true;
}

static bool offer_tail_is_well_formed(const struct frame *frame)
{
	uint64_t fixed = IP_LEN + (frame->offer.topic ? OFFER_TERMS * TERM_LEN : 0);
	uint64_t groups = frame->offer.len - fixed;

	return frame->offer.len >= fixed && groups % GROUP_LEN == 0 &&
	       groups / GROUP_LEN <= CREDENTIALS_GROUPS_MAX;
}

static bool is_well_formed(const struct frame *frame)
{
	if (frame->type == FRAME_ACK)
		return frame->ack.channel <= 1 && frame->ack.len % ACK_RANGE_LEN == 0;
	if (frame->type == FRAME_OFFER)
		return offer_tail_is_well_formed(frame);
	return true;
}

bool frame_read(struct cursor *cursor, struct frame *frame)
{
	size_t left = cursor_left(cursor);

	if (!left || *cursor->at >= FRAME_TYPES || layouts[*cursor->at].len > left)
		return false;
	const uint8_t *at = cursor->at;
	frame->type = (enum frame_type)take(&at, 1);

	const struct layout *layout = &layouts[frame->type];
	for (size_t i = 0; layout->widths[i]; i++)
		frame->fields[i] = take(&at, layout->widths[i]);
	frame->tail = at;

	size_t len = layout->len + (layout->has_tail ? tail_len(frame) : 0);
	if (len > left || !is_well_formed(frame))
		return false;
	cursor->at += frame->type == FRAME_PADDING ? left : len;
	return true;
}

void ack_range_write(uint8_t *tail, size_t index, struct ack_range range)
{
	put(put(tail + index * ACK_RANGE_LEN, range.missing, 2), range.received, 2);
}

struct ack_range ack_range_read(const uint8_t *tail, size_t index)
{
	const uint8_t *at = tail + index * ACK_RANGE_LEN;

	return (struct ack_range){ (uint16_t)wire_load(at, 2), (uint16_t)wire_load(at + 2, 2) };
}

uint8_t cause_from_errno(int error)
{
	for (size_t cause = 0; cause < sizeof(causes) / sizeof(*causes); cause++)
		if (causes[cause] == error)
			return (uint8_t)cause;
	return 1;
}

int cause_to_errno(uint64_t cause)
{
	return cause < sizeof(causes) / sizeof(*causes) ? causes[cause] : EPROTO;
}

static void take_ip(const uint8_t **at, uint8_t *ip)
{
	memcpy(ip, *at, IP_LEN);
	*at += IP_LEN;
}

static uint8_t *rail_write(uint8_t *at, const struct greeting_rail *rail)
{
	at = put(at, rail->kind, 1);
	at = put(at, rail->tier, 1);
	at = put(at, rail->device, 1);
	at = put(at, rail->polled, 1);
	at = put(at, rail->prefix_bits, 1);
	at = put(at, rail->speed_mbps, 4);
	at = put(at, rail->packet_max, 2);
	at = mempcpy(at, rail->ip, IP_LEN);
	at = put(at, rail->address_len, 1);
	return mempcpy(at, rail->address, rail->address_len);
}

static bool rail_read(struct greeting_rail *rail, const uint8_t **at, const uint8_t *end)
{
	if (end - *at < GREETING_RAIL_FIXED_LEN)
		return false;
	rail->kind = (uint8_t)take(at, 1);
	rail->tier = (uint8_t)take(at, 1);
	rail->device = (uint8_t)take(at, 1);
	rail->polled = take(at, 1);
	rail->prefix_bits = (uint8_t)take(at, 1);
	rail->speed_mbps = (uint32_t)take(at, 4);
	rail->packet_max = (uint16_t)take(at, 2);
	take_ip(at, rail->ip);
	rail->address_len = (uint8_t)take(at, 1);
	if (rail->address_len > GREETING_ADDRESS_MAX || rail->address_len > end - *at)
		return false;
	memcpy(rail->address, *at, rail->address_len);
	*at += rail->address_len;
	return rail->prefix_bits <= 8 * IP_LEN && rail->device < GREETING_RAILS_MAX;
}

size_t greeting_write(uint8_t *bytes, const struct greeting *greeting)
{
	uint8_t *at = put(bytes, greeting->version, 2);

	at = put(at, greeting->session, 4);
	at = put(at, greeting->node_id, 8);
	at = put(at, greeting->connection, 8);
	at = put(at, greeting->first_number, 4);
	at = put(at, greeting->features, 4);
	at = mempcpy(at, greeting->from, IP_LEN);
	at = mempcpy(at, greeting->to, IP_LEN);
	at = put(at, greeting->rail_count, 1);
	for (size_t i = 0; i < greeting->rail_count; i++)
		at = rail_write(at, &greeting->rails[i]);
	return at - bytes;
}

int greeting_read(struct greeting *greeting, const uint8_t *bytes, size_t len)
{
	const uint8_t *at = bytes;

	*greeting = (struct greeting){ 0 };
	if (len < GREETING_STABLE_LEN)
		return -EBADMSG;
	greeting->version = (uint16_t)take(&at, 2);
	greeting->session = (uint32_t)take(&at, 4);
	if (greeting->version != PROTOCOL_VERSION)
		return -EPROTONOSUPPORT;
	if (len < GREETING_FIXED_LEN)
		return -EBADMSG;
	greeting->node_id = take(&at, 8);
	greeting->connection = take(&at, 8);
	greeting->first_number = (uint32_t)take(&at, 4);
	greeting->features = (uint32_t)take(&at, 4);
	take_ip(&at, greeting->from);
	take_ip(&at, greeting->to);
	greeting->rail_count = (uint8_t)take(&at, 1);
	if (greeting->rail_count > GREETING_RAILS_MAX)
		return -EBADMSG;
	for (size_t i = 0; i < greeting->rail_count; i++)
		if (!rail_read(&greeting->rails[i], &at, bytes + len))
			return -EBADMSG;
	return 0;
}
