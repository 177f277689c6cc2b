/* Fast when busy, asleep when idle. These count work; they do not time it. */
#include "tests/e2e/pair.h"
#include "tests/e2e/syscalls.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <time.h>

enum { NO_CALL = -1 };
static volatile sig_atomic_t *refused_call;

static void note_refused_call(int signal, siginfo_t *info, void *context)
{
	*refused_call = info->si_syscall;
}

static void stream_in_bursts(struct pair *pair, int bursts)
{
	char buf[256];

	while (bursts--) {
		for (int i = 0; i < 100; i++, pair->sent.next++)
			expect(xport_send(pair->tx, &pair->addr, buf,
					  checked_fill(&pair->sent, buf), -1),
			       0);
		for (int i = 0; i < 100; i++) {
			ssize_t len = xport_recv(pair->rx, NULL, buf, sizeof(buf), -1);

			checked_accept(&pair->received, buf, len);
		}
	}
}

/* One process holds both ends, so that neither ever has cause to wait. */
static void stream_without_system_calls(void *argument)
{
	struct pair *pair = argument;

	/* How many pages a box uses depends on the cores of its two ends. */
	stay_on_one_core();
	pair_connect(pair);
	pair_use_sizes(pair, 0, 256);
	child_pause(pair->from->pid);
	/* Each page is asked for once, so meet them all now. */
	pair_fill(pair);
	pair_drain(pair);
	stream_in_bursts(pair, 5000);
	sigaction(SIGSYS,
		  &(struct sigaction){ .sa_sigaction = note_refused_call, .sa_flags = SA_SIGINFO },
		  NULL);
	filter_syscall(SYS_exit_group, SECCOMP_RET_ALLOW, SECCOMP_RET_TRAP);
	stream_in_bursts(pair, 10000);
}

START_TEST(a_busy_local_flow_makes_no_system_call)
{
	struct pair pair = pair_new(WAY_BOX);

	refused_call = shared_memory(sizeof(*refused_call));
	*refused_call = NO_CALL;
	int status = child_status(child_start(stream_without_system_calls, &pair));
	require(*refused_call == NO_CALL, "system call %d was made", *refused_call);
	expect(status, 0);
}
END_TEST

static uint64_t allocations(void)
{
	AUTO_CLOSE int file = open("allocations", O_RDONLY | O_CLOEXEC);
	uint64_t count;

	expect(read(file, &count, sizeof(count)), sizeof(count));
	return count;
}

START_TEST(the_daemon_allocates_nothing_per_message)
{
	enum { COUNT = 3000 };
	struct pair pair = pair_new(_i);

	shell("truncate -s 8 allocations");
	pair.from->wrapper = pair.to->wrapper = "env LD_PRELOAD=" COUNT_ALLOCATIONS;
	pair_connect(&pair);
	pair_use_sizes(&pair, 0, KIB(100));
	ck_assert_uint_gt(allocations(), 0);
	/* Windows grow and links shake hands now and then. A cost per message is in every round. */
	for (int round = 1;; round++) {
		uint64_t before = allocations();

		pair_pass(&pair, COUNT);
		if (allocations() == before)
			break;
		ck_assert_msg(round < 10, "%d messages took %d allocations", COUNT,
			      (int)(allocations() - before));
	}
}
END_TEST

static void receive_for_ever(void *argument)
{
	struct pair *pair = argument;

	pair->rx = node_open(pair->to, PORT, &pair->rx_options);
	for (;;)
		expect(checked_try_recv(&pair->received, pair->rx, NULL, -1), 0);
}

static void send_for_ever(void *argument)
{
	struct pair *pair = argument;

	pair->tx = node_open(pair->from, 0, &pair->tx_options);
	for (;;)
		expect(checked_try_send(&pair->sent, pair->tx, &pair->addr, -1), 0);
}

START_TEST(daemons_and_waiting_clients_sleep)
{
	struct pair pair = pair_started(_i), stalled = pair;

	node_open(pair.to, OTHER_PORT, NULL);
	stalled.addr.port = OTHER_PORT;
	pid_t everyone[] = { pair.from->pid, pair.to->pid, child_start(receive_for_ever, &pair),
			     child_start(send_for_ever, &stalled) };
	pair.tx = node_open(pair.from, 0, &pair.tx_options);
	pair_send(&pair, 20000);
	expect(xport_flush(pair.tx, NULL, PATIENCE_MS), 0);
	for (size_t i = 0; i < COUNT_OF(everyone); i++)
		eventually(process_rests(everyone[i]));
}
END_TEST

