/* The packets that daemons exchange; docs/protocol.md gives their meaning.
 *
 * This module only turns bytes into values and back. A reader never looks past the length that it
 * is given, whatever the bytes are. Integers are little-endian. */
#pragma once

#include "proto/credentials.h"

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { PROTOCOL_VERSION = 2 };

enum packet_type {
	PACKET_HELLO = 0x78,
	PACKET_WELCOME,
	PACKET_CLEAR_HELLO,
	PACKET_CLEAR_WELCOME,
	PACKET_FRAMES,
	PACKET_BULK, /* the whole body is one stream's bytes */
};

enum { HEADER_LEN = 10, BULK_HEADER_LEN = 26, PACKET_MAX = 16384 };

/* A lane is one channel of one path, and numbers its own packets. */
enum { LANE_MASK = 0x7f, LANE_ACK_NOW = 0x80 };

/* Travels in the clear, and is authenticated with the body. */
struct header {
	uint8_t type;
	uint8_t lane; /* twice the path's id, plus the channel */
	bool ack_now;
	uint32_t session;
	uint32_t number;	   /* the low half */
	uint64_t stream, position; /* PACKET_BULK only */
};

enum frame_type {
	FRAME_PADDING, /* the rest of the packet means nothing */
	FRAME_ACK,
	FRAME_WAKE,
	/* From a stream's sender. */
	FRAME_OFFER,
	FRAME_DATA,
	FRAME_NEED,
	FRAME_CLOSE,
	/* From its receiver. */
	FRAME_ACCEPT,
	FRAME_CREDIT,
	FRAME_END,
	FRAME_FORGOT,
	FRAME_TYPES,
};

enum { FRAME_FIELDS_MAX = 13, DATA_FRAME_OVERHEAD = 19, ACK_RANGE_LEN = 4, IP_LEN = 16 };
enum { GROUP_LEN = 4, OFFER_TERMS = 5, TERM_LEN = 8 };
enum { OFFER_TAIL_MAX = IP_LEN + OFFER_TERMS * TERM_LEN + CREDENTIALS_GROUPS_MAX * GROUP_LEN };

/* Each frame's fields, in their order on the wire. A `len` is that of the tail. */
struct frame {
	enum frame_type type;
	union {
		uint64_t fields[FRAME_FIELDS_MAX];
		uint64_t stream; /* the first field of all but PADDING, ACK and WAKE */
		struct {
			uint64_t channel, top, delay_ns, late, clock_ns, len;
		} ack;
		struct {
			uint64_t stream, flow_id, from_incarnation, to_incarnation, from_port,
				to_port, position, resumes, watches, topic, from_user, to_user, len;
		} offer;
		struct {
			uint64_t stream, position, len;
		} data;
		struct {
			uint64_t stream, credit, start, end, backlog_end;
		} need;
		struct {
			uint64_t stream, ending;
		} close;
		struct {
			uint64_t stream, incarnation, message_max, position, credit, user;
		} accept;
		struct {
			uint64_t stream, arrived, credit;
		} credit;
		struct {
			uint64_t stream, cause, position, consumed;
		} end;
	};
	const uint8_t *tail; /* an ACK's ranges, an offer's address, terms and groups, or data */
};

/* In an ACK's tail, going down from `top`: packets that are missing, then packets that came. */
struct ack_range {
	uint16_t missing, received;
};

/* What is left of a buffer that is being read or filled. */
struct cursor {
	uint8_t *at, *end;
};

enum { GREETING_RAILS_MAX = 8, GREETING_ADDRESS_MAX = 64, GREETING_MAX = 800 };

enum { GREETING_FIXED_LEN = 63, GREETING_RAIL_FIXED_LEN = 28 };

/* A reader ignores bits that it does not know, and any bytes after the rails. So an optional
 * feature takes a new bit, and no new version. */
enum greeting_feature {
	GREETING_UDP_DATA = 1 << 0,
	GREETING_COMPARE_SUBNET = 1 << 1,
	GREETING_HOME_EXCLUDED = 1 << 2, /* the home path may carry no data */
	GREETING_DETOUR = 1 << 3, /* of a welcome: it is for the addresses that the hello named */
};

