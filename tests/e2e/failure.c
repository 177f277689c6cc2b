/* No silent gap. */
#include "tests/e2e/pair.h"

#include <string.h>

/* Binds the port anew, resets the flow, and sees only new messages arrive. */
static void recover(struct pair *pair)
{
	pair->rx = node_open(pair->to, PORT, NULL);
	expect_silence(pair->rx);
	expect(xport_reset(pair->tx, &pair->addr), 0);
	expect(flow_state(pair->tx, &pair->addr).error, 0);
	pair_use_sizes(pair, 0, 2000);
	pair_warm_up(pair);
}

START_TEST(an_unbound_port_refuses_until_reset)
{
	struct pair pair = pair_started(_i);

	pair.tx = node_open(pair.from, 0, &(struct xport_options){ .connect_timeout_ms = 2000 });
	uint64_t began = now_ms();
	pair_send(&pair, 3);
	expect(xport_flush(pair.tx, &pair.addr, PATIENCE_MS), -ECONNREFUSED);
	ck_assert_uint_ge(now_ms() - began, 1950);
	pair_expect_failure(&pair, -ECONNREFUSED);
	recover(&pair);
}
END_TEST

START_TEST(closing_with_a_message_unread_fails_the_flow)
{
	struct pair pair = pair_connected(_i);

	pair_send(&pair, 2);
	expect(xport_flush(pair.tx, NULL, PATIENCE_MS), 0);
	checked_recv(&pair.received, pair.rx, 1);
	xport_close(pair.rx);
	pair_expect_failure(&pair, -ECONNRESET);
	recover(&pair);
}
END_TEST

START_TEST(closing_with_a_message_only_peeked_at_fails_the_flow)
{
	struct pair pair = pair_connected(_i);

	send_text(pair.tx, &pair.addr, "seen");
	expect(xport_peek(pair.rx, NULL, PATIENCE_MS), 4);
	xport_close(pair.rx);
	pair_expect_failure(&pair, -ECONNRESET);
}
END_TEST

static void read_a_little_and_die(void *argument)
{
	struct pair *pair = argument;

	checked_recv(&pair->received, node_open(pair->to, PORT, NULL), 1000);
	sleep_ms(MOMENT_MS);
	raise(SIGKILL);
}

START_TEST(a_killed_receiver_ends_a_waiting_send)
{
	struct pair pair = pair_started(_i);
	int r;

	child_start(read_a_little_and_die, &pair);
	pair.tx = node_open(pair.from, 0, &pair.tx_options);
	do
		r = checked_try_send(&pair.sent, pair.tx, &pair.addr, -1);
	while (!r);
	expect(r, -ECONNRESET);
	pair_expect_failure(&pair, -ECONNRESET);
	recover(&pair);
}
END_TEST

START_TEST(reading_everything_and_closing_fails_nothing)
{
	struct pair pair = pair_connected(_i);

	for (int i = 0; i < 20; i++) {
		pair_pass(&pair, 1 + 3 * i);
		xport_close(pair.rx);
		expect(xport_flush(pair.tx, &pair.addr, PATIENCE_MS), 0);
		pair.rx = node_open(pair.to, PORT, NULL);
	}
	pair_pass(&pair, 1);
}
END_TEST

/* The close races with the send. Either outcome is right, so long as it is told. */
START_TEST(a_message_sent_during_a_close_arrives_or_is_reported)
{
	struct pair pair = pair_connected(_i);

	for (int i = 0; i < 30; i++) {
		xport_close(pair.rx);
		int r = xport_send(pair.tx, &pair.addr, "x", 1, PATIENCE_MS);
		pair.rx = node_open(pair.to, PORT, NULL);
		eventually(r || (r = flow_state(pair.tx, &pair.addr).error) ||
			   xport_recv(pair.rx, NULL, &(char){ 0 }, 1, 0) == 1);
		if (r) {
			expect(r, -ECONNRESET);
			expect(xport_reset(pair.tx, &pair.addr), 0);
		}
		pair_warm_up(&pair);
	}
}
END_TEST

