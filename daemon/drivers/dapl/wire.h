/* What two uDAPL drivers say to each other. Numbers are little-endian. Nothing here is
 * authenticated, so each field is checked before it is used, and only ever from a private copy. */
#pragma once

#include "daemon/base/rail.h"

#include <assert.h>
#include <endian.h>

enum { WIRE_VERSION = 1 };

/* A rail's address in the hello. The IP address travels beside it. */
struct wire_address {
	uint64_t id; /* random, and new each time the adapter is opened */
	uint64_t qualifier;
};

/* The private data of a connection request, and of its acceptance. */
struct greeting {
	uint8_t version, channel;
	uint16_t unused;
	uint16_t num_sends, num_recvs;
	uint64_t from_id, to_id;
	uint64_t attempt; /* the requests that the sender has made so far */
};

enum credit {
	CREDIT_MESSAGE, /* a posted receive, for a packet or a bulk notice */
	CREDIT_SLOT,	/* a slot of the window */
	CREDIT_CONTROL, /* a posted receive, for a control message */
	CREDIT_COUNT,
};

enum transfer {
	TRANSFER_PACKET,  /* a message that holds one packet */
	TRANSFER_EAGER,	  /* an RDMA write of one packet into the ring */
	TRANSFER_BULK,	  /* a message that follows an RDMA write of packets into the window */
	TRANSFER_CONTROL, /* a message that holds an offer, sent for the sake of its header */
};

/* It starts every transfer. */
struct header {
	uint64_t checksum;	      /* eager only: of all that follows */
	uint32_t number;	      /* one sequence keeps the ways in order */
	uint32_t freed[CREDIT_COUNT]; /* totals since the connection began */
	uint32_t len;		      /* of the packets */
	uint16_t packet_len;	      /* bulk only: of each but the last */
	uint8_t transfer;
	uint8_t polling; /* whether the sender watches its ring */
};

/* Memory that the other end may write: the ring of a priority connection, or the bulk window of a
 * data connection. Slots are used in turn. */
struct offer {
	uint64_t address;
	uint32_t key;
	uint32_t slots; /* 0: there is none yet */
	uint64_t slot_size;
};

struct control_message {
	struct header header;
	struct offer offer;
};

enum { RING_SLOT_SIZE = 832 }; /* whole cache lines */

static_assert(sizeof(struct greeting) == 32, "every provider must carry it as private data");
static_assert(sizeof(struct header) == 32 && sizeof(struct offer) == 24, "no padding");
static_assert(RING_SLOT_SIZE >= sizeof(struct header) + PRIORITY_PACKET_MAX, "a packet fits");

/* Tells an eager transfer that has landed whole from one that is still landing: DAT does not
 * promise in which order the bytes of a write appear. Never 0, which marks an empty slot. */
static inline uint64_t eager_checksum(const uint8_t *transfer, size_t len)
{
	uint64_t sum = len;

	for (size_t at = sizeof(sum); at < len; at += sizeof(sum)) {
		uint64_t word = 0;

		if (len - at >= sizeof(word))
			memcpy(&word, transfer + at, sizeof(word));
		else
			memcpy(&word, transfer + at, len - at);
		sum = (sum ^ le64toh(word)) * UINT64_C(0x9e3779b97f4a7c15);
		sum ^= sum >> 32;
	}
	return htole64(sum | 1);
}
