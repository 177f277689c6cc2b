#include "tests/e2e/harness/harness.h"

#include <inttypes.h>
#include <string.h>

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

struct job {
	const struct node *node;
	struct xport_addr addr;
	struct checked_stream stream;
	uint64_t count;
};

/* SplitMix64. */
uint64_t seeded_next(uint64_t *state)
{
	uint64_t bits = *state += GOLDEN_RATIO;

	bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
	return bits ^ bits >> 31;
}

uint64_t seeded_below(uint64_t *state, uint64_t bound)
{
	return seeded_next(state) % bound;
}

/* No word repeats within a message, so a misplaced piece shows. */
void pattern_fill(void *buf, size_t len, uint64_t seed)
{
	uint64_t word = seeded_next(&seed);
	size_t at = 0;

	for (; at + sizeof(word) <= len; at += sizeof(word), word += GOLDEN_RATIO)
		memcpy((char *)buf + at, &word, sizeof(word));
	if (at < len)
		memcpy((char *)buf + at, &word, len - at);
}

bool pattern_matches(const void *buf, size_t len, uint64_t seed)
{
	uint64_t word = seeded_next(&seed), found, difference = 0;
	size_t at = 0;

	for (; at + sizeof(word) <= len; at += sizeof(word), word += GOLDEN_RATIO) {
		memcpy(&found, (const char *)buf + at, sizeof(found));
		difference |= found ^ word;
	}
	return !difference && (at == len || !memcmp((const char *)buf + at, &word, len - at));
}

static uint64_t message_seed(const struct checked_stream *stream)
{
	uint64_t state = stream->seed;

	return seeded_next(&state) + stream->next;
}

size_t checked_next_len(const struct checked_stream *stream)
{
	uint64_t state = ~message_seed(stream), span = stream->max_len - stream->min_len + 1;
	uint64_t bound = UINT64_C(2) << seeded_below(&state, 64 - __builtin_clzll(span));

	return stream->min_len + seeded_below(&state, MIN(bound, span));
}

size_t checked_fill(const struct checked_stream *stream, void *buf)
{
	size_t len = checked_next_len(stream);

	pattern_fill(buf, len, message_seed(stream));
	return len;
}

void checked_accept(struct checked_stream *stream, const void *buf, size_t len)
{
	size_t wanted = checked_next_len(stream);

	require(len == wanted && pattern_matches(buf, len, message_seed(stream)),
		"message %" PRIu64 " of stream %" PRIu64 " is wrong: %zu bytes came, of %zu",
		stream->next, stream->seed, len, wanted);
	stream->next++;
}

/* Exactly as long as the message, so that a sanitizer sees any overrun. */
static void *buffer_for(const struct checked_stream *stream)
{
	void *buf = malloc(checked_next_len(stream) ?: 1);

	require(buf, "out of memory");
	return buf;
}

int checked_try_send(struct checked_stream *stream, struct xport *ep, const struct xport_addr *to,
		     int timeout_ms)
{
	AUTO_FREE void *buf = buffer_for(stream);
	int r = xport_send(ep, to, buf, checked_fill(stream, buf), timeout_ms);

	stream->next += !r;
	return r;
}

int checked_try_recv(struct checked_stream *stream, struct xport *ep, struct xport_addr *from,
		     int timeout_ms)
{
	AUTO_FREE void *buf = buffer_for(stream);
	ssize_t len = xport_recv(ep, from, buf, checked_next_len(stream), timeout_ms);

	if (len < 0)
		return (int)len;
	checked_accept(stream, buf, len);
	return 0;
}

void checked_send(struct checked_stream *stream, struct xport *ep, const struct xport_addr *to,
		  uint64_t count)
{
	while (count--) {
		int r = checked_try_send(stream, ep, to, PATIENCE_MS);

		require(!r, "sending message %" PRIu64 " of stream %" PRIu64 ": %s", stream->next,
			stream->seed, strerrorname_np(-r));
	}
}

void checked_recv(struct checked_stream *stream, struct xport *ep, uint64_t count)
{
	while (count--) {
		int r = checked_try_recv(stream, ep, NULL, PATIENCE_MS);

		require(!r, "receiving message %" PRIu64 " of stream %" PRIu64 ": %s", stream->next,
			stream->seed, strerrorname_np(-r));
	}
}

static void run_sender(void *argument)
{
	struct job *job = argument;
	struct xport_options patient = { .connect_timeout_ms = PATIENCE_MS };
	struct xport *ep = node_open(job->node, 0, &patient);

	checked_send(&job->stream, ep, &job->addr, job->count);
	expect(xport_flush(ep, NULL, -1), 0);
	xport_close(ep);
}

static void run_receiver(void *argument)
{
	struct job *job = argument;
	struct xport *ep = node_open(job->node, job->addr.port, NULL);

	checked_recv(&job->stream, ep, job->count);
	expect(xport_peek(ep, NULL, 0), -EAGAIN);
	xport_close(ep);
}

pid_t sender_start(const struct node *node, struct xport_addr to, struct checked_stream stream,
		   uint64_t count)
{
	return child_start(run_sender, &(struct job){ node, to, stream, count });
}

pid_t receiver_start(const struct node *node, uint16_t port, struct checked_stream stream,
		     uint64_t count)
{
	return child_start(run_receiver, &(struct job){ node, { .port = port }, stream, count });
}

void checked_transfer(const struct node *from, const struct node *to, struct checked_stream stream,
		      uint64_t count)
{
	pid_t receiver = receiver_start(to, 7000, stream, count);

	child_wait(sender_start(from, node_addr(to, 7000), stream, count));
	child_wait(receiver);
}
