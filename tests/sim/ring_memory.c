#include "tests/sim/flows.h"

enum { PATTERN_PERIOD = 1000003 };

uint8_t *flow_bytes_at(const struct flow *flow, uint64_t position)
{
	static uint8_t pattern[PATTERN_PERIOD + SPAN_MAX];
	uint64_t state = 1;

	for (size_t i = pattern[0] ? sizeof(pattern) : 0; i < sizeof(pattern); i++) {
		state = state * UINT64_C(6364136223846793005) + 1;
		pattern[i] = i < PATTERN_PERIOD ? state >> 56 | 1 : pattern[i - PATTERN_PERIOD];
	}
	return pattern + (position + flow->id * 7919) % PATTERN_PERIOD;
}

static size_t span_len(const struct flow *flow, uint64_t position)
{
	return flow->plan.span_bytes - position % flow->plan.span_bytes;
}

static void ring_open(struct flow *flow)
{
	flow->memory = calloc(1, flow->plan.queue_bytes);
}

static void ring_close(struct flow *flow)
{
	free(flow->memory);
}

static uint64_t ring_write(struct flow *flow, uint64_t end)
{
	return end;
}

static struct span ring_bytes(struct flow *flow, uint64_t position)
{
	return (struct span){ flow_bytes_at(flow, position), span_len(flow, position) };
}

static struct stream_need ring_need(struct flow *flow, uint64_t credit)
{
	return (struct stream_need){ credit, credit + 1, flow->written };
}

static struct span ring_room(struct flow *flow, uint64_t position)
{
	size_t at = position % flow->plan.queue_bytes;

	return (struct span){ (uint8_t *)flow->memory + at,
			      MIN(span_len(flow, position), flow->plan.queue_bytes - at) };
}

static void ring_publish(struct flow *flow, uint64_t position)
{
	for (uint64_t at = flow->arrived, len; at < position; at += len) {
		struct span span = ring_room(flow, at);

		len = MIN(span.len, position - at);
		REQUIRE(flow->world, !memcmp(span.bytes, flow_bytes_at(flow, at), len));
		memset(span.bytes, 0, len);
	}
}

static uint64_t ring_read(struct flow *flow)
{
	if (!flow->is_stalled)
		flow->read = flow->arrived;
	return flow->read + flow->plan.queue_bytes;
}

const struct memory ring_memory = { .open = ring_open,
				    .close = ring_close,
				    .write = ring_write,
				    .bytes = ring_bytes,
				    .need = ring_need,
				    .room = ring_room,
				    .publish = ring_publish,
				    .read = ring_read };
