/* The library's writer and reader and the daemon's source and sink, over plain memory. */
#include "daemon/flows/sink.h"
#include "daemon/flows/source.h"
#include "shm/reader.h"
#include "shm/writer.h"
#include "tests/sim/flows.h"

#include <errno.h>
#include <sys/mman.h>

enum { ARENA_BYTES = 64 << 20, WINDOW_MAX = 1 << 20, LEN_BITS_MAX = 20 };

struct queues {
	struct queue out, in;
	struct grant grant;
	struct allocator allocator;
	struct writer writer;
	struct source source;
	struct sink_record record;
	struct sink_allocator sink_allocator;
	struct pool sink_pool;
	struct sink sink;
	struct reader reader;
};

/* The length of the message whose record starts at @position: any order of magnitude. */
static uint32_t message_len(const struct flow *flow, uint64_t position)
{
	uint64_t hash = (position + flow->id) * UINT64_C(0x9e3779b97f4a7c15) >> 24;
	uint64_t bits = 1 + flow->id % LEN_BITS_MAX, len = hash % (1 << (hash >> 32) % bits);

	return MIN(len, flow->plan.bytes - position - RECORD_HEADER);
}

static struct arena map_arena(void)
{
	size_t words = ARENA_BYTES / BLOCK_BYTES / 64, bitmap_bytes = words * sizeof(uint64_t);

	uint8_t *start = mmap(NULL, PAGE_BYTES_MAX + ARENA_BYTES, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	/* Laid out as a region is, anchor and all. */
	return (struct arena){ .size = ARENA_BYTES,
			       .low = { start + PAGE_BYTES_MAX, ARENA_BYTES, ARENA_BYTES },
			       .backed = memset(malloc(bitmap_bytes), 0xff, bitmap_bytes),
			       .backed_words = words };
}

static bool take(struct sink_allocator *allocator, uint64_t size, enum claim claim,
		 struct extent *extent)
{
	struct pool *pool = &CONTAINER_OF(allocator, struct queues, sink_allocator)->sink_pool;

	return pool_find(pool, 0, size, extent) && !pool_take(pool, *extent);
}

static void give(struct sink_allocator *allocator, struct extent extent)
{
	pool_give(&CONTAINER_OF(allocator, struct queues, sink_allocator)->sink_pool, extent);
}

static void queues_reopen(struct flow *flow)
{
	struct queues *queues = flow->memory;
	struct arena *arena = &queues->allocator.arena;

	source_init(&queues->source, &queues->out, arena, &arena->size, flow->confirmed);
	REQUIRE(flow->world, source_refresh(&queues->source));
}

static void queues_open(struct flow *flow)
{
	struct queues *queues = flow->memory =
		aligned_alloc(_Alignof(struct queues), sizeof(*queues));

	*queues = (struct queues){
		.grant = { .granted = ARENA_BYTES, .ceiling = ARENA_BYTES },
		.sink_allocator = { .arena = map_arena(),
				    .fragment_max = ARENA_BYTES,
				    .window_max = WINDOW_MAX,
				    .take = take,
				    .give = give },
	};
	REQUIRE(flow->world, !allocator_init(&queues->allocator, map_arena(), &queues->grant));
	REQUIRE(flow->world, !pool_init(&queues->sink_pool, (struct extent){ 0, ARENA_BYTES }));
	writer_init(&queues->writer, &queues->out, &queues->allocator);
	reader_init(&queues->reader, &queues->in, &queues->sink_allocator.arena, 0, false);
	queues_reopen(flow);
}

static void queues_close(struct flow *flow)
{
	struct queues *queues = flow->memory;

	allocator_destroy(&queues->allocator);
	arena_destroy(&queues->sink_allocator.arena);
	pool_destroy(&queues->sink_pool);
	free(queues);
}

static uint64_t queues_write(struct flow *flow, uint64_t end)
{
	struct queues *queues = flow->memory;
	struct writer *writer = &queues->writer;
	struct write_limits limits = { .backlog = MAX(flow->plan.queue_bytes, KIB(64)) };

	while (writer->position < end) {
		uint32_t len = message_len(flow, writer->position);
		int result = writer_make_room(writer, record_size(len), &limits);

		if (result == -EAGAIN)
			break;
		REQUIRE(flow->world, !result);
		for (uint32_t at = 0; at < len; at += SPAN_MAX)
			memcpy(writer_payload(writer) + at,
			       flow_bytes_at(flow, writer->position + at), MIN(len - at, SPAN_MAX));
		writer_publish(writer, RECORD_MESSAGE, len);
	}
	REQUIRE(flow->world, source_refresh(&queues->source));
	return writer->position;
}

static struct span queues_bytes(struct flow *flow, uint64_t position)
{
	return source_bytes(&((struct queues *)flow->memory)->source, position);
}

static struct stream_need queues_need(struct flow *flow, uint64_t credit)
{
	return source_need(&((struct queues *)flow->memory)->source, credit);
}

static void queues_confirm(struct flow *flow, uint64_t position)
{
	source_release(&((struct queues *)flow->memory)->source, position);
}

static void queues_accept(struct flow *flow, bool restarted, uint64_t sender_confirmed)
{
	struct queues *queues = flow->memory;

	if (restarted) {
		queues->sink = (struct sink){ .record = &queues->record,
					      .queue = &queues->in,
					      .allocator = &queues->sink_allocator,
					      .message_max = MESSAGE_MAX,
					      .grants_ahead = true };
		sink_start(&queues->sink);
	}
	if (sender_confirmed == sink_published(&queues->sink))
		sink_rewind(&queues->sink);
}

static void queues_note_need(struct flow *flow, const struct stream_need *need)
{
	sink_note_need(&((struct queues *)flow->memory)->sink, need);
}

static struct span queues_room(struct flow *flow, uint64_t position)
{
	return sink_room(&((struct queues *)flow->memory)->sink, position);
}

static void queues_publish(struct flow *flow, uint64_t position)
{
	sink_publish(&((struct queues *)flow->memory)->sink, position);
}

static uint64_t queues_read(struct flow *flow)
{
	static uint8_t message[1 << LEN_BITS_MAX];
	struct queues *queues = flow->memory;
	struct reader *reader = &queues->reader;
	struct record record;
	int result = -EAGAIN;

	while (!flow->is_stalled && !(result = reader_peek(reader, MESSAGE_MAX, &record))) {
		REQUIRE(flow->world, record.len == message_len(flow, reader->position));
		REQUIRE(flow->world, !reader_copy_part(reader, &record, 0, message, record.len));
		for (uint32_t at = 0; at < record.len; at += SPAN_MAX)
			REQUIRE(flow->world,
				!memcmp(message + at, flow_bytes_at(flow, reader->position + at),
					MIN(record.len - at, SPAN_MAX)));
		reader_skip(reader, &record);
	}
	REQUIRE(flow->world, result == -EAGAIN);
	reader_release(reader, 0);
	flow->read = reader->position;
	return queues->sink.record ? sink_grant(&queues->sink, true, flow->world->now_ns) : 0;
}

const struct memory queue_memory = { queues_open,      queues_close, queues_write,   queues_reopen,
				     queues_bytes,     queues_need,  queues_confirm, queues_accept,
				     queues_note_need, queues_room,  queues_publish, queues_read };
