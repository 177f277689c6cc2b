/* Checked messages: every length and every byte follows from a seed. */
#pragma once

#include "libclient/xport.h"

#include <stdbool.h>

struct node;

/* Sender and receiver each keep a copy. Lengths spread evenly over the powers of two. */
struct checked_stream {
	uint64_t seed;
	size_t min_len, max_len;
	uint64_t next; /* how many messages have passed */
};

/* The next number of the sequence that *@state began. */
uint64_t seeded_next(uint64_t *state);
uint64_t seeded_below(uint64_t *state, uint64_t bound);

void pattern_fill(void *buf, size_t len, uint64_t seed);
bool pattern_matches(const void *buf, size_t len, uint64_t seed);

size_t checked_next_len(const struct checked_stream *stream);
/* Writes the next message and returns its length. The caller counts it once it is sent. */
size_t checked_fill(const struct checked_stream *stream, void *buf);
/* Fails unless this is the next message, and counts it. */
void checked_accept(struct checked_stream *stream, const void *buf, size_t len);

/* One xport_send() or xport_recv() of the next message. They return 0 or its error. */
int checked_try_send(struct checked_stream *stream, struct xport *ep, const struct xport_addr *to,
		     int timeout_ms);
int checked_try_recv(struct checked_stream *stream, struct xport *ep, struct xport_addr *from,
		     int timeout_ms);
/* The next @count messages, all of which must pass. */
void checked_send(struct checked_stream *stream, struct xport *ep, const struct xport_addr *to,
		  uint64_t count);
void checked_recv(struct checked_stream *stream, struct xport *ep, uint64_t count);

/* Each starts a child with an endpoint on @node. The sender flushes before it closes. */
pid_t sender_start(const struct node *node, struct xport_addr to, struct checked_stream stream,
		   uint64_t count);
pid_t receiver_start(const struct node *node, uint16_t port, struct checked_stream stream,
		     uint64_t count);
/* Passes @count messages between two such children, to port 7000, and waits for both. */
void checked_transfer(const struct node *from, const struct node *to, struct checked_stream stream,
		      uint64_t count);
