/* xport_watch(): one event when a peer is gone, and none before. */
#include "tests/e2e/pair.h"

static void expect_gone(struct xport *ep, const struct xport_addr *peer, int error)
{
	struct xport_event event = expect_event(ep, XPORT_EVENT_GONE);

	expect(event.error, error);
	ck_assert_mem_eq(&event.addr, peer, sizeof(*peer));
	expect_silence(ep);
}

static void watch(struct pair *pair, const struct xport_addr *peer, uint64_t watches)
{
	expect(xport_watch(pair->tx, peer), 0);
	eventually(node_counter(pair->to, "watches") == watches);
}

static void read_a_request_and_hang(void *pair)
{
	struct xport *ep = node_open(((struct pair *)pair)->to, PORT, NULL);

	expect_text(ep, "request");
	raise(SIGSTOP);
}

START_TEST(a_server_that_read_the_request_and_died_is_gone)
{
	struct pair pair = pair_started(_i);
	pid_t server = child_start(read_a_request_and_hang, &pair);

	pair.tx = node_open(pair.from, 0, &pair.tx_options);
	watch(&pair, &pair.addr, 1);
	expect(xport_watch(pair.tx, &pair.addr), 0);
	send_text(pair.tx, &pair.addr, "request");
	eventually(process_is_stopped(server));
	expect_silence(pair.tx);
	child_kill(server);
	expect_gone(pair.tx, &pair.addr, -ECONNRESET);
	eventually(node_counter(pair.to, "watches") == 0);
}
END_TEST

START_TEST(a_watch_lasts_through_restarts_and_costs_the_peer_nothing)
{
	struct pair pair = pair_new(_i);

	pair.rx_options.events = XPORT_EVENT_GONE;
	pair_connect(&pair);

	struct xport *passer_by = node_open(pair.from, 0, NULL);
	expect(xport_watch(passer_by, &pair.addr), 0);
	watch(&pair, &pair.addr, 2);
	xport_close(passer_by);
	node_restart(pair.to, SIGKILL);
	node_restart(pair.from, SIGKILL);
	eventually(node_counter(pair.to, "watches") == 1);
	pair_pass(&pair, 10);
	expect_silence(pair.tx);
	expect_silence(pair.rx);
	eventually(process_rests(pair.from->pid) && process_rests(pair.to->pid));
	xport_close(pair.rx);
	expect_gone(pair.tx, &pair.addr, 0);
}
END_TEST

START_TEST(a_peer_that_went_while_no_daemon_ran_is_gone_despite_its_successor)
{
	struct pair pair = pair_connected(_i);
	struct xport_event event;

	watch(&pair, &pair.addr, 1);
	pair_pass(&pair, 1);
	expect(xport_flush(pair.tx, NULL, PATIENCE_MS), 0);
	node_kill(pair.to);
	xport_close(pair.rx);
	node_start(pair.to);
	pair.rx = node_open(pair.to, PORT, NULL);
	event = expect_event(pair.tx, XPORT_EVENT_GONE);
	ck_assert(event.error == 0 || event.error == -ECONNRESET);
}
END_TEST

START_TEST(a_restarted_daemon_asks_for_its_watches_at_once)
{
	struct pair pair = pair_new(WAY_NETWORK);

	/* So that no keepalive comes within the test's patience. */
	pair_set(&pair, "net.peer_timeout=600s");
	pair_start(&pair);
	pair.rx = node_open(pair.to, PORT, NULL);
	pair.tx = node_open(pair.from, 0, &pair.tx_options);
	watch(&pair, &pair.addr, 1);
	eventually(process_rests(pair.from->pid));
	node_kill(pair.to);
	xport_close(pair.rx);
	node_start(pair.to);
	pair.rx = node_open(pair.to, PORT, NULL);
	expect(expect_event(pair.tx, XPORT_EVENT_GONE).addr.port, PORT);
}
END_TEST

START_TEST(the_last_reply_comes_before_the_event)
{
	struct pair pair = pair_started(_i);

	pair.tx = node_open(pair.from, 0, &pair.tx_options);
	for (int i = 0; i < 20; i++) {
		pair.rx = node_open(pair.to, PORT, NULL);
		watch(&pair, &pair.addr, 1);
		send_text(pair.tx, &pair.addr, "request");

		struct xport_addr client = expect_text(pair.rx, "request");
		struct checked_stream sent = { i + 1, 0, 20000 }, received = sent;
		checked_send(&sent, pair.rx, &client, i);
		xport_close(pair.rx);
		sleep_ms(i % 2 * 5);
		checked_recv(&received, pair.tx, i);
		expect(expect_event(pair.tx, XPORT_EVENT_GONE).error, 0);
	}
}
END_TEST