START_TEST(a_message_over_the_receivers_limit_leaves_a_prefix)
{
	static char buf[2001];
	struct pair pair = pair_new(_i);

	pair.rx_options.message_max = 2000;
	pair_connect(&pair);
	pair_use_sizes(&pair, 2000, 2000);
	pair_send(&pair, 3);

	int r = xport_send(pair.tx, &pair.addr, buf, sizeof(buf), PATIENCE_MS);
	int after = xport_send(pair.tx, &pair.addr, "after", 5, PATIENCE_MS);
	ck_assert((!r || r == -EMSGSIZE) && (!after || after == -EMSGSIZE));
	pair_expect_failure(&pair, -EMSGSIZE);
	pair_drain(&pair);
	expect_silence(pair.rx);
	expect(xport_reset(pair.tx, &pair.addr), 0);
	pair_pass(&pair, 3);
}
END_TEST

START_TEST(a_first_message_over_the_limit_fails_the_flow)
{
	struct pair pair = pair_started(_i);

	pair.tx = node_open(pair.from, 0, &pair.tx_options);
	send_text(pair.tx, &pair.addr, "fits");
	send_text(pair.tx, &pair.addr, "does not fit");
	send_text(pair.tx, &pair.addr, "late");
	pair.rx = node_open(pair.to, PORT, &(struct xport_options){ .message_max = 4 });
	pair_expect_failure(&pair, -EMSGSIZE);
	expect_text(pair.rx, "fits");
	expect_silence(pair.rx);
}
END_TEST

START_TEST(nothing_of_the_old_flow_follows_the_new)
{
	struct pair pair = pair_connected(_i);
	char buf[2000];

	for (int round = 0; round < 6; round++) {
		ssize_t len;

		pair_use_sizes(&pair, 100, sizeof(buf));
		if (round % 2)
			pair_fill(&pair);
		else
			pair_send(&pair, 50);
		expect(xport_reset(pair.tx, &pair.addr), 0);
		send_text(pair.tx, &pair.addr, "new");
		if (round < 3)
			sleep_ms(MOMENT_MS);
		while ((len = xport_recv(pair.rx, NULL, buf, sizeof(buf), PATIENCE_MS)) >= 100)
			checked_accept(&pair.received, buf, len);
		expect(len, 3);
		expect_silence(pair.rx);
		pair_use_sizes(&pair, 0, 100);
		pair_warm_up(&pair);
	}
}
END_TEST

START_TEST(a_flushed_message_survives_a_reset)
{
	struct pair pair = pair_connected(_i);

	for (int i = 0; i < 10; i++) {
		pair_send(&pair, 5);
		expect(xport_flush(pair.tx, &pair.addr, PATIENCE_MS), 0);
		expect(xport_reset(pair.tx, &pair.addr), 0);
	}
	pair_drain(&pair);
}
END_TEST

START_TEST(a_reset_drops_what_waits_for_a_port)
{
	struct pair pair = pair_started(_i);

	pair.tx = node_open(pair.from, 0, &pair.tx_options);
	pair_send(&pair, 10);
	expect(xport_flush(pair.tx, NULL, MOMENT_MS), -EAGAIN);
	expect(xport_reset(pair.tx, &pair.addr), 0);
	expect(flow_state(pair.tx, &pair.addr).queued_bytes, 0);
	expect(xport_flush(pair.tx, NULL, 0), 0);
	sleep_ms(MOMENT_MS);
	recover(&pair);
}
END_TEST

START_TEST(a_failure_touches_no_other_flow)
{
	struct pair pair = pair_connected(_i);
	struct xport_addr other = node_addr(pair.to, OTHER_PORT);
	struct xport *doomed = node_open(pair.to, OTHER_PORT, NULL);

	send_text(pair.tx, &other, "never read");
	expect(xport_flush(pair.tx, &other, PATIENCE_MS), 0);
	pair_send(&pair, 10);
	xport_close(doomed);
	eventually(flow_state(pair.tx, &other).error == -ECONNRESET);
	pair_send(&pair, 10);
	expect(xport_flush(pair.tx, &pair.addr, PATIENCE_MS), 0);
	expect(xport_flush(pair.tx, NULL, PATIENCE_MS), -ECONNRESET);
	pair_drain(&pair);
}
END_TEST

START_TEST(a_flush_puts_messages_beyond_the_daemons_reach)
{
	struct pair pair = pair_connected(_i);

	pair_send(&pair, 30);
	expect(xport_flush(pair.tx, &pair.addr, PATIENCE_MS), 0);
	child_pause(pair.from->pid);
	child_pause(pair.to->pid);
	while (pair.received.next < pair.sent.next)
		expect(checked_try_recv(&pair.received, pair.rx, NULL, 0), 0);
}
END_TEST

