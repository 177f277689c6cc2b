/* A writer and a reader on one queue, as in a fast box. */
#include "shm/reader.h"
#include "shm/segment.h"
#include "shm/writer.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ARENA_BYTES = 8 << 20, LEN_MAX = 1 << 20, BACKLOG = 512 << 10, MESSAGES = 1500 };

struct rig {
	struct mapping mapping;
	struct grant grant;
	struct allocator allocator;
	struct arena arena;
	struct writer writer;
	struct reader reader;
	uint64_t seed, write_seed, read_seed;
	uint32_t written, read;
};

static struct rig *rig_open(uint64_t seed, bool polls_headers)
{
	static struct rig rig;
	uint64_t size = BOX_HEAD_BYTES + ARENA_BYTES;
	int fd = shared_file_create("queue", size);

	rig = (struct rig){ .grant = { .granted = ARENA_BYTES, .ceiling = ARENA_BYTES },
			    .seed = ~seed,
			    .write_seed = seed,
			    .read_seed = seed };
	ck_assert_int_eq(mapping_open(&rig.mapping, fd, BOX_HEAD_BYTES, BOX_HEAD_BYTES), 0);

	struct queue *queue = &((struct box *)rig.mapping.base)->queue;
	rig.arena = box_arena(fd, ARENA_BYTES);
	ck_assert_int_eq(allocator_init(&rig.allocator, rig.arena, &rig.grant), 0);
	ck_assert(!arena_anchor(&rig.arena) && !arena_anchor(&rig.allocator.arena));
	close(fd);
	writer_init(&rig.writer, queue, &rig.allocator);
	reader_init(&rig.reader, queue, &rig.arena, 0, polls_headers);
	return &rig;
}

static uint32_t next_len(uint64_t *seed)
{
	uint64_t bits = random_below(seed, 50) ? random_below(seed, 13) : random_below(seed, 21);

	return (uint32_t)random_below(seed, (UINT64_C(1) << bits) + 1);
}

/* Sometimes reserves more than it writes, and sometimes seals, as the library does. */
static bool write_one(struct rig *rig)
{
	uint64_t seed = rig->write_seed;
	uint32_t len = next_len(&seed);
	struct write_limits limits = { .backlog = BACKLOG,
				       .lap = random_below(&rig->seed, 2) * ARENA_BYTES / 2,
				       .may_commit_less = !random_below(&rig->seed, 8) };
	uint32_t reserved = limits.may_commit_less ? next_len(&rig->seed) : 0;

	if (!random_below(&rig->seed, 64))
		writer_seal(&rig->writer);

	int r = writer_make_room(&rig->writer, record_size(MAX(len, reserved)), &limits);
	require(!r || r == -EAGAIN || r == -ENOBUFS);
	if (r)
		return false;
	memset(writer_payload(&rig->writer), (uint8_t)rig->written++ | 1, MAX(len, reserved));
	writer_publish(&rig->writer, RECORD_MESSAGE, len);
	rig->write_seed = seed;
	return true;
}

static bool read_one(struct rig *rig)
{
	struct record record;
	int r = reader_peek(&rig->reader, LEN_MAX, &record);

	require(!r || r == -EAGAIN);
	if (!r) {
		uint8_t byte = (uint8_t)rig->read++ | 1;

		require(record.len == next_len(&rig->read_seed) && record.payload);
		require(!record.len ||
			(record.payload[0] == byte &&
			 !memcmp(record.payload, record.payload + 1, record.len - 1)));
		for (uint32_t at = record.len; at % 8; at++)
			require(!record.payload[at]);
		reader_skip(&rig->reader, &record);
	}
	reader_release(&rig->reader, 0);
	return !r;
}

