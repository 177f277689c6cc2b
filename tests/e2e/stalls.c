/* Nobody waits for a stranger. */
#include "tests/e2e/pair.h"

START_TEST(a_flow_takes_256_kib_with_no_help_from_its_receiver)
{
	static const size_t sizes[] = { 1, 8, 100, 1000, KIB(4), KIB(64), KIB(256), MIB(40) };
	struct pair pair = pair_started(_i);

	pair.rx = node_open(pair.to, PORT, NULL);
	for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
		size_t len = sizes[i / 2];

		pair.tx = node_open(pair.from, 0, &pair.tx_options);
		pair_use_sizes(&pair, 0, 100);
		if (i % 2)
			pair_warm_up(&pair);
		pair_use_sizes(&pair, len, len);
		/* A record's header and padding count towards the 256 KiB. */
		pair_send(&pair, MAX(KIB(256) / (len < KIB(64) ? len + 16 : len), 1));
		pair_drain(&pair);
		xport_close(pair.tx);
	}
}
END_TEST

static void bind_and_stop(void *argument)
{
	const struct pair *pair = argument;

	node_open(pair->to, pair->addr.port, NULL);
	raise(SIGSTOP);
}

/* Sends all that the flows to @count ports from OTHER_PORT on will take. */
static void congest(struct pair *pair, int count, size_t len)
{
	AUTO_FREE char *junk = calloc(1, len);
	struct xport_addr to = pair->addr;

	for (bool taken = true; taken; sleep_ms(MOMENT_MS)) {
		taken = false;
		for (to.port = OTHER_PORT; to.port < OTHER_PORT + count; to.port++) {
			int r;

			while (!(r = xport_send(pair->tx, &to, junk, len, 0)))
				taken = true;
			expect(r, -EAGAIN);
		}
	}
}

START_TEST(stalled_receivers_hold_back_only_their_own_flows)
{
	enum { STOPPED = 20, ABSENT = 10 };
	struct pair pair = pair_connected(_i), stalled = pair;

	for (int i = 0; i < STOPPED; i++) {
		stalled.addr.port = OTHER_PORT + i;
		child_start(bind_and_stop, &stalled);
	}
	congest(&pair, STOPPED + ABSENT, KIB(10));
	pair_use_sizes(&pair, 0, MIB(4));
	pair_pass(&pair, 200);
	ck_assert_uint_lt(process_status(getpid(), "RssShmem"), (STOPPED + ABSENT) * KIB(8));
	ck_assert_uint_lt(process_status(pair.to->pid, "RssShmem"), (STOPPED + ABSENT) * KIB(16));
}
END_TEST

START_TEST(stalled_large_messages_hold_back_no_other)
{
	struct pair pair = pair_connected(_i);

	for (int i = 0; i < 4; i++)
		node_open(pair.to, OTHER_PORT + i, NULL);
	congest(&pair, 4, MIB(40));
	pair_use_sizes(&pair, MIB(40), MIB(40));
	pair_pass(&pair, 2);
}
END_TEST

START_TEST(an_unreachable_node_holds_back_only_its_own_flows)
{
	struct pair pair = pair_connected(_i), nowhere = pair;

	nowhere.addr = node_addr(node_new(), PORT);
	congest(&nowhere, 10, KIB(10));
	pair_use_sizes(&pair, 0, MIB(1));
	pair_pass(&pair, 200);
}
END_TEST

static void reserve_and_stop(void *argument)
{
	struct pair *pair = argument;
	void *room;

	pair->tx = node_open(pair->from, 0, &pair->tx_options);
	pair_send(pair, 3000);
	expect(xport_reserve(pair->tx, &pair->addr, KIB(500), &room, PATIENCE_MS), 0);
	memset(room, 1, KIB(250));
	raise(SIGSTOP);
}

START_TEST(a_sender_that_stops_in_a_message_wedges_nobody)
{
	struct pair pair = pair_connected(_i);
	pid_t stopper = child_start(reserve_and_stop, &pair);
	struct checked_stream its = pair.sent;

	checked_recv(&its, pair.rx, 3000);
	expect_silence(pair.rx);
	pair_pass(&pair, 1000);
	child_kill(stopper);
	expect_silence(pair.rx);
	pair_pass(&pair, 1000);
}
END_TEST

START_TEST(a_node_that_stops_in_a_large_message_holds_back_no_other_sender)
{
	static char large[MIB(200)];
	struct pair pair = pair_connected(WAY_NETWORK);
	struct node *third = node_start(node_new());
	struct xport *stopper = node_open(third, 0, NULL);
	uint64_t before = process_status(pair.to->pid, "RssShmem");

	expect(xport_send(stopper, &pair.addr, large, sizeof(large), PATIENCE_MS), 0);
	eventually(process_status(pair.to->pid, "RssShmem") > before + KIB(2));
	child_pause(third->pid);
	if (xport_recv(pair.rx, NULL, large, sizeof(large), MOMENT_MS) > 0)
		fputs("the message was through before its node stopped\n", stderr);
	pair_use_sizes(&pair, 0, KIB(64));
	pair_pass(&pair, 500);
	expect(flow_state(pair.tx, &pair.addr).error, 0);
	node_kill(third);
}
END_TEST