static void expect_unreachable(struct pair *pair)
{
	pair->tx = node_open(pair->from, 0, &(struct xport_options){ .connect_timeout_ms = 300 });
	pair_send(pair, 1);
	pair_expect_failure(pair, -EHOSTUNREACH);
}

START_TEST(an_absent_node_is_unreachable)
{
	struct pair pair = pair_new(WAY_NETWORK);

	node_start(pair.from);
	expect_unreachable(&pair);
}
END_TEST

START_TEST(a_node_with_another_key_is_unreachable)
{
	struct pair pair = pair_new(WAY_NETWORK);

	node_set(pair.to, "net.key_file=%s",
		 shell("xportctl keygen other >/dev/null 2>&1 && printf %%s \"$PWD/other\""));
	pair_start(&pair);
	pair.rx = node_open(pair.to, PORT, NULL);
	expect_unreachable(&pair);
	expect_silence(pair.rx);
}
END_TEST

START_TEST(a_node_without_a_key_reaches_only_itself)
{
	struct pair pair = pair_new(WAY_NETWORK);

	node_set(pair.from, "net.key_file=/dev/null");
	pair_start(&pair);
	expect_unreachable(&pair);
	pair.rx = node_open(pair.from, PORT, NULL);
	pair.addr = node_addr(pair.from, PORT);
	pair_use_sizes(&pair, 0, 100);
	pair_pass(&pair, 1);
}
END_TEST

START_TEST(a_node_that_falls_silent_fails_its_flows)
{
	struct pair pair = pair_new(WAY_NETWORK);

	node_set(pair.from, "net.peer_timeout=2s");
	pair_connect(&pair);
	child_pause(pair.to->pid);
	pair_send(&pair, 10);
	pair_expect_failure(&pair, -EHOSTUNREACH);
	child_resume(pair.to->pid);
	while (!checked_try_recv(&pair.received, pair.rx, NULL, MOMENT_MS))
		;
	xport_close(pair.rx);
	recover(&pair);
}
END_TEST

static void read_all_and_die(void *argument)
{
	struct pair *pair = argument;

	checked_recv(&pair->received, node_open(pair->to, PORT, NULL), 2000);
}

START_TEST(a_receiver_that_read_all_and_died_fails_only_the_next_send)
{
	struct pair pair = pair_started(_i);
	pid_t receiver = child_start(read_all_and_die, &pair);

	pair.tx = node_open(pair.from, 0, &pair.tx_options);
	pair_send(&pair, 2000);
	child_wait(receiver);
	eventually(node_counter(pair.to, "flows_in") == 0);
	expect(xport_flush(pair.tx, NULL, PATIENCE_MS), 0);
	checked_try_send(&pair.sent, pair.tx, &pair.addr, PATIENCE_MS);
	pair_expect_failure(&pair, -ECONNRESET);
	recover(&pair);
}
END_TEST

int main(int argc, char **argv)
{
	add_each_way(an_unbound_port_refuses_until_reset);
	add_each_way(closing_with_a_message_unread_fails_the_flow);
	add_each_way(closing_with_a_message_only_peeked_at_fails_the_flow);
	add_each_way(a_killed_receiver_ends_a_waiting_send);
	add_each_way(reading_everything_and_closing_fails_nothing);
	add_each_way(a_message_sent_during_a_close_arrives_or_is_reported);
	add_each_way(a_message_over_the_receivers_limit_leaves_a_prefix);
	add_each_way(a_first_message_over_the_limit_fails_the_flow);
	add_each_way(nothing_of_the_old_flow_follows_the_new);
	add_each_way(a_flushed_message_survives_a_reset);
	add_each_way(a_reset_drops_what_waits_for_a_port);
	add_each_way(a_failure_touches_no_other_flow);
	add_each_way(a_flush_puts_messages_beyond_the_daemons_reach);
	harness_add(an_absent_node_is_unreachable);
	harness_add(a_node_with_another_key_is_unreachable);
	harness_add(a_node_without_a_key_reaches_only_itself);
	harness_add(a_node_that_falls_silent_fails_its_flows);
	add_each_way(a_receiver_that_read_all_and_died_fails_only_the_next_send);
	return harness_run(argc, argv);
}
