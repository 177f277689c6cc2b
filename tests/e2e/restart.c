/* The daemon is disposable. */
#include "tests/e2e/pair.h"

#include <stdatomic.h>

struct endless {
	struct pair pair;
	atomic_bool stop;
	_Atomic uint64_t received, total;
};

static void send_until_stopped(void *argument)
{
	struct endless *load = argument;
	struct pair pair = load->pair;

	pair.tx = node_open(pair.from, 0, &pair.tx_options);
	while (!load->stop)
		pair_send(&pair, 1);
	load->total = pair.sent.next + 1;
	pair_send(&pair, 1);
	expect(xport_flush(pair.tx, NULL, PATIENCE_MS), 0);
}

static void receive_all(void *argument)
{
	struct endless *load = argument;
	struct pair pair = load->pair;

	pair.rx = node_open(pair.to, PORT, &pair.rx_options);
	for (; !load->total || load->received < load->total; load->received++)
		checked_recv(&pair.received, pair.rx, 1);
	expect_silence(pair.rx);
}

static void restart_under_load(enum way way, int signal)
{
	struct endless *load = shared_memory(sizeof(*load));

	load->pair = pair_started(way);
	pair_use_sizes(&load->pair, 0, KIB(300));
	pid_t sender = child_start(send_until_stopped, load);
	pid_t receiver = child_start(receive_all, load);

	for (int i = 0; i < 12; i++) {
		uint64_t before = load->received;

		eventually(load->received > before + 200);
		if (i % 3 != 1)
			node_restart(load->pair.from, signal);
		if (i % 3 != 0)
			node_restart(load->pair.to, signal);
	}
	load->stop = true;
	child_wait(sender);
	child_wait(receiver);
}

START_TEST(a_kill_under_load_loses_nothing)
{
	restart_under_load(_i, SIGKILL);
}
END_TEST

START_TEST(a_restart_under_load_loses_nothing)
{
	restart_under_load(_i, SIGTERM);
}
END_TEST

static void match_until_stopped(void *argument)
{
	struct endless *load = argument;
	struct xport_addr self = addr_of(node_open(load->pair.from, PORT, NULL));
	struct xport_addr named = node_addr(load->pair.from, PORT);
	struct xport *ep = node_open(load->pair.from, 0, NULL);

	for (; !load->stop; load->received++)
		expect(xport_addr_match(ep, &named, &self), 1);
}

/* Or a send by that name would start a second flow, and overtake the first. */
START_TEST(the_nodes_address_stays_a_local_name_throughout)
{
	struct endless *load = shared_memory(sizeof(*load));

	load->pair = pair_started(WAY_DAEMON);
	pid_t matcher = child_start(match_until_stopped, load);
	eventually(load->received);
	for (int i = 0; i < 8; i++)
		node_restart(load->pair.from, SIGKILL);
	load->stop = true;
	child_wait(matcher);
}
END_TEST

static void kill_daemons(struct pair *pair)
{
	node_kill(pair->from);
	if (pair->to->pid)
		node_kill(pair->to);
}

START_TEST(backlogs_ports_and_incarnations_are_kept)
{
	struct pair pair = pair_connected(_i);
	struct xport *rival;

	send_text(pair.tx, &pair.addr, "before");
	struct xport_addr sender = expect_text(pair.rx, "before");
	pair_fill(&pair);
	kill_daemons(&pair);
	pair_start(&pair);

	node_enter(pair.to);
	expect(xport_open(&rival, PORT, NULL), -EADDRINUSE);
	pair_drain(&pair);
	send_text(pair.rx, &sender, "after");
	expect_text(pair.tx, "after");
}
END_TEST

START_TEST(no_call_fails_during_an_outage)
{
	struct pair pair = pair_connected(_i);
	struct xport *other = node_open(pair.to, OTHER_PORT, NULL);
	struct xport_addr to_other = node_addr(pair.to, OTHER_PORT);

	kill_daemons(&pair);
	pair_send(&pair, 50);
	send_text(pair.tx, &to_other, "a new flow");
	expect(xport_flush(pair.tx, NULL, MOMENT_MS), -EAGAIN);
	expect_silence(other);
	pair_start(&pair);
	expect(xport_flush(pair.tx, NULL, PATIENCE_MS), 0);
	expect_text(other, "a new flow");
	pair_drain(&pair);
}
END_TEST

START_TEST(a_box_runs_on_through_an_outage)
{
	struct pair pair = pair_connected(WAY_BOX);

	node_kill(pair.from);
	pair_pass(&pair, 50000);
	expect(xport_flush(pair.tx, NULL, 0), 0);
	node_start(pair.from);
	pair_pass(&pair, 100);
}
END_TEST

START_TEST(a_sender_may_close_during_an_outage)
{
	struct pair pair = pair_new(_i);

	pair.rx_options.events = XPORT_EVENT_GONE;
	pair_connect(&pair);
	node_kill(pair.from);
	pair_send(&pair, 50);
	xport_close(pair.tx);
	sleep_ms(MOMENT_MS);
	node_start(pair.from);
	checked_recv(&pair.received, pair.rx, 50);
	expect(expect_event(pair.rx, XPORT_EVENT_GONE).error, 0);
}
END_TEST

START_TEST(a_receiver_that_closes_during_an_outage_is_missed)
{
	struct pair pair = pair_connected(_i);

	pair_send(&pair, 1);
	expect(xport_flush(pair.tx, NULL, PATIENCE_MS), 0);
	node_kill(pair.to);
	xport_close(pair.rx);
	pair.rx = node_open(node_start(pair.to), PORT, NULL);
	pair_expect_failure(&pair, -ECONNRESET);
	expect_silence(pair.rx);
}
END_TEST

