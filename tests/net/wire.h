/* More ways to watch and to shape the wires between a test's hosts. */
#pragma once

#include "tests/e2e/harness/harness.h"

enum { TAP_FRAMES_MAX = 4096, FRAME_MAX = 1514, UDP_PAYLOAD_OFFSET = 14 + 20 + 8 };

struct captured {
	bool outgoing;
	size_t len;
	uint8_t bytes[FRAME_MAX];
};

/* Records the UDP frames that cross a host's "wire", either way. */
struct tap {
	int fd;
	size_t count;
	struct captured frames[TAP_FRAMES_MAX];
};

struct tap *tap_open(const struct node *node);
/* Adds the frames that have crossed since, and returns how many of all were outgoing. */
size_t tap_read(struct tap *tap);
/* Sends a frame from the tapped host, without a UDP checksum, so that it may have been changed. */
void tap_send(const struct tap *tap, const struct captured *frame);

/* Gives two hosts a further wire, on subnet 10.@subnet.0.0/24. */
void wire_add(const struct node *a, const struct node *b, const char *interface, unsigned subnet);
/* Makes @interface lose all that reaches it, or stop doing so. The carrier stays up. */
void wire_cut(const struct node *node, const char *interface, bool cut);
/* The bytes that @interface has received or sent: @direction is "rx" or "tx". */
uint64_t wire_bytes(const struct node *node, const char *interface, const char *direction);

/* Two hosts, started, whose only way to each other is through a router. From @from to @to the
 * router has a token bucket, so the sender's own kernel sees nothing of the queue. */
struct bottleneck {
	struct node *from, *router, *to;
};

struct bottleneck bottleneck_new(unsigned rate_mbit, unsigned queue_bytes);
/* The bucket's "packets" or "drops" so far. */
uint64_t bottleneck_count(const struct bottleneck *bottleneck, const char *name);
