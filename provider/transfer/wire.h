/* What two endpoints of the provider say to each other. Each record is one xport message: a header
 * in the host's byte order, and a payload. xport makes them reliable and keeps their order.
 *
 *   small message    SHORT
 *   large message    MESSAGE, with as much as credit allows;  <- PULL once matched;  DATA...
 *   write            WRITE...;  <- ACK
 *   read             READ;  <- DATA..., or an ACK with an error
 *   atomic           ATOMIC;  <- ACK, or DATA with the old values
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { WIRE_VERSION = 1 };

enum {
	INJECT_MAX = 4096,	/* also the longest message that needs no credit */
	EAGER_MAX = 256 << 10,	/* of a message, sent before it is matched */
	PAYLOAD_MAX = EAGER_MAX /* of any record */
};

enum record_kind {
	RECORD_SHORT = WIRE_VERSION << 4,
	RECORD_MESSAGE,
	RECORD_PULL,
	RECORD_DATA,
	RECORD_ACK,
	RECORD_WRITE,
	RECORD_READ,
	RECORD_ATOMIC,
};

enum record_flag {
	RECORD_TAGGED = 1 << 0,
	RECORD_HAS_DATA = 1 << 1,
	RECORD_ACK_DELIVERY = 1 << 2, /* answer once all of it has arrived */
	RECORD_ACK_MATCH = 1 << 3,    /* answer once it has also been matched */
	RECORD_WANTS_CREDIT = 1 << 4, /* return the credit that is owed once it is matched */
	RECORD_FETCHES = 1 << 5,
};

struct header {
	uint8_t kind, flags;
	uint8_t datatype, operation; /* ATOMIC */
	union {
		uint32_t short_data; /* SHORT */
		uint32_t error;	     /* ACK */
	};
	union {
		uint64_t tag;	 /* SHORT, MESSAGE */
		uint64_t key;	 /* WRITE, READ, ATOMIC */
		uint64_t credit; /* PULL, ACK */
	};
	/* A SHORT header ends here. */
	uint64_t data;
	uint64_t len;	 /* of the whole transfer */
	uint64_t offset; /* of this payload within it */
	uint64_t id;	 /* the sender's operation */
	union {
		uint64_t address; /* WRITE, READ, ATOMIC */
		uint64_t answers; /* PULL, DATA, ACK: the receiver's operation, or 0 */
	};
};

enum { SHORT_HEADER = offsetof(struct header, data) };

/* The first SHORT_HEADER bytes as one value. A copy of them need not then wait for several smaller
 * stores, which queue behind those to the last message's cache lines. */
typedef uint32_t short_header __attribute__((vector_size(SHORT_HEADER)));

static inline short_header short_header_of(uint8_t flags, uint32_t data, uint64_t tag)
{
	union {
		struct header fields;
		uint32_t words[SHORT_HEADER / 4];
	} header = { { RECORD_SHORT, flags, .short_data = data, .tag = tag } };

	return (short_header){ header.words[0], header.words[1], header.words[2], header.words[3] };
}

/* A record that has arrived. Its payload is only lent. */
struct record {
	struct header header;
	const void *payload;
	size_t len;
};
