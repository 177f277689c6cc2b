/* When a daemon's state is gone too, flows fail and endpoints attach again by themselves. */
#include "tests/e2e/pair.h"

static void reboot(struct node *node)
{
	node_lose_state(node);
	node_start(node);
}

/* An endpoint attaches again only while it is in a call, or its descriptor is polled. */
static void receive_a_prefix(struct pair *pair)
{
	int r;

	while (!(r = checked_try_recv(&pair->received, pair->rx, NULL, MOMENT_MS)))
		;
	require(r == -EAGAIN || r == -ECONNRESET, "a receive gave %d", r);
}

static void expect_failure_then_recovery(struct pair *pair)
{
	receive_a_prefix(pair);
	pair_expect_failure(pair, -ECONNRESET);
	receive_a_prefix(pair);
	expect(xport_reset(pair->tx, &pair->addr), 0);
	pair_use_sizes(pair, 0, 2000);
	pair_warm_up(pair);
	expect(addr_of(pair->rx).port, PORT);
}

START_TEST(a_backlog_fails_when_the_senders_node_loses_its_state)
{
	struct pair pair = pair_connected(_i ? WAY_NETWORK : WAY_DAEMON);
	uint16_t port = addr_of(pair.tx).port;

	pair_fill(&pair);
	reboot(pair.from);
	eventually(xport_peek(pair.tx, NULL, 0) == -EAGAIN &&
		   flow_state(pair.tx, &pair.addr).error);
	expect_failure_then_recovery(&pair);
	expect(addr_of(pair.tx).port, port);
}
END_TEST

START_TEST(a_backlog_fails_when_the_receivers_node_loses_its_state)
{
	struct pair pair = pair_connected(WAY_NETWORK);

	pair_fill(&pair);
	reboot(pair.to);
	expect_failure_then_recovery(&pair);
}
END_TEST

START_TEST(what_was_flushed_can_still_be_read)
{
	struct pair pair = pair_connected(_i);

	pair_send(&pair, 50);
	expect(xport_flush(pair.tx, NULL, PATIENCE_MS), 0);
	node_lose_state(pair.to);
	checked_recv(&pair.received, pair.rx, 25);
	node_start(pair.to);
	pair_drain(&pair);
}
END_TEST

/* Children that are past attaching, where they would also be seen to rest. */
static _Atomic size_t *attached;

static void send_until_it_fails(void *argument)
{
	struct pair *pair = argument;
	int r;

	pair->tx = node_open(pair->from, 0, &(struct xport_options){ .connect_timeout_ms = 3000 });
	checked_send(&pair->sent, pair->tx, &pair->addr, 1);
	expect(xport_flush(pair->tx, NULL, PATIENCE_MS), 0);
	++*attached;
	while (!(r = checked_try_send(&pair->sent, pair->tx, &pair->addr, -1)))
		;
	/* A box has no backlog to fail. */
	require(r == -ECONNRESET || (r == -ENOENT && pair->way == WAY_BOX), "a send gave %d", r);
	if (r == -ECONNRESET)
		expect(xport_flush(pair->tx, &pair->addr, 0), -ECONNRESET);
}

static void flush_until_it_fails(void *argument)
{
	struct pair *pair = argument;

	pair->tx = node_open(pair->from, 0, &pair->tx_options);
	pair->addr.port = OTHER_PORT;
	pair_send(pair, 1);
	++*attached;
	expect(xport_flush(pair->tx, NULL, -1), -ECONNRESET);
}

static void receive_until_it_fails(void *argument)
{
	const struct pair *pair = argument;
	struct xport *ep = node_open(pair->from, 0, NULL);

	++*attached;
	expect(xport_peek(ep, NULL, -1), -ECONNRESET);
}

START_TEST(waiting_calls_return_even_if_no_daemon_does)
{
	struct pair pair = pair_started(_i);

	pair.rx = node_open(pair.to, PORT, NULL);
	attached = shared_memory(sizeof(*attached));
	pid_t waiters[] = { child_start(send_until_it_fails, &pair),
			    child_start(flush_until_it_fails, &pair),
			    child_start(receive_until_it_fails, &pair) };
	eventually(*attached == COUNT_OF(waiters));
	for (size_t i = 0; i < COUNT_OF(waiters); i++)
		eventually(process_rests(waiters[i]));
	node_lose_state(pair.from);
	for (size_t i = 0; i < COUNT_OF(waiters); i++)
		child_wait(waiters[i]);
}
END_TEST

START_TEST(an_endpoint_whose_port_was_taken_gets_it_back_when_it_is_free)
{
	struct pair pair = pair_connected(WAY_DAEMON);

	reboot(pair.to);
	struct xport *usurper = node_open(pair.to, PORT, NULL);
	int r = (int)xport_peek(pair.rx, NULL, 5 * MOMENT_MS);
	require(r == -EAGAIN || r == -EADDRINUSE, "a receive gave %d", r);
	xport_close(usurper);

	pid_t sender = sender_start(pair.from, pair.addr, pair.sent, 1);
	eventually(!checked_try_recv(&pair.received, pair.rx, NULL, MOMENT_MS));
	child_wait(sender);
}
END_TEST