/* The next daemon allows one flow, and a flow to an unbound port takes it. */
START_TEST(a_message_that_waits_for_the_quota_comes_before_the_event)
{
	struct pair pair = pair_started(WAY_NETWORK);
	struct xport_addr unbound = node_addr(pair.from, OTHER_PORT),
			  watcher = node_addr(pair.from, PORT);

	pair.tx = node_open(pair.from, PORT, &pair.tx_options);
	/* Outlasts the bystander's wait, which a flow that timed out would end too. */
	pair.rx = node_open(pair.to, PORT,
			    &(struct xport_options){ .connect_timeout_ms = 2 * PATIENCE_MS });
	watch(&pair, &pair.addr, 1);

	struct pair bystander = pair;
	bystander.tx = node_open(pair.from, 0, &pair.tx_options);
	watch(&bystander, &pair.addr, 2);
	node_kill(pair.to);
	send_text(pair.rx, &unbound, "takes the quota");
	send_text(pair.rx, &watcher, "waits");
	xport_close(pair.rx);
	node_set(pair.to, "quota.flows=1");
	node_start(pair.to);
	eventually(node_counter(pair.from, "flows_waiting") && node_counter(pair.to, "watches"));
	expect_gone(bystander.tx, &pair.addr, 0);
	node_open(pair.from, OTHER_PORT, NULL);
	expect_text(pair.tx, "waits");
	expect_gone(pair.tx, &pair.addr, 0);
}
END_TEST

START_TEST(a_peer_that_is_gone_already_or_never_comes_is_reported)
{
	struct pair pair = pair_started(_i);
	struct xport_addr from;

	pair.tx = node_open(pair.from, 0, &pair.tx_options);
	pair.rx = node_open(pair.to, PORT, &(struct xport_options){ .connect_timeout_ms = 500 });
	send_text(pair.tx, &pair.addr, "hello");
	from = expect_text(pair.rx, "hello");
	xport_close(pair.tx);
	eventually(!node_counter(pair.from, "flows_out"));
	pair.tx = node_open(pair.from, from.port, NULL);
	expect(xport_watch(pair.rx, &from), 0);
	expect_gone(pair.rx, &from, -ECONNRESET);

	struct xport_addr unbound = node_addr(pair.from, OTHER_PORT);
	expect(xport_watch(pair.rx, &unbound), 0);
	expect_gone(pair.rx, &unbound, -ECONNREFUSED);
}
END_TEST

START_TEST(an_ended_watch_gives_no_event)
{
	struct pair pair = pair_connected(_i);

	watch(&pair, &pair.addr, 1);
	expect(xport_unwatch(pair.tx, &pair.addr), 0);
	expect(xport_unwatch(pair.tx, &pair.addr), 0);
	eventually(node_counter(pair.to, "watches") == 0);
	xport_close(pair.rx);
	expect_silence(pair.tx);
}
END_TEST

START_TEST(a_stranger_may_not_watch)
{
	struct pair pair = pair_started(_i);

	pair.rx_options.allow = text("%u", getuid() + 1);
	pair.rx = node_open(pair.to, PORT, &pair.rx_options);
	pair.tx = node_open(pair.from, 0, &pair.tx_options);
	expect(xport_watch(pair.tx, &pair.addr), 0);
	expect_gone(pair.tx, &pair.addr, -EACCES);
}
END_TEST

START_TEST(a_silent_node_is_gone)
{
	struct pair pair = pair_new(WAY_NETWORK);

	pair_set(&pair, "net.peer_timeout=1s");
	pair_start(&pair);
	pair.rx = node_open(pair.to, PORT, NULL);
	pair.tx = node_open(pair.from, 0, &pair.tx_options);
	watch(&pair, &pair.addr, 1);
	node_lose_state(pair.to);
	expect_gone(pair.tx, &pair.addr, -EHOSTUNREACH);
}
END_TEST

START_TEST(a_watch_ends_when_its_own_node_loses_its_state)
{
	struct pair pair = pair_connected(_i);

	watch(&pair, &pair.addr, 1);
	node_lose_state(pair.from);
	expect_gone(pair.tx, &pair.addr, -ECONNRESET);
}
END_TEST

int main(int argc, char **argv)
{
	add_each_way(a_server_that_read_the_request_and_died_is_gone);
	add_each_way(a_watch_lasts_through_restarts_and_costs_the_peer_nothing);
	add_each_way(a_peer_that_went_while_no_daemon_ran_is_gone_despite_its_successor);
	harness_add(a_restarted_daemon_asks_for_its_watches_at_once);
	add_each_way(the_last_reply_comes_before_the_event);
	harness_add(a_message_that_waits_for_the_quota_comes_before_the_event);
	add_each_way(a_peer_that_is_gone_already_or_never_comes_is_reported);
	add_each_way(an_ended_watch_gives_no_event);
	add_each_way(a_stranger_may_not_watch);
	harness_add(a_silent_node_is_gone);
	add_each_way(a_watch_ends_when_its_own_node_loses_its_state);
	return harness_run(argc, argv);
}