START_TEST(messages_of_a_closed_sender_wait_through_restarts)
{
	struct pair pair = pair_started(_i);

	pair.tx = node_open(pair.from, 0, &pair.tx_options);
	pair_fill(&pair);
	xport_close(pair.tx);
	for (int i = 0; i < 3; i++) {
		kill_daemons(&pair);
		pair_start(&pair);
	}
	pair.rx = node_open(pair.to, PORT, NULL);
	pair_drain(&pair);
}
END_TEST

START_TEST(a_failure_is_remembered_through_a_restart)
{
	struct pair pair = pair_connected(_i);

	pair_send(&pair, 1);
	expect(xport_flush(pair.tx, NULL, PATIENCE_MS), 0);
	xport_close(pair.rx);
	pair.rx = node_open(pair.to, PORT, NULL);
	kill_daemons(&pair);
	pair_start(&pair);
	pair_expect_failure(&pair, -ECONNRESET);
	expect_silence(pair.rx);
}
END_TEST

START_TEST(stopped_clients_resume_after_restarts)
{
	enum { COUNT = 20000 };
	struct pair pair = pair_started(_i);

	pair.rx = node_open(pair.to, PORT, NULL);
	pid_t sender = sender_start(pair.from, pair.addr, pair.sent, COUNT);
	checked_recv(&pair.received, pair.rx, 100);
	child_pause(sender);
	for (int i = 0; i < 3; i++) {
		kill_daemons(&pair);
		pair_start(&pair);
	}
	child_resume(sender);
	checked_recv(&pair.received, pair.rx, COUNT - 100);
	child_wait(sender);
}
END_TEST

START_TEST(open_waits_through_a_restart)
{
	struct pair pair = pair_connected(WAY_DAEMON);

	node_kill(pair.from);
	pid_t sender = sender_start(pair.from, pair.addr, pair.sent, 1);
	sleep_ms(3 * MOMENT_MS);
	node_start(pair.from);
	checked_recv(&pair.received, pair.rx, 1);
	child_wait(sender);
}
END_TEST

/* With no client there is nothing to keep, yet a program may start at just that time. */
START_TEST(the_first_open_waits_through_a_restart_too)
{
	struct pair pair = pair_started(WAY_DAEMON);

	child_pause(pair.from->pid);
	pid_t receiver = receiver_start(pair.to, PORT, pair.received, 1);
	eventually(process_is_asleep(receiver));
	node_restart(pair.from, SIGKILL);
	child_wait(sender_start(pair.from, pair.addr, pair.sent, 1));
	child_wait(receiver);
}
END_TEST

START_TEST(a_daemon_may_be_killed_while_it_restores)
{
	struct pair pair = pair_connected(_i);

	for (unsigned i = 0; i < 40; i++) {
		struct node *node = i / 10 % 2 ? pair.from : pair.to;

		pair_start(&pair);
		pair_send(&pair, 2);
		node_kill(node);
		node_spawn(node);
		usleep(i * 400);
		node_kill(node);
	}
	pair_start(&pair);
	pair_drain(&pair);
}
END_TEST

START_TEST(new_settings_leave_old_flows_whole)
{
	struct pair pair = pair_connected(_i);

	pair_fill(&pair);
	pair_set(&pair, "shm.fbox_size=64KiB");
	pair_set(&pair, "shm.pool_initial=64KiB");
	pair_set(&pair, "shm.pool_max=8MiB");
	pair_set(&pair, pair.way == WAY_BOX ? "shm.fbox_max=0" : "shm.fbox_max=1");
	kill_daemons(&pair);
	pair_start(&pair);
	pair_drain(&pair);
	pair_use_sizes(&pair, 0, MIB(1));
	pair_pass(&pair, 200);
}
END_TEST

START_TEST(the_keeper_leaves_when_it_holds_no_client)
{
	struct pair pair = pair_connected(WAY_BOX);

	pair_set(&pair, "daemon.keeper_timeout=10m");
	node_restart(pair.from, SIGTERM);
	xport_close(pair.tx);
	xport_close(pair.rx);
	eventually(process_memfd_count(pair.from->pid) == 1);
	ck_assert(node_keeper(pair.from));
	node_stop(pair.from);
	eventually(!node_keeper(pair.from));
}
END_TEST

int main(int argc, char **argv)
{
	add_each_way(a_kill_under_load_loses_nothing);
	add_each_way(a_restart_under_load_loses_nothing);
	harness_add(the_nodes_address_stays_a_local_name_throughout);
	add_each_way(backlogs_ports_and_incarnations_are_kept);
	add_each_way(no_call_fails_during_an_outage);
	/* With loss every pair is remote, and has no box. */
	if (!number_from_env("XPORT_TEST_LOSS", 0))
		harness_add(a_box_runs_on_through_an_outage);
	add_each_way(a_sender_may_close_during_an_outage);
	add_each_way(a_receiver_that_closes_during_an_outage_is_missed);
	add_each_way(messages_of_a_closed_sender_wait_through_restarts);
	add_each_way(a_failure_is_remembered_through_a_restart);
	add_each_way(stopped_clients_resume_after_restarts);
	harness_add(open_waits_through_a_restart);
	harness_add(the_first_open_waits_through_a_restart_too);
	add_each_way(a_daemon_may_be_killed_while_it_restores);
	add_each_way(new_settings_leave_old_flows_whole);
	harness_add(the_keeper_leaves_when_it_holds_no_client);
	return harness_run(argc, argv);
}