START_TEST(loans_stay_valid_when_the_state_is_lost)
{
	struct pair pair = pair_connected(_i);
	const void *view;
	void *room;

	pair_use_sizes(&pair, KIB(100), KIB(100));
	pair_send(&pair, 1);
	expect(xport_view(pair.rx, NULL, &view, PATIENCE_MS), KIB(100));
	expect(xport_reserve(pair.tx, &pair.addr, KIB(100), &room, PATIENCE_MS), 0);
	reboot(pair.to);
	reboot(pair.from);
	for (int i = 0; i < 5; i++) {
		xport_flush(pair.rx, NULL, 0);
		xport_peek(pair.tx, NULL, MOMENT_MS);
	}
	memset(room, 1, KIB(100));
	checked_accept(&pair.received, view, KIB(100));
	expect(xport_release(pair.rx), 0);
	expect(xport_commit(pair.tx, 1), -ECONNRESET);
	expect_failure_then_recovery(&pair);
}
END_TEST

START_TEST(senders_are_gone_once_the_state_is_lost)
{
	struct pair pair = pair_new(_i);

	pair.rx_options.events = XPORT_EVENT_GONE;
	pair_connect(&pair);
	reboot(pair.to);
	expect(expect_event(pair.rx, XPORT_EVENT_GONE).error, -ECONNRESET);
}
END_TEST

static void receive_three(void *argument)
{
	struct pair *pair = argument;

	pair->rx = node_open(pair->to, PORT, NULL);
	while (pair->received.next < 3) {
		int r = checked_try_recv(&pair->received, pair->rx, NULL, -1);

		require(!r || r == -ECONNRESET, "a receive gave %d", r);
	}
}

START_TEST(a_waiting_receiver_attaches_again_by_itself)
{
	struct pair pair = pair_started(_i);
	pid_t receiver = child_start(receive_three, &pair);

	for (int i = 0; i < 3; i++, pair.sent.next++) {
		child_wait(sender_start(pair.from, pair.addr, pair.sent, 1));
		node_lose_state(pair.to);
		sleep_ms(i * 300);
		node_start(pair.to);
	}
	child_wait(receiver);
}
END_TEST

START_TEST(a_send_waits_for_a_daemon_as_it_would_for_a_node)
{
	struct pair pair = pair_started(_i);

	pair.tx = node_open(pair.from, 0, &(struct xport_options){ .connect_timeout_ms = 2000 });
	xport_fd(pair.tx);
	node_lose_state(pair.from);
	expect(xport_peek(pair.tx, NULL, 0), -EAGAIN);
	expect(xport_send(pair.tx, &pair.addr, "lost", 4, 0), -EAGAIN);
	expect(xport_send(pair.tx, &pair.addr, "lost", 4, -1), -ENOENT);
	node_start(pair.from);
	pair.rx = node_open(pair.to, PORT, NULL);
	pair_pass(&pair, 1);
}
END_TEST

START_TEST(flows_fail_when_no_daemon_returns_in_time)
{
	struct pair pair = pair_new(WAY_DAEMON);

	pair_set(&pair, "daemon.keeper_timeout=1s");
	pair_connect(&pair);
	node_kill(pair.from);
	pair_send(&pair, 1);
	expect(xport_flush(pair.tx, NULL, -1), -ECONNRESET);
	eventually(!node_keeper(pair.from));
	node_start(pair.from);
	expect_failure_then_recovery(&pair);
}
END_TEST

/* The first word of the ledger says what layout it has. */
START_TEST(state_of_another_layout_counts_as_lost)
{
	struct pair pair = pair_connected(_i ? WAY_NETWORK : WAY_DAEMON);

	pair_fill(&pair);
	node_stop(pair.to);
	shell("printf 'a future' | dd conv=notrunc status=none "
	      "of=\"$(find /proc/%d/fd -lname '*xport-ledger*')\"",
	      node_keeper(pair.to));
	node_start(pair.to);
	ck_assert(node_logged(pair.to, "another version"));
	expect_failure_then_recovery(&pair);
	node_restart(pair.to, SIGKILL);
	pair_pass(&pair, 10);
}
END_TEST

START_TEST(a_stop_for_good_fails_what_it_could_not_deliver)
{
	struct pair pair = pair_new(_i ? WAY_NETWORK : WAY_DAEMON);

	pair_set(&pair, "daemon.drain_timeout=200ms");
	pair_connect(&pair);
	pair_fill(&pair);
	kill(pair.from->pid, SIGUSR1);
	child_wait(pair.from->pid);
	pair.from->pid = 0;
	expect(xport_flush(pair.tx, NULL, PATIENCE_MS), -ECONNRESET);
	node_start(pair.from);
	expect_failure_then_recovery(&pair);
}
END_TEST

int main(int argc, char **argv)
{
	harness_add_loop(a_backlog_fails_when_the_senders_node_loses_its_state, 2);
	harness_add(a_backlog_fails_when_the_receivers_node_loses_its_state);
	add_each_way(what_was_flushed_can_still_be_read);
	add_each_way(waiting_calls_return_even_if_no_daemon_does);
	harness_add(an_endpoint_whose_port_was_taken_gets_it_back_when_it_is_free);
	add_each_way(loans_stay_valid_when_the_state_is_lost);
	add_each_way(senders_are_gone_once_the_state_is_lost);
	add_each_way(a_waiting_receiver_attaches_again_by_itself);
	add_each_way(a_send_waits_for_a_daemon_as_it_would_for_a_node);
	harness_add(flows_fail_when_no_daemon_returns_in_time);
	harness_add_loop(state_of_another_layout_counts_as_lost, 2);
	harness_add_loop(a_stop_for_good_fails_what_it_could_not_deliver, 2);
	return harness_run(argc, argv);
}
