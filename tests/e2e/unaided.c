/* What a client does without waiting for its daemon, which these tests stop to be sure. */
#include "tests/e2e/pair.h"
#include "tests/e2e/syscalls.h"

#include <poll.h>
#include <sched.h>

START_TEST(a_running_daemon_grants_a_huge_message_within_its_send)
{
	struct pair pair = pair_connected(_i);

	pair_use_sizes(&pair, MIB(200), MIB(200));
	expect(checked_try_send(&pair.sent, pair.tx, &pair.addr, 0), 0);
	pair_drain(&pair);
}
END_TEST

START_TEST(a_send_that_a_stopped_daemon_cannot_grant_keeps_no_pages)
{
	struct pair pair = pair_connected(_i);
	uint64_t before_kib = process_status(getpid(), "RssShmem");

	pair_use_sizes(&pair, MIB(64), MIB(64));
	child_pause(pair.from->pid);
	expect(checked_try_send(&pair.sent, pair.tx, &pair.addr, 0), -EAGAIN);
	ck_assert_uint_le(process_status(getpid(), "RssShmem"), before_kib + MIB(17) / 1024);
	child_resume(pair.from->pid);
	pair_pass(&pair, 1);
}
END_TEST

START_TEST(a_first_large_message_is_taken_at_once)
{
	static const size_t lens[] = { 2000000, MIB(8) };
	struct pair pair = pair_connected(_i);

	for (size_t i = 0; i < COUNT_OF(lens); i++) {
		pair_use_sizes(&pair, lens[i], lens[i]);
		child_pause(pair.from->pid);
		expect(checked_try_send(&pair.sent, pair.tx, &pair.addr, 0), 0);
		child_resume(pair.from->pid);
		pair_drain(&pair);
		expect(xport_flush(pair.tx, NULL, PATIENCE_MS), 0);
	}
}
END_TEST

/* Takes turns at the two ends, and neither may ever be stuck. */
static void pass_without_waiting(struct pair *pair, uint64_t count)
{
	for (int idle_turns = 0; pair->received.next < count; idle_turns++) {
		require(idle_turns < 3, "stuck at message %d", (int)pair->sent.next);
		while (pair->sent.next < count &&
		       !checked_try_send(&pair->sent, pair->tx, &pair->addr, 0))
			idle_turns = 0;
		while (!checked_try_recv(&pair->received, pair->rx, NULL, 0))
			idle_turns = 0;
	}
}

/* The smaller quota is too tight for a reserve ahead of need. */
START_TEST(a_box_runs_on_at_any_size_that_it_has_carried)
{
	static const size_t largest[] = { 400000, MIB(5), MIB(24) };
	struct pair pair = pair_new(WAY_BOX);

	if (_i < 2)
		pair_set(&pair, "quota.memory=48MiB");
	pair_connect(&pair);
	pair_use_sizes(&pair, largest[_i], largest[_i]);
	pair_pass(&pair, 1);
	pair_use_sizes(&pair, 0, 100);
	pair_pass(&pair, 1);
	eventually(node_counter(pair.from, "pool_send_bytes") <= MIB(3));
	node_kill(pair.from);
	pair_use_sizes(&pair, 0, largest[_i]);
	pass_without_waiting(&pair, _i ? 100 : 2000);
	pair_use_sizes(&pair, largest[_i], largest[_i]);
	pass_without_waiting(&pair, 3);
}
END_TEST

