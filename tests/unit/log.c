#include "shm/log_reader.h"
#include "shm/log_writer.h"
#include "shm/segment.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIZE = LOG_BYTES_MIN, LEN_MAX = SIZE / 4, READERS = 4 };

struct bench {
	int fd;
	struct log_writer writer;
	struct log_reader readers[READERS];
};

static void bench_open(struct bench *bench, uint64_t size, struct log_point origin)
{
	struct log log;

	bench->fd = shared_file_create("log", LOG_HEAD_BYTES + size);
	ck_assert_int_eq(log_map(&log, bench->fd, size, origin, true), 0);
	ck_assert_int_eq(log_writer_start(&bench->writer, &log), 0);
	for (int i = 0; i < READERS; i++) {
		ck_assert_int_eq(log_map(&bench->readers[i].log, bench->fd, size, origin, false),
				 0);
		log_reader_seek(&bench->readers[i], origin);
	}
}

static void bench_close(struct bench *bench)
{
	for (int i = 0; i < READERS; i++)
		log_unmap(&bench->readers[i].log);
	log_unmap(&bench->writer.log);
	close(bench->fd);
}

/* A message's length and bytes follow from its number. */
static size_t len_of(uint64_t sequence)
{
	uint64_t seed = sequence;

	return random_below(&seed, LEN_MAX + 1) >> random_below(&seed, 12);
}

static int write_next(struct log_writer *writer, uint64_t limit)
{
	size_t len = len_of(writer->end.sequence);

	if (record_size(len) > writer->room) {
		int r = log_writer_clear(writer, record_size(len), limit);
		if (r < 0)
			return r;
	}
	memset(log_writer_payload(writer), (uint8_t)writer->end.sequence, len);
	log_writer_publish(writer, len);
	return 0;
}

static int read_next(struct log_reader *reader)
{
	static uint8_t copy[LEN_MAX];
	uint64_t quick = log_reader_quick_len(reader);
	int len = quick <= LEN_MAX ? (int)quick : log_reader_peek(reader, log_reader_tail(reader));

	if (len < 0)
		return len;
	copy_message(copy, log_reader_payload(reader), len);
	if (!log_reader_is_intact(reader))
		return -EOVERFLOW;
	require((size_t)len == len_of(reader->next.sequence));
	require(!len ||
		(copy[0] == (uint8_t)reader->next.sequence && !memcmp(copy, copy + 1, len - 1)));
	log_reader_advance(reader, len);
	return 0;
}

static void jump(struct log_reader *reader, enum log_place place)
{
	struct log_point point;

	require(log_find(&reader->log, place, &point) == 0);
	require(point.sequence > reader->next.sequence);
	log_reader_seek(reader, point);
}

/* Near the end of the headers' 32 bits, and anywhere in the ring. */
static struct log_point some_origin(uint64_t *seed)
{
	return (struct log_point){ 8 * random_below(seed, SIZE),
				   (UINT64_C(5) << 32) - random_below(seed, 500) };
}

START_TEST(readers_get_each_message_or_a_gap_and_the_limit_protects_one)
{
	uint64_t seed = _i;
	struct bench bench;
	struct log_writer *writer = &bench.writer;
	unsigned gaps = 0;

	bench_open(&bench, SIZE, some_origin(&seed));
	for (int step = 0; step < 300; step++) {
		uint64_t who = random_below(&seed, READERS);
		struct log_reader *reader = &bench.readers[who];
		int r = 0;

		for (uint64_t n = random_below(&seed, 30); n && !r; n--)
			r = write_next(writer, bench.readers[0].next.position + SIZE);
		require(!r || (r == -EAGAIN &&
			       writer->end.position + record_size(len_of(writer->end.sequence)) >
				       bench.readers[0].next.position + SIZE));
		r = 0;
		for (uint64_t n = random_below(&seed, 120 >> who); n && !r; n--)
			r = read_next(reader);
		if (r == -EOVERFLOW) {
			require(who != 0);
			require(writer->cleared > reader->next.position + SIZE);
			jump(reader, who % 2 ? LOG_OLDEST : LOG_NEWEST);
			require(who % 2 ? writer->end.position - reader->next.position > SIZE / 3
					: reader->next.sequence == writer->end.sequence - 1);
			require(read_next(reader) == 0);
			gaps++;
		} else if (r) {
			require(r == -EAGAIN && reader->next.sequence == writer->end.sequence);
		}
	}
	ck_assert_uint_gt(gaps, 0);
	bench_close(&bench);
}
END_TEST

