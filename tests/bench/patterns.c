#include "tests/bench/worker.h"

#include <pthread.h>
#include <sched.h>

enum { SPIN_NS = 300000, TIMED_EVERY = 16 };

#define HOT static inline __attribute__((always_inline))

HOT uint64_t word_at(const char *bytes)
{
	uint64_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

HOT void write_stamps(char *buf, size_t len, uint64_t stamp, uint64_t time_ns)
{
	memcpy(buf, &stamp, STAMP_LEN);
	if (len >= 2 * (size_t)STAMP_LEN)
		memcpy(buf + len - STAMP_LEN, &stamp, STAMP_LEN);
	if (len >= TIMED_LEN)
		memcpy(buf + STAMP_LEN, &time_ns, STAMP_LEN);
}

/* A message too short for a stamp holds the low byte of its place, and is never the last. */
static void put_short(struct worker *worker, int to, uint64_t stamp)
{
	uint64_t word =
		stamp & STAMP_LAST ? stamp : (stamp / STAMP_STEP % 256) * (UINT64_MAX / 255);

	worker->wire.send(to, &word, stamp & STAMP_LAST ? STAMP_LEN : worker->party.size);
}

static void put_thoroughly(struct worker *worker, int to, uint64_t stamp, uint64_t time_ns)
{
	size_t len = worker->party.size;
	char *buf = worker->wire.reserve ? worker->wire.reserve(to, len) : worker->out;

	memset(buf, (char)(stamp / STAMP_STEP), len);
	write_stamps(buf, len, stamp, time_ns);
	if (worker->wire.reserve)
		worker->wire.commit(len);
	else
		worker->wire.send(to, buf, len);
}

HOT void put(struct worker *worker, int to, bool last, uint64_t time_ns)
{
	uint64_t stamp = worker->sent[to] | worker->origin | (last ? STAMP_LAST : 0);
	size_t len = worker->party.size;

	worker->sent[to] += STAMP_STEP;
	if (len < STAMP_LEN) {
		put_short(worker, to, stamp);
	} else if (worker->plan.thorough) {
		put_thoroughly(worker, to, stamp, time_ns);
	} else {
		write_stamps(worker->out, len, stamp, time_ns);
		worker->wire.send(to, worker->out, len);
	}
}

static bool all_are(char byte, const char *bytes, size_t len)
{
	return !len || (*bytes == byte && !memcmp(bytes, bytes + 1, len - 1));
}

HOT struct received check(struct worker *worker, const char *buf, size_t len)
{
	if (len < STAMP_LEN) {
		MUST(len == worker->party.size &&
		     all_are((char)(worker->expected[0] / STAMP_STEP), buf, len));
		worker->expected[0] += STAMP_STEP;
		return (struct received){ false, 0 };
	}

	uint64_t stamp = word_at(buf), *expected = &worker->expected[stamp % RANKS_MAX];
	bool last = stamp & STAMP_LAST;

	MUST(len == MAX(worker->party.size, STAMP_LEN));
	MUST(stamp - stamp % STAMP_STEP == *expected);
	*expected += STAMP_STEP;
	MUST(len < 2 * (size_t)STAMP_LEN || word_at(buf + len - STAMP_LEN) == stamp);
	if (len < TIMED_LEN)
		return (struct received){ last, 0 };
	if (last || worker->plan.thorough)
		MUST(all_are(worker->plan.thorough ? (char)(stamp / STAMP_STEP) : FILLER,
			     buf + TIMED_LEN - STAMP_LEN, len - TIMED_LEN));
	return (struct received){ last, word_at(buf + STAMP_LEN) };
}

HOT struct received get(struct worker *worker)
{
	const void *buf = worker->in;
	size_t len = worker->wire.view
			     ? worker->wire.view(&buf)
			     : worker->wire.receive(worker->in, MAX(worker->party.size, STAMP_LEN));
	struct received received = check(worker, buf, len);

	if (worker->wire.release)
		worker->wire.release();
	return received;
}

/* Counts the next message, and its delay if it was timed. True: it was a sender's last. */
HOT bool take(struct worker *worker)
{
	struct received received = get(worker);

	worker->messages++;
	if (received.sent_ns)
		histogram_add(&worker->delays, now_ns() - received.sent_ns);
	return received.last;
}

static void echo(struct worker *worker)
{
	struct received received;

	do {
		received = get(worker);
		put(worker, 0, received.last, received.sent_ns);
	} while (!received.last);
}

void play_round_trips(struct worker *worker)
{
	if (worker->party.rank) {
		echo(worker);
		return;
	}
	for (uint64_t before_ns = now_ns(), after_ns; before_ns < worker->plan.end_ns;
	     before_ns = after_ns) {
		for (unsigned i = 0; i < worker->plan.window; i++) {
			put(worker, 1, false, 0);
			take(worker);
		}
		after_ns = now_ns();
		histogram_add(&worker->delays, after_ns - before_ns);
	}
	put(worker, 1, true, 0);
	take(worker);
}

void play_requests(struct worker *worker)
{
	if (worker->party.rank) {
		echo(worker);
		return;
	}
	for (unsigned i = 1; i < worker->plan.window; i++)
		put(worker, 1, false, 0);
	for (uint64_t time_ns; (time_ns = now_ns()) < worker->plan.end_ns;) {
		for (unsigned i = 0; i < TIMED_EVERY; i++) {
			put(worker, 1, false, i ? 0 : time_ns);
			take(worker);
		}
	}
	put(worker, 1, true, 0);
	while (!take(worker))
		;
}

/* Returns the time to count a delay from. At a fixed rate that is when the party's @nth message was
 * due, and not when it left, so that a stall counts against every message that it held up. */
static uint64_t pace(const struct plan *plan, uint64_t nth, bool alone)
{
	if (!plan->rate)
		return now_ns();

	uint64_t due_ns = plan->start_ns + SEC(nth + 1) / plan->rate;
	uint64_t wake_ns = due_ns - (alone ? SPIN_NS : 0);
	struct timespec wake = { (time_t)(wake_ns / SEC(1)), (long)(wake_ns % SEC(1)) };

	if (now_ns() < wake_ns)
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL);
	while (now_ns() < due_ns)
		sched_yield();
	return due_ns;
}