START_TEST(records_arrive_whole_and_in_order_and_neither_side_is_stuck)
{
	struct rig *rig = rig_open(_i, _i % 2);

	while (rig->read < MESSAGES) {
		uint32_t before = rig->written + rig->read;

		for (uint64_t n = random_below(&rig->seed, 200); n && read_one(rig); n--)
			;
		for (uint64_t n = random_below(&rig->seed, 200); n && write_one(rig); n--)
			;
		if (rig->written + rig->read == before)
			require(read_one(rig) || write_one(rig));
	}
	ck_assert_uint_ge(rig->written, MESSAGES);
}
END_TEST

static void *write_all(void *argument)
{
	struct rig *rig = argument;

	while (rig->written < 10 * MESSAGES)
		if (!write_one(rig))
			sched_yield();
	return NULL;
}

START_TEST(a_reader_keeps_up_with_a_writer_on_another_thread)
{
	struct rig *rig = rig_open(_i, _i % 2);
	pthread_t writer;

	ck_assert_int_eq(pthread_create(&writer, NULL, write_all, rig), 0);
	while (rig->read < 10 * MESSAGES)
		if (!read_one(rig))
			sched_yield();
	pthread_join(writer, NULL);
	ck_assert_uint_eq(rig->reader.position, rig->writer.position);
}
END_TEST

START_TEST(a_queue_takes_its_backlog_with_no_reader_whatever_the_sizes)
{
	struct rig *rig = rig_open(_i, true);
	struct write_limits limits = { .backlog = BACKLOG };
	uint32_t len = next_len(&rig->seed);

	while (!writer_make_room(&rig->writer, record_size(len), &limits)) {
		writer_publish(&rig->writer, RECORD_MESSAGE, len);
		len = _i % 2 ? len : next_len(&rig->seed);
	}
	ck_assert_uint_ge(writer_backlog(&rig->writer), BACKLOG);
	ck_assert_uint_le(writer_backlog(&rig->writer), BACKLOG + 2 * record_size(LEN_MAX));
}
END_TEST

/* A write beyond it would race with the writer's. */
START_TEST(a_reader_writes_only_to_what_it_has_read)
{
	enum { READ_BYTES = 2 * PAGE_BYTES_MAX, SIZE = 64 };
	struct rig *rig = rig_open(0, _i);
	struct write_limits limits = { .backlog = 4 * BACKLOG, .fragment_min = 3 * READ_BYTES };
	struct record record;

	for (int at = 0; at < 2 * READ_BYTES; at += SIZE) {
		require(!writer_make_room(&rig->writer, SIZE, &limits));
		writer_publish(&rig->writer, RECORD_MESSAGE, SIZE - RECORD_HEADER);
	}
	while (rig->reader.position < READ_BYTES) {
		require(!reader_peek(&rig->reader, LEN_MAX, &record));
		reader_skip(&rig->reader, &record);
	}
	ck_assert_int_eq(mprotect((void *)rig->reader.cursor, READ_BYTES, PROT_READ), 0);
	ck_assert(reader_release(&rig->reader, 0));
}
END_TEST

START_TEST(a_header_that_runs_past_its_fragment_is_refused)
{
	struct rig *rig = rig_open(0, true);
	struct record record;

	ck_assert(write_one(rig));
	*(uint64_t *)arena_at(&rig->allocator.arena, 0) = record_header(RECORD_MESSAGE, LEN_MAX);
	ck_assert_int_eq(reader_peek(&rig->reader, LEN_MAX, &record), -EPROTO);
	ck_assert_int_eq(reader_peek(&rig->reader, LEN_MAX - 1, &record), -EMSGSIZE);
}
END_TEST

/* As when the daemon is stopped or killed in the middle of one. */
START_TEST(a_writer_works_around_a_trim)
{
	struct rig *rig = rig_open(_i, true);
	uint64_t start = (uint64_t)_i % 2 * ARENA_BYTES / 2;

	rig->grant.trim_start = start;
	rig->grant.trim_end = start + ARENA_BYTES / 2;
	rig->grant.trimming = 1;
	for (int i = 0; i < 300; i++) {
		require(write_one(rig) && read_one(rig));

		const struct fragment_view *last = &rig->writer.last;
		require(last->offset >= rig->grant.trim_end ||
			last->offset + (last->end - last->start) + RECORD_HEADER <= start);
	}
}
END_TEST

