/* Blocking reads, descriptors and threads. */
#include "tests/provider/party.h"

#include <pthread.h>

static void *send_later(void *party)
{
	sleep_ms(200);
	expect(fi_send(((struct party *)party)->ep, "x", 2, NULL, PEER, NULL), 0);
	expect(fi_cntr_wait(((struct party *)party)->transmitted, 1, PATIENCE_MS), 0);
	return NULL;
}

static ssize_t read_by_descriptor(struct party *party, struct fi_cq_tagged_entry *entry)
{
	struct pollfd readable = { .events = POLLIN };
	ssize_t r;

	expect(fi_control(&party->cq->fid, FI_GETWAIT, &readable.fd), 0);
	while ((r = fi_cq_read(party->cq, entry, 1)) == -FI_EAGAIN)
		if (!fi_trywait(party->fabric, &(struct fid *){ &party->cq->fid }, 1))
			expect(poll(&readable, 1, PATIENCE_MS), 1);
	return r;
}

static uint64_t thread_cpu_ms(void)
{
	struct timespec used;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return used.tv_sec * 1000 + used.tv_nsec / 1000000;
}

START_TEST(each_kind_of_wait_sleeps_until_a_message_comes)
{
	struct parties two = parties_open(_i % PLACEMENTS);
	uint64_t cpu_ms = thread_cpu_ms();
	struct fi_cq_tagged_entry entry;
	pthread_t sender;
	char in[2];

	expect(fi_recv(two.b->ep, in, 2, NULL, PEER, in), 0);
	expect(fi_cntr_wait(two.b->received, 1, 10), -FI_ETIMEDOUT);
	expect(pthread_create(&sender, NULL, send_later, two.a), 0);
	if (_i / PLACEMENTS == 0)
		expect(fi_cq_sread(two.b->cq, &entry, 1, NULL, -1), 1);
	else if (_i / PLACEMENTS == 1)
		expect(fi_cntr_wait(two.b->received, 1, -1), 0);
	else
		expect(read_by_descriptor(two.b, &entry), 1);
	require(!strcmp(in, "x") && thread_cpu_ms() - cpu_ms < 100, "it polled");
	pthread_join(sender, NULL);
	parties_close(two);
}
END_TEST

static void *signal_later(void *cq)
{
	sleep_ms(20);
	expect(fi_cq_signal(cq), 0);
	return NULL;
}

START_TEST(a_signal_ends_a_blocking_read)
{
	struct party *party = party_open(node_start(node_new()));
	struct fi_cq_tagged_entry entry;
	pthread_t thread;

	expect(pthread_create(&thread, NULL, signal_later, party->cq), 0);
	expect(fi_cq_sread(party->cq, &entry, 1, NULL, -1), -FI_EAGAIN);
	pthread_join(thread, NULL);
	party_close(party);
}
END_TEST

enum { THREADS = 3, ROUNDS = 200, LEN_MAX = KIB(400) };

struct worker {
	struct party *party;
	uint64_t tag;
	_Atomic int pending;
	pthread_t thread;
};

/* A thread takes whichever completion comes, and another's must then wake its owner. */
static void finish_pending(struct worker *worker)
{
	struct fi_cq_tagged_entry entry;

	while (worker->pending) {
		ssize_t r = fi_cq_sread(worker->party->cq, &entry, 1, NULL, 1);

		require(r == 1 || r == -FI_EAGAIN, "sread: %s", fi_strerror((int)-r));
		if (r == 1)
			((struct worker *)entry.op_context)->pending--;
	}
}

static void *exchange(void *argument)
{
	struct worker *worker = argument;
	AUTO_FREE char *out = malloc(LEN_MAX), *in = malloc(LEN_MAX);

	for (uint64_t round = 0; round < ROUNDS; round++) {
		size_t len = round % 20 ? round : LEN_MAX;

		pattern_fill(out, len, round + worker->tag);
		worker->pending = 2;
		expect(fi_trecv(worker->party->ep, in, len, NULL, PEER, worker->tag, 0, worker), 0);
		expect(fi_tsend(worker->party->ep, out, len, NULL, PEER, worker->tag, worker), 0);
		finish_pending(worker);
		require(!memcmp(in, out, len), "round %zu differs", (size_t)round);
	}
	return NULL;
}

START_TEST(threads_share_an_endpoint)
{
	struct parties two = parties_open(_i);
	struct worker workers[2 * THREADS];

	for (size_t i = 0; i < COUNT_OF(workers); i++) {
		workers[i] = (struct worker){ i % 2 ? two.a : two.b, i / 2 };
		expect(pthread_create(&workers[i].thread, NULL, exchange, &workers[i]), 0);
	}
	for (size_t i = 0; i < COUNT_OF(workers); i++)
		pthread_join(workers[i].thread, NULL);
	parties_close(two);
}
END_TEST

static void *await_count(void *counter)
{
	static _Atomic uint64_t next_threshold = 1;

	expect(fi_cntr_wait(counter, next_threshold++, -1), 0);
	return NULL;
}

START_TEST(every_sleeper_on_a_counter_wakes_in_its_turn)
{
	struct party *party = party_open(node_start(node_new()));
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		expect(pthread_create(&threads[i], NULL, await_count, party->received), 0);
	for (int i = 0; i < THREADS; i++) {
		sleep_ms(10);
		expect(fi_cntr_add(party->received, 1), 0);
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	party_close(party);
}
END_TEST

int main(int argc, char **argv)
{
	harness_add_loop(each_kind_of_wait_sleeps_until_a_message_comes, 3 * PLACEMENTS);
	harness_add(a_signal_ends_a_blocking_read);
	harness_add_loop(threads_share_an_endpoint, PLACEMENTS);
	harness_add(every_sleeper_on_a_counter_wakes_in_its_turn);
	return harness_run(argc, argv);
}