/* Sends to the ranks from @first to @last in turn. The first message of each group is timed, and
 * the groups are odd so that those go to every rank. */
static void pour(struct worker *worker, int first, int last, unsigned senders)
{
	size_t size = worker->party.size;
	unsigned group = worker->plan.rate || size > KIB(64) ? 1 : size > KIB(1) ? 17 : 257;
	uint64_t nth = worker->origin % senders, time_ns;
	int to = first;

	for (; (time_ns = pace(&worker->plan, nth, senders == 1)) < worker->plan.end_ns;
	     nth += senders) {
		for (unsigned i = 0; i < group; i++) {
			put(worker, to, false, i ? 0 : time_ns);
			to = to == last ? first : to + 1;
		}
	}
	for (to = first; to <= last; to++)
		put(worker, to, true, 0);
}

static void drain(struct worker *worker, unsigned senders)
{
	while (senders)
		senders -= take(worker);
}

void play_fan_out(struct worker *worker)
{
	if (worker->party.rank)
		drain(worker, 1);
	else
		pour(worker, 1, worker->party.ranks - 1, 1);
}

static unsigned fan_in_senders(const struct worker *worker)
{
	return (worker->party.ranks - 1) * worker->plan.threads;
}

static void *pour_in(void *worker)
{
	pour(worker, 0, 0, fan_in_senders(worker));
	return NULL;
}

/* @worker is the first of one for each thread. */
void play_fan_in(struct worker *worker)
{
	pthread_t threads[RANKS_MAX];
	unsigned count = worker->plan.threads;

	if (!worker->party.rank) {
		drain(worker, fan_in_senders(worker));
		return;
	}
	for (unsigned i = 1; i < count; i++)
		MUST(!pthread_create(&threads[i], NULL, pour_in, &worker[i]));
	pour_in(worker);
	for (unsigned i = 1; i < count; i++)
		pthread_join(threads[i], NULL);
}

static void put_to_others(struct worker *worker, bool last, uint64_t time_ns)
{
	for (int step = 1; step < worker->party.ranks; step++)
		put(worker, (worker->party.rank + step) % worker->party.ranks, last, time_ns);
}

/* In each round a rank sends a window to every other, then takes as much, so none runs away. */
void play_exchange(struct worker *worker)
{
	unsigned others = worker->party.ranks - 1, round = others * worker->plan.window, ended = 0;
	uint64_t time_ns;

	for (uint64_t nth = 0;
	     !ended && (time_ns = pace(&worker->plan, nth, false)) < worker->plan.end_ns;
	     nth += (uint64_t)round * worker->party.ranks) {
		for (unsigned i = 0; i < worker->plan.window; i++)
			put_to_others(worker, false, i ? 0 : time_ns);
		for (unsigned i = 0; i < round && !ended; i++)
			ended += take(worker);
	}
	put_to_others(worker, true, 0);
	drain(worker, others - ended);
}