/* As the daemon lays a remote one: over three fragments, of which the last lies apart if _i. */
START_TEST(a_record_whose_fragments_lie_end_to_end_is_read_in_place)
{
	enum { PART = 2 * BLOCK_BYTES, LEN = 3 * PART - RECORD_HEADER };
	struct rig *rig = rig_open(1, false);
	struct queue *queue = rig->reader.queue;
	static uint8_t copy[LEN];
	struct record record;

	require(!arena_back(&rig->arena, (struct extent){ 0, 4 * PART }));
	for (uint32_t i = 0; i < 3; i++) {
		uint64_t offset = (uint64_t)(i + (_i && i == 2)) * PART;

		memset(arena_at(&rig->arena, offset), 'a' + (int)i, PART);
		queue_set_fragment(queue, i,
				   &(struct fragment_view){ i * PART, (i + 1) * PART, offset });
	}
	store_relaxed((word64 *)arena_at(&rig->arena, 0), record_header(RECORD_MESSAGE, LEN));
	store_relaxed(&queue->fragment_count, 3);
	store_relaxed(&queue->tail, 3 * PART - 8);
	ck_assert_int_eq(reader_peek(&rig->reader, LEN_MAX, &record), -EAGAIN);
	store_relaxed(&queue->tail, 3 * PART);
	ck_assert_int_eq(reader_peek(&rig->reader, LEN_MAX, &record), 0);
	ck_assert_ptr_eq(record.payload, _i ? NULL : arena_at(&rig->arena, RECORD_HEADER));
	ck_assert_int_eq(reader_copy_part(&rig->reader, &record, 0, copy, record.len), 0);
	ck_assert(copy[0] == 'a' && copy[LEN / 2] == 'b' && copy[LEN - 1] == 'c');
	reader_skip(&rig->reader, &record);
	ck_assert_uint_eq(rig->reader.position, 3 * PART);
}
END_TEST

/* The usual fragment has room for more than one record, the more so on a long path. */
START_TEST(a_record_is_over_the_quota_only_if_it_alone_is)
{
	enum { CEILING = 256 << 10, LARGEST = CEILING - RECORD_HEADER };
	struct rig *rig = rig_open(0, true);
	struct write_limits limits = { .backlog = 16 << 20, .may_commit_less = _i % 2 };

	rig->grant.granted = rig->grant.ceiling = CEILING;
	ck_assert_int_eq(writer_make_room(&rig->writer, LARGEST + 8, &limits), -EDQUOT);
	ck_assert_int_eq(writer_make_room(&rig->writer, (LARGEST >> _i / 2) & ~7, &limits), 0);
}
END_TEST

void add_queue_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_writer_works_around_a_trim, 0, 10);
	tcase_add_loop_test(tests, records_arrive_whole_and_in_order_and_neither_side_is_stuck, 0,
			    SEEDS);
	tcase_add_loop_test(tests, a_reader_keeps_up_with_a_writer_on_another_thread, 0, 4);
	tcase_add_loop_test(tests, a_queue_takes_its_backlog_with_no_reader_whatever_the_sizes, 0,
			    SEEDS);
	tcase_add_loop_test(tests, a_record_whose_fragments_lie_end_to_end_is_read_in_place, 0, 2);
	tcase_add_loop_test(tests, a_record_is_over_the_quota_only_if_it_alone_is, 0, 8);
	tcase_add_loop_test(tests, a_reader_writes_only_to_what_it_has_read, 0, 2);
	tcase_add_test(tests, a_header_that_runs_past_its_fragment_is_refused);
}
