/* xport_interrupt() ends waits, from a signal handler or another thread. */
#include "tests/e2e/pair.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/time.h>

static struct xport *interrupted;

static void on_alarm(int signal)
{
	xport_interrupt(interrupted); /* NOLINT(bugprone-signal-handler,cert-sig30-c): it is safe */
}

static void interrupt_soon(struct xport *ep)
{
	interrupted = ep;
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_alarm, .sa_flags = SA_RESTART },
		  NULL);
	shell_start("sleep 0.02; kill -USR1 %d", getpid());
}

START_TEST(a_handler_ends_each_kind_of_wait_and_nothing_is_lost)
{
	static const int spins[] = { 0, XPORT_SPIN_NEVER, XPORT_SPIN_FOREVER };
	struct pair pair = pair_new(WAY_DAEMON);

	pair.tx_options.spin_us = pair.rx_options.spin_us = spins[_i];
	pair_connect(&pair);
	interrupt_soon(pair.rx);
	expect(xport_peek(pair.rx, NULL, -1), -EINTR);
	pair_fill(&pair);
	interrupt_soon(pair.tx);
	expect(xport_flush(pair.tx, NULL, -1), -EINTR);
	interrupt_soon(pair.tx);

	int r;
	while (!(r = checked_try_send(&pair.sent, pair.tx, &pair.addr, -1)))
		;
	expect(r, -EINTR);
	pair_drain(&pair);
	expect_silence(pair.rx);
}
END_TEST

START_TEST(an_early_interrupt_ends_the_next_wait_alone)
{
	struct pair pair = pair_connected(WAY_DAEMON);

	send_text(pair.tx, &pair.addr, "there");
	expect(xport_peek(pair.rx, NULL, PATIENCE_MS), 5);
	errno = EDOM;
	expect(xport_interrupt(pair.rx), 0);
	expect(xport_interrupt(pair.rx), 0);
	expect(errno, EDOM);
	expect_text(pair.rx, "there");
	expect(xport_peek(pair.rx, NULL, 0), -EAGAIN);
	expect(xport_peek(pair.rx, NULL, -1), -EINTR);
	expect_silence(pair.rx);
	expect(xport_interrupt(NULL), -EINVAL);
}
END_TEST

static void *wait_to_be_interrupted(void *tid)
{
	atomic_store((atomic_int *)tid, gettid());
	expect(xport_peek(interrupted, NULL, -1), -EINTR);
	return NULL;
}

START_TEST(one_interrupt_ends_every_threads_wait)
{
	enum { THREADS = 4 };
	pthread_t threads[THREADS];

	interrupted = node_open(node_start(node_new()), PORT, NULL);
	for (int i = 0; i < THREADS; i++) {
		atomic_int tid = 0;

		expect(pthread_create(&threads[i], NULL, wait_to_be_interrupted, &tid), 0);
		eventually(atomic_load(&tid) && process_is_asleep(tid));
	}
	sleep_ms(MOMENT_MS);
	expect(xport_interrupt(interrupted), 0);
	for (int i = 0; i < THREADS; i++)
		expect(pthread_join(threads[i], NULL), 0);
	expect_silence(interrupted);
}
END_TEST

int main(int argc, char **argv)
{
	harness_add_loop(a_handler_ends_each_kind_of_wait_and_nothing_is_lost, 3);
	harness_add(an_early_interrupt_ends_the_next_wait_alone);
	harness_add(one_interrupt_ends_every_threads_wait);
	return harness_run(argc, argv);
}
