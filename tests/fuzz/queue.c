/* A client's reader and writer of one queue, while the other side writes anything to it.
 * The input is a list of steps, each either a call or one word of damage. */
#include "shm/reader.h"
#include "shm/writer.h"
#include "tests/fuzz/input.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>

enum { ARENA_BYTES = 1 << 17, LEN_MAX = 1 << 16 };

/* On the heap and apart, so that AddressSanitizer sees a step outside either. */
static struct queue *queue;
static uint8_t *memory;
static struct reader reader;
static struct writer writer;
static bool damaged;

static void write_record(struct input *input)
{
	uint64_t len = input_take(input, 2) >> input_take(input, 1) % 16;
	struct write_limits limits = { ARENA_BYTES / 2, 0, input_take(input, 1) % 2 };

	if (writer_make_room(&writer, record_size(len), &limits) < 0)
		return;
	memset(writer_payload(&writer), (int)len, len);
	writer_publish(&writer, RECORD_MESSAGE, len);
}

static void read_record(void)
{
	uint64_t before = reader.position;
	struct record record;
	int r = reader_peek(&reader, LEN_MAX, &record);

	assert(damaged || r == (before < writer.position ? 0 : -EAGAIN));
	if (r < 0)
		return;

	uint8_t *copy = malloc(record.len ?: 1);
	if (record.payload)
		assert(record.payload >= memory &&
		       record.payload + record.len <= memory + ARENA_BYTES);
	r = reader_copy_part(&reader, &record, 0, copy, record.len);
	assert(damaged || (!r && (!record.len || copy[record.len - 1] == (uint8_t)record.len)));
	free(copy);
	reader_skip(&reader, &record);
	reader_release(&reader, 0);
	assert(reader.position == before + record_size(record.len));
}

static void damage(struct input *input, void *bytes, size_t size)
{
	input_damage(input, bytes, size);
	damaged = true;
}

static void take_step(struct input *input)
{
	switch (input_take(input, 1) % 8) {
	case 0:
	case 1:
		write_record(input);
		break;
	case 2:
		writer_seal(&writer);
		writer_reclaim(&writer);
		break;
	case 3:
		damage(input, queue, sizeof(*queue));
		break;
	case 4:
		damage(input, memory, ARENA_BYTES);
		break;
	case 5:
		if (reader.readable)
			damage(input, (void *)reader.cursor, RECORD_HEADER);
		break;
	default:
		read_record();
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };
	struct grant grant = { .granted = ARENA_BYTES, .ceiling = ARENA_BYTES };
	struct allocator allocator;

	queue = queue ?: aligned_alloc(_Alignof(struct queue), sizeof(*queue));
	memory = memory ?: aligned_alloc(PAGE_BYTES_MAX, ARENA_BYTES);
	memset(queue, 0, sizeof(*queue));
	memset(memory, 0, ARENA_BYTES);
	damaged = false;

	struct arena arena = { ARENA_BYTES, .low = { memory, ARENA_BYTES, ARENA_BYTES } };
	if (allocator_init(&allocator, arena, &grant) < 0)
		abort();
	writer_init(&writer, queue, &allocator);
	reader_init(&reader, queue, &arena, 0, input_take(&input, 1) % 2);
	while (input.left)
		take_step(&input);
	writer_destroy(&writer);
	assert(!allocator.pool.taken_bytes);
	allocator.arena.low.base = NULL; /* ours, and not a mapping */
	allocator_destroy(&allocator);
	return 0;
}