static void stream_with_pauses(void *argument)
{
	struct pair *pair = argument;

	filter_syscall(SYS_membarrier, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
	pair_connect(pair);
	pair_use_sizes(pair, 0, 32);
	for (int i = 0; i < 5; i++) {
		pair_send(pair, 5000);
		pair_drain(pair);
		expect(xport_peek(pair->rx, NULL, 5), -EAGAIN);
	}
	xport_close(pair->rx);
}

START_TEST(a_hot_queue_interrupts_no_other_core)
{
	struct pair pair = pair_new(_i);

	child_wait(child_start(stream_with_pauses, &pair));
}
END_TEST

START_TEST(a_poll_leaves_the_descriptor_and_events_alone)
{
	struct pair pair = pair_new(WAY_BOX);

	pair.tx_options.events = XPORT_EVENT_WRITABLE;
	pair_connect(&pair);

	struct pollfd descriptor = { .fd = xport_fd(pair.rx), .events = POLLIN };
	pair_pass(&pair, 1);
	expect(xport_peek(pair.rx, NULL, XPORT_POLL), -EAGAIN);
	expect(poll(&descriptor, 1, 0), 1);
	eventually(xport_peek(pair.rx, NULL, 0) == -EAGAIN && !poll(&descriptor, 1, 0));

	while (!checked_try_send(&pair.sent, pair.tx, &pair.addr, XPORT_POLL))
		expect(xport_yield(pair.tx), 0);
	pair_drain(&pair);
	expect(xport_peek(pair.tx, NULL, MOMENT_MS), -EAGAIN);
}
END_TEST

/* Lets the sender say which core it is on, and moves to another of @cores if there is one. */
static void leave_senders_core(const struct pair *pair, const cpu_set_t *cores)
{
	cpu_set_t set = *cores;

	stay_on_one_core();
	for (int i = 0; i < 8; i++)
		expect(xport_yield(pair->tx), 0);
	CPU_CLR(sched_getcpu(), &set);
	if (CPU_COUNT(&set))
		expect(sched_setaffinity(0, sizeof(set), &set), 0);
}

static int yield_with_a_reply_waiting(struct pair *pair, const cpu_set_t *cores)
{
	struct xport_addr back = addr_of(pair->tx);

	leave_senders_core(pair, cores);
	send_text(pair->rx, &back, "unanswered");
	for (int i = 0; i < 8; i++) {
		expect(xport_peek(pair->rx, NULL, XPORT_POLL), -EAGAIN);
		expect(xport_yield(pair->rx), 0);
	}
	send_text(pair->rx, &back, "with nothing received");
	pair_send(pair, 1);
	expect(xport_yield(pair->rx), 0);
	pair_drain(pair);
	send_text(pair->rx, &back, "cancelled");
	expect(xport_reserve(pair->tx, &pair->addr, MIB(2), &(void *){ NULL }, PATIENCE_MS), 0);
	expect(xport_cancel(pair->tx), 0);
	expect(xport_yield(pair->rx), 0);
	pair_pass(pair, 1);
	expect(xport_peek(pair->rx, NULL, XPORT_POLL), -EAGAIN);
	send_text(pair->rx, &back, "answered");
	pair_send(pair, 1);

	int r = xport_yield(pair->rx);
	expect(xport_yield(pair->rx), 0);
	pair_drain(pair);
	expect_text(pair->tx, "unanswered");
	expect_text(pair->tx, "with nothing received");
	expect_text(pair->tx, "cancelled");
	expect_text(pair->tx, "answered");
	return r;
}

/* It does not look while other processes want its core, so one try is not enough. */
START_TEST(the_first_yield_after_a_send_looks_for_a_reply_from_another_core)
{
	struct pair pair = pair_new(WAY_BOX);
	cpu_set_t cores;

	expect(sched_getaffinity(0, sizeof(cores), &cores), 0);
	pair.rx_options.spin_us = XPORT_SPIN_FOREVER;
	pair_connect(&pair);
	eventually(yield_with_a_reply_waiting(&pair, &cores) == (CPU_COUNT(&cores) > 1));
}
END_TEST

/* More flows than a segment has slots at first, and each is told of alone. */
START_TEST(each_of_many_refused_flows_is_told_when_it_has_room)
{
	enum { FLOWS = 270, LEN = 40000 };
	static char buf[LEN];
	struct pair pair = pair_started(WAY_DAEMON);
	struct xport_options options = { .events = XPORT_EVENT_WRITABLE, .flow_bytes = KIB(64) };
	struct xport *tx = node_open(pair.from, 0, &options);

	for (int i = 0; i < FLOWS; i++) {
		struct xport_addr to = node_addr(pair.to, PORT + i);

		expect(xport_send(tx, &to, buf, LEN, PATIENCE_MS), 0);
		expect(xport_send(tx, &to, buf, LEN, PATIENCE_MS), 0);
		expect(xport_send(tx, &to, buf, LEN, 0), -EAGAIN);
	}
	expect(xport_peek(tx, NULL, 0), -EAGAIN);
	for (int i = FLOWS - 1; i >= 0; i -= 9) {
		node_open(pair.to, PORT + i, NULL);
		expect(expect_event(tx, XPORT_EVENT_WRITABLE).addr.port, PORT + i);
	}
	expect_silence(tx);
}
END_TEST

int main(int argc, char **argv)
{
	add_each_way(a_running_daemon_grants_a_huge_message_within_its_send);
	add_each_way(a_send_that_a_stopped_daemon_cannot_grant_keeps_no_pages);
	add_each_way(a_first_large_message_is_taken_at_once);
	harness_add_loop(a_box_runs_on_at_any_size_that_it_has_carried, 3);
	add_each_way(a_hot_queue_interrupts_no_other_core);
	harness_add(a_poll_leaves_the_descriptor_and_events_alone);
	harness_add(the_first_yield_after_a_send_looks_for_a_reply_from_another_core);
	harness_add(each_of_many_refused_flows_is_told_when_it_has_room);
	return harness_run(argc, argv);
}