START_TEST(a_stopped_receiver_outlasts_every_timeout)
{
	enum { COUNT = 5000 };
	struct pair pair = pair_new(_i);

	pair_set(&pair, "net.peer_timeout=2s");
	pair_start(&pair);
	pid_t receiver = receiver_start(pair.to, PORT, pair.received, COUNT);
	pair.tx = node_open(pair.from, 0, &(struct xport_options){ .connect_timeout_ms = 2000 });
	pair_send(&pair, 100);
	expect(xport_flush(pair.tx, NULL, PATIENCE_MS), 0);
	child_pause(receiver);
	while (pair.sent.next < COUNT && !checked_try_send(&pair.sent, pair.tx, &pair.addr, 10))
		;

	unsigned seconds = (unsigned)number_from_env("XPORT_TEST_STOP_SECONDS", 3);
	harness_allow(seconds + 120);
	sleep_ms(1000 * seconds);
	child_resume(receiver);
	pair_send(&pair, COUNT - pair.sent.next);
	child_wait(receiver);
}
END_TEST

START_TEST(a_flood_starves_no_other_sender)
{
	struct pair pair = pair_connected(_i);
	struct checked_stream flood = { 9, 8, 8, 0 };
	char buf[8];

	sender_start(pair.from, pair.addr, flood, UINT64_MAX);
	for (int i = 0; i < 20; i++) {
		uint64_t before = flood.next;
		ssize_t len;

		checked_recv(&flood, pair.rx, 5000);
		send_text(pair.tx, &pair.addr, "me");
		expect(xport_flush(pair.tx, NULL, PATIENCE_MS), 0);
		while ((len = xport_recv(pair.rx, NULL, buf, sizeof(buf), PATIENCE_MS)) == 8)
			checked_accept(&flood, buf, len);
		expect(len, 2);
		ck_assert_uint_lt(flood.next - before, 20000);
	}
}
END_TEST

START_TEST(a_thousand_senders_cannot_wedge_a_small_pool)
{
	enum { SENDERS = 1000 };
	static char buf[KIB(100)];
	struct pair pair = pair_new(_i);

	pair_set(&pair, "shm.pool_max=8MiB");
	pair_start(&pair);
	pair.rx = node_open(pair.to, PORT, NULL);
	for (int i = 0; i < SENDERS; i++) {
		pair.tx = node_open(pair.from, 0, &pair.tx_options);
		expect(xport_send(pair.tx, &pair.addr, buf, sizeof(buf), PATIENCE_MS), 0);
		xport_close(pair.tx);
	}
	for (int i = 0; i < SENDERS; i++)
		expect(xport_recv(pair.rx, NULL, buf, sizeof(buf), PATIENCE_MS), sizeof(buf));
}
END_TEST

START_TEST(idle_senders_leave_room_for_a_large_message)
{
	struct pair pair = pair_new(_i);

	pair_set(&pair, "shm.pool_max=8MiB");
	pair_start(&pair);
	pair.rx = node_open(pair.to, PORT, NULL);
	pair_use_sizes(&pair, KIB(30), KIB(30));
	for (int i = 0; i < 100; i++) {
		pair.tx = node_open(pair.from, 0, &pair.tx_options);
		pair_pass(&pair, 8);
	}
	pair_use_sizes(&pair, MIB(3), MIB(3));
	pair_pass(&pair, 3);
}
END_TEST

/* The daemon takes idle memory back while messages lie in it unsent, unread, lent and reserved. */
START_TEST(tidying_spares_every_message)
{
	struct pair pair = pair_connected(_i), closed = pair;
	const void *view;
	void *room;

	closed.addr.port = OTHER_PORT;
	closed.tx = node_open(pair.from, 0, NULL);
	closed.rx = node_open(pair.to, OTHER_PORT, NULL);
	pair_warm_up(&closed);
	pair_use_sizes(&closed, MIB(5), MIB(6));
	pair_send(&closed, 1);
	xport_close(closed.tx);

	pair_use_sizes(&pair, MIB(10), MIB(10));
	pair_pass(&pair, 1);
	pair_use_sizes(&pair, KIB(100), KIB(100));
	pair_send(&pair, 3);
	expect(xport_view(pair.rx, NULL, &view, PATIENCE_MS), KIB(100));
	expect(xport_reserve(pair.tx, &pair.addr, KIB(100), &room, PATIENCE_MS), 0);
	checked_fill(&pair.sent, room);

	sleep_ms(3500); /* three rounds */
	node_restart(pair.to, SIGKILL);
	expect(xport_commit(pair.tx, KIB(100)), 0);
	pair.sent.next++;
	checked_accept(&pair.received, view, KIB(100));
	expect(xport_release(pair.rx), 0);
	pair_drain(&pair);
	pair_drain(&closed);
}
END_TEST

int main(int argc, char **argv)
{
	add_each_way(a_flow_takes_256_kib_with_no_help_from_its_receiver);
	add_each_way(stalled_receivers_hold_back_only_their_own_flows);
	add_each_way(stalled_large_messages_hold_back_no_other);
	add_each_way(an_unreachable_node_holds_back_only_its_own_flows);
	add_each_way(a_sender_that_stops_in_a_message_wedges_nobody);
	harness_add(a_node_that_stops_in_a_large_message_holds_back_no_other_sender);
	add_each_way(a_stopped_receiver_outlasts_every_timeout);
	add_each_way(a_flood_starves_no_other_sender);
	add_each_way(a_thousand_senders_cannot_wedge_a_small_pool);
	add_each_way(idle_senders_leave_room_for_a_large_message);
	add_each_way(tidying_spares_every_message);
	return harness_run(argc, argv);
}
