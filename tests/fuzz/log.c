/* A feed's log from both sides: a reader under a writer that writes anything, and a mirror's writer
 * under a node that sends anything. The input is a list of steps, each a call or some damage. */
#include "shm/log_reader.h"
#include "shm/log_writer.h"
#include "shm/segment.h"
#include "tests/fuzz/input.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>

enum { SIZE = LOG_BYTES_MIN, LEN_MAX = SIZE / 4 };

static struct log logs[2];
static struct log_writer publisher, mirror;
static struct log_reader readers[2];
static uint64_t arrived;
static bool damaged, refused;

static void publish(struct input *input)
{
	uint64_t len = input_take(input, 2) % (LEN_MAX + 1) >> input_take(input, 1) % 16;

	if (log_writer_clear(&publisher, record_size(len), mirror.end.position + SIZE) < 0)
		return;
	memset(log_writer_payload(&publisher), (uint8_t)publisher.end.sequence, len);
	log_writer_publish(&publisher, len);
}

static void forward(struct input *input)
{
	uint64_t most = MIN(publisher.end.position, mirror.end.position + SIZE / 2) - arrived;
	uint64_t len = input_take(input, 2) % (most + 1);

	if (refused || log_writer_clear(&mirror, arrived + len - mirror.end.position, UINT64_MAX))
		return;
	memcpy(log_address(&logs[1], arrived), log_address(&logs[0], arrived), len);
	arrived += len;
	refused = log_writer_take_in(&mirror, arrived) < 0;
	assert(damaged || !refused);
	assert(mirror.end.position <= arrived);
}

static void seek(struct log_reader *reader, enum log_place place, bool is_sound)
{
	struct log_point point;
	int r = log_find(&reader->log, place, &point);

	assert(!r || !is_sound);
	if (!r)
		log_reader_seek(reader, point);
}

/* The mirror's log is sound whatever it was sent: its readers never see a broken format. */
static void read_one(struct log_reader *reader, bool is_sound)
{
	uint64_t quick = log_reader_quick_len(reader);
	int len = quick <= SIZE ? (int)quick : log_reader_peek(reader, log_reader_tail(reader));

	assert(len != -EPROTO || !is_sound);
	if (len == -EOVERFLOW)
		seek(reader, LOG_OLDEST, is_sound);
	if (len < 0)
		return;

	const uint8_t *payload = log_reader_payload(reader);
	assert(payload > reader->log.ring && payload + len <= reader->log.ring + 2 * SIZE);
	if (!log_reader_is_intact(reader)) {
		reader->readable = 0;
		return;
	}
	assert(damaged || !len || payload[len - 1] == (uint8_t)reader->next.sequence);
	log_reader_advance(reader, len);
}

static void damage(struct input *input, void *bytes, size_t size)
{
	input_damage(input, bytes, size);
	damaged = true;
}

static void take_step(struct input *input)
{
	uint64_t step = input_take(input, 1), side = step / 16 % 2;

	switch (step % 8) {
	case 0:
	case 1:
		publish(input);
		break;
	case 2:
		forward(input);
		break;
	case 3:
		damage(input, logs[0].head, offsetof(struct log_head, marked));
		break;
	case 4:
		damage(input,
		       log_address(&logs[0], side ? mirror.end.position : readers[0].next.position),
		       RECORD_HEADER);
		break;
	case 5:
		seek(&readers[side], input_take(input, 1) % 3, side || !damaged);
		break;
	default:
		read_one(&readers[side], side || !damaged);
	}
}

static void start(struct log *log, struct log_writer *writer, struct log_reader *reader,
		  struct log_point origin)
{
	if (!log->head &&
	    log_map(log, shared_file_create("log", LOG_HEAD_BYTES + SIZE), SIZE, origin, true) < 0)
		abort();
	log->origin = origin;
	memset(log->head, 0, sizeof(*log->head));
	memset(log->ring, 0, SIZE);
	if (log_writer_start(writer, log) < 0)
		abort();
	reader->log = *log;
	log_reader_seek(reader, origin);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };
	struct log_point origin = { 8 * input_take(&input, 2) };

	origin.sequence = input_take(&input, 5);
	start(&logs[0], &publisher, &readers[0], origin);
	start(&logs[1], &mirror, &readers[1], origin);
	arrived = origin.position;
	damaged = refused = false;
	while (input.left)
		take_step(&input);
	return 0;
}