/* Bytes come in any pieces, and the mirror's writer is replaced now and then. */
START_TEST(a_mirror_publishes_whole_records_across_restarts)
{
	uint64_t seed = _i;
	struct log_point origin = some_origin(&seed), end;
	struct bench source, mirror;
	uint64_t arrived = origin.position;

	bench_open(&source, SIZE, origin);
	bench_open(&mirror, SIZE, origin);
	for (int step = 0; step < 500; step++) {
		struct log log = mirror.writer.log;

		while (!write_next(&source.writer, mirror.writer.end.position + SIZE / 2))
			;
		uint64_t len = random_below(&seed, source.writer.end.position - arrived + 1);

		require(!log_writer_clear(&mirror.writer,
					  arrived + len - mirror.writer.end.position, UINT64_MAX));
		memcpy(log_address(&log, arrived), log_address(&source.writer.log, arrived), len);
		arrived += len;
		require(log_writer_take_in(&mirror.writer, arrived) == 0);
		require(arrived - mirror.writer.end.position <
			record_size(len_of(mirror.writer.end.sequence)));
		while (!read_next(&mirror.readers[0]))
			;
		require(mirror.readers[0].next.sequence == mirror.writer.end.sequence);
		require(!log_find(&log, LOG_OLDEST, &end));
		log_reader_seek(&mirror.readers[1], end);
		require(end.sequence == mirror.writer.end.sequence ||
			!read_next(&mirror.readers[1]));
		if (!random_below(&seed, 10)) {
			require(log_writer_start(&mirror.writer, &log) == 0);
			arrived = mirror.writer.end.position;
		}
	}
	ck_assert_uint_gt(arrived, origin.position + 10 * SIZE);
	bench_close(&source);
	bench_close(&mirror);
}
END_TEST

START_TEST(a_mirror_refuses_a_record_out_of_sequence)
{
	struct bench mirror;

	bench_open(&mirror, SIZE, (struct log_point){ 0, 7 });
	ck_assert_int_eq(log_writer_clear(&mirror.writer, 16, UINT64_MAX), 0);
	memcpy(mirror.writer.cursor, (uint64_t[]){ log_header(7, 0), log_header(9, 0) }, 16);
	ck_assert_int_eq(log_writer_take_in(&mirror.writer, 16), -EPROTO);
	ck_assert_uint_eq(log_reader_tail(&mirror.readers[0]), 8);
	bench_close(&mirror);
}
END_TEST

/* After a lost packet is made good, up to half a log arrives in one step. */
START_TEST(a_mirror_keeps_nearly_a_whole_log_however_its_bytes_come)
{
	struct bench mirror;
	struct log_writer *writer = &mirror.writer;
	struct log_point oldest;

	bench_open(&mirror, SIZE, (struct log_point){ 0 });
	for (int step = 0; step < 8; step++) {
		uint64_t arrived = writer->end.position, sequence = writer->end.sequence;

		ck_assert_int_eq(log_writer_clear(writer, SIZE * 3 / 8, UINT64_MAX), 0);
		for (; arrived < writer->end.position + SIZE * 3 / 8; arrived += 64)
			store_relaxed((word64 *)log_address(&writer->log, arrived),
				      log_header(sequence++, 56));
		ck_assert_int_eq(log_writer_take_in(writer, arrived), 0);
	}
	ck_assert_int_eq(log_find(&writer->log, LOG_OLDEST, &oldest), 0);
	ck_assert_uint_gt(writer->end.position - oldest.position, SIZE * 7 / 8);
	bench_close(&mirror);
}
END_TEST

/* The reader keeps to the oldest record, which is the one being overwritten. */
START_TEST(a_writer_that_never_waits_tears_no_message)
{
	struct bench bench;
	struct log_reader *reader = &bench.readers[0];
	struct log log;
	unsigned gaps = 0;

	bench_open(&bench, SIZE, (struct log_point){ 0 });

	pid_t writer = fork();
	if (!writer) {
		alarm(60);
		if (!log_map(&log, bench.fd, SIZE, (struct log_point){ 0 }, true) &&
		    !log_writer_start(&bench.writer, &log))
			while (!write_next(&bench.writer, UINT64_MAX))
				;
		_exit(1);
	}
	for (int reads = 0; reads < 300000 || !gaps; reads++) {
		int r = read_next(reader);

		require(r != -EPROTO);
		if (r == -EOVERFLOW)
			jump(reader, LOG_OLDEST);
		gaps += r == -EOVERFLOW;
	}
	kill(writer, SIGKILL);
	waitpid(writer, NULL, 0);
	bench_close(&bench);
}
END_TEST

START_TEST(a_quiet_log_has_few_pages)
{
	struct bench bench;
	struct stat status;

	bench_open(&bench, 64 << 20, (struct log_point){ 0 });
	ck_assert_int_eq(log_writer_clear(&bench.writer, 64, UINT64_MAX), 0);
	log_writer_publish(&bench.writer, 56);
	ck_assert_int_eq(fstat(bench.fd, &status), 0);
	ck_assert_int_le(status.st_blocks * 512, 2 * getpagesize());
	bench_close(&bench);
}
END_TEST

void add_log_tests(TCase *tests)
{
	tcase_add_loop_test(tests, readers_get_each_message_or_a_gap_and_the_limit_protects_one, 0,
			    SEEDS);
	tcase_add_loop_test(tests, a_mirror_publishes_whole_records_across_restarts, 0, SEEDS / 4);
	tcase_add_test(tests, a_mirror_refuses_a_record_out_of_sequence);
	tcase_add_test(tests, a_mirror_keeps_nearly_a_whole_log_however_its_bytes_come);
	tcase_add_test(tests, a_writer_that_never_waits_tears_no_message);
	tcase_add_test(tests, a_quiet_log_has_few_pages);
}