struct greeting_rail {
	uint8_t kind, tier;
	uint8_t device; /* equal for addresses of one device */
	bool polled;
	uint8_t prefix_bits;
	uint32_t speed_mbps;
	uint16_t packet_max;
	uint8_t ip[IP_LEN];
	uint8_t address_len;
	uint8_t address[GREETING_ADDRESS_MAX];
};

/* The payload of a hello and of a welcome. */
struct greeting {
	uint16_t version;
	uint32_t session; /* what packets to its writer must carry */
	uint64_t node_id;
	uint64_t connection;
	uint32_t first_number;
	uint32_t features;
	uint8_t from[IP_LEN], to[IP_LEN]; /* of a hello: the link's addresses, as far as known */
	uint8_t rail_count;
	struct greeting_rail rails[GREETING_RAILS_MAX];
};

static inline size_t cursor_left(const struct cursor *cursor)
{
	return cursor->end - cursor->at;
}

static inline void wire_store(uint8_t *at, uint64_t value, size_t width)
{
	uint64_t little = htole64(value);

	memcpy(at, &little, width);
}

static inline uint64_t wire_load(const uint8_t *at, size_t width)
{
	uint64_t little = 0;

	memcpy(&little, at, width);
	return le64toh(little);
}

/* Returns the header's length. */
static inline size_t header_write(uint8_t *packet, const struct header *header)
{
	packet[0] = header->type;
	packet[1] = header->lane | (header->ack_now ? LANE_ACK_NOW : 0);
	wire_store(packet + 2, header->session, 4);
	wire_store(packet + 6, header->number, 4);
	if (header->type != PACKET_BULK)
		return HEADER_LEN;
	wire_store(packet + 10, header->stream, 8);
	wire_store(packet + 18, header->position, 8);
	return BULK_HEADER_LEN;
}

/* Returns the header's length, or 0 if this is not one of our packets. */
static inline size_t header_read(struct header *header, const uint8_t *packet, size_t len)
{
	if (len < HEADER_LEN || packet[0] < PACKET_HELLO || packet[0] > PACKET_BULK)
		return 0;
	*header = (struct header){ .type = packet[0],
				   .lane = packet[1] & LANE_MASK,
				   .ack_now = packet[1] & LANE_ACK_NOW,
				   .session = (uint32_t)wire_load(packet + 2, 4),
				   .number = (uint32_t)wire_load(packet + 6, 4) };
	if (header->type != PACKET_BULK)
		return HEADER_LEN;
	if (len < BULK_HEADER_LEN)
		return 0;
	header->stream = wire_load(packet + 10, 8);
	header->position = wire_load(packet + 18, 8);
	return BULK_HEADER_LEN;
}

/* The packet number nearest to @expected that ends in @low. */
static inline uint64_t number_expand(uint32_t low, uint64_t expected)
{
	return expected + (int32_t)(low - (uint32_t)expected);
}

/* False, with nothing written, if the frame does not fit. */
bool frame_write(struct cursor *cursor, const struct frame *frame);
/* False if the frame is unknown, cut short or ill-formed. The tail stays in the buffer. */
bool frame_read(struct cursor *cursor, struct frame *frame);

void ack_range_write(uint8_t *tail, size_t index, struct ack_range range);
struct ack_range ack_range_read(const uint8_t *tail, size_t index);

/* Errno values differ between machines, so an END frame carries a cause. Any error that has none
 * travels as EPROTO. */
uint8_t cause_from_errno(int error);
int cause_to_errno(uint64_t cause);

/* Writes at most GREETING_MAX bytes, and returns how many. */
size_t greeting_write(uint8_t *bytes, const struct greeting *greeting);
/* Returns 0, -EBADMSG, or -EPROTONOSUPPORT with only the version and the session read. */
int greeting_read(struct greeting *greeting, const uint8_t *bytes, size_t len);