START_TEST(spinning_for_ever_never_sleeps)
{
	struct pair pair = pair_started(WAY_BOX);

	pair.rx = node_open(pair.to, 0, &(struct xport_options){ .spin_us = XPORT_SPIN_FOREVER });
	uint64_t before = process_status(getpid(), "voluntary_ctxt_switches");
	for (int i = 0; i < 20; i++)
		expect(xport_peek(pair.rx, NULL, 10), -EAGAIN);
	ck_assert_uint_lt(process_status(getpid(), "voluntary_ctxt_switches") - before, 5);
}
END_TEST

static uint64_t cpu_of_waits(const struct node *node, int spin_us)
{
	struct xport *ep = node_open(node, 0, &(struct xport_options){ .spin_us = spin_us });
	uint64_t before = process_cpu_ns(getpid());

	for (int i = 0; i < 10; i++)
		expect(xport_peek(ep, NULL, 30), -EAGAIN);
	return process_cpu_ns(getpid()) - before;
}

/* Other processes may take most of the core, but the default spin would use far less than this. */
static bool a_long_spin_uses_the_core(const struct node *node)
{
	struct xport *ep = node_open(node, 0, &(struct xport_options){ .spin_us = 200000 });
	struct timespec before, after;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &before);
	expect(xport_peek(ep, NULL, 200), -EAGAIN);
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &after);
	xport_close(ep);
	return SEC(after.tv_sec - before.tv_sec) + after.tv_nsec - before.tv_nsec > MSEC(5);
}

START_TEST(waits_spin_as_long_as_asked_and_no_longer)
{
	struct node *node = node_start(node_new());

	ck_assert_uint_lt(cpu_of_waits(node, XPORT_SPIN_NEVER), MSEC(10));
	ck_assert_uint_lt(cpu_of_waits(node, 0), MSEC(20));
	ck_assert_uint_lt(cpu_of_waits(node, 2000), MSEC(40));
	eventually(a_long_spin_uses_the_core(node));
}
END_TEST

enum { RING = 12, LAPS = 300 };

static void relay(void *argument)
{
	const struct pair *pair = argument;
	uint16_t place = pair->addr.port - PORT;
	struct xport *ep = node_open(place % 2 ? pair->from : pair->to, PORT + place, NULL);
	struct xport_addr next =
		node_addr(place % 2 ? pair->to : pair->from, PORT + (place + 1) % RING);

	for (int lap = 0; lap < LAPS; lap++) {
		if (place)
			expect_text(ep, "baton");
		send_text(ep, &next, "baton");
		if (!place)
			expect_text(ep, "baton");
	}
	require(process_cpu_ns(getpid()) < LAPS * USEC(500), "waiting burnt whole time slices");
}

START_TEST(processes_that_share_a_core_do_not_spin_it_away)
{
	pid_t runners[RING];

	stay_on_one_core();

	struct pair pair = pair_started(_i);
	for (int i = 0; i < RING; i++, pair.addr.port++)
		runners[i] = child_start(relay, &pair);
	for (int i = 0; i < RING; i++)
		child_wait(runners[i]);
}
END_TEST

START_TEST(memory_returns_after_a_burst)
{
	struct pair pair = pair_connected(_i);

	pair_use_sizes(&pair, MIB(48), MIB(48));
	pair_pass(&pair, 1);
	pair_send(&pair, 1);
	ck_assert_uint_gt(process_status(getpid(), "RssShmem"), KIB(48));
	pair_drain(&pair);
	eventually(process_status(getpid(), "RssShmem") < KIB(5));
	pair_pass(&pair, 1);
}
END_TEST

/* The kernel refuses the daemon any more mappings, as it does when memory is short. */
START_TEST(a_daemon_out_of_memory_refuses_and_carries_on)
{
	struct pair pair = pair_connected(_i);
	struct rlimit usual, none;
	struct xport *ep;

	expect(prlimit(pair.from->pid, RLIMIT_AS, NULL, &usual), 0);
	none = (struct rlimit){ 0, usual.rlim_max };
	expect(prlimit(pair.from->pid, RLIMIT_AS, &none, NULL), 0);
	node_enter(pair.from);
	expect(xport_open(&ep, 0, NULL), -ENOMEM);
	pair_pass(&pair, 100);
	expect(prlimit(pair.from->pid, RLIMIT_AS, &usual, NULL), 0);
	expect(xport_open(&ep, 0, NULL), 0);
}
END_TEST

int main(int argc, char **argv)
{
	add_each_way(a_daemon_out_of_memory_refuses_and_carries_on);
	harness_add(a_busy_local_flow_makes_no_system_call);
	add_each_way(the_daemon_allocates_nothing_per_message);
	add_each_way(daemons_and_waiting_clients_sleep);
	harness_add(spinning_for_ever_never_sleeps);
	harness_add(waits_spin_as_long_as_asked_and_no_longer);
	add_each_way(processes_that_share_a_core_do_not_spin_it_away);
	add_each_way(memory_returns_after_a_burst);
	return harness_run(argc, argv);
}
