/* Peers that fall silent, come back, reboot or go idle. */
#include "tests/net/pump.h"
#include "tests/net/status.h"
#include "tests/net/wire.h"

static const struct checked_stream mixed = { .seed = 1, .max_len = KIB(64) };

static struct node *started_with(const char *setting)
{
	struct node *node = node_new_host();

	node_set(node, "%s", setting);
	return node_start(node);
}

START_TEST(a_silent_peer_fails_its_flows_and_no_others)
{
	struct node *a = started_with("net.peer_timeout=3s");
	struct node *silent = node_start(node_new_host()), *well = node_start(node_new_host());
	struct xport_addr to_silent = node_addr(silent, 7000), to_well = node_addr(well, 7000);

	echo_start(silent, 7000);
	echo_start(well, 7000);
	struct xport *ep = node_open(a, 0, NULL);
	uint64_t last_heard_ms = now_ms();

	echo_round_trip(ep, &to_silent);
	wire_cut(silent, "wire", true);
	expect(xport_send(ep, &to_silent, "lost", 4, 0), 0);
	eventually((echo_round_trip(ep, &to_well), xport_flush(ep, &to_silent, 0) != -EAGAIN));
	ck_assert_uint_ge(now_ms() - last_heard_ms, 3000);
	expect(xport_send(ep, &to_silent, "more", 4, 0), -EHOSTUNREACH);
	ck_assert_str_eq(status_text(a, "/peers/address=10.77.0.2/state"), "down");
	echo_round_trip(ep, &to_well);

	wire_cut(silent, "wire", false);
	xport_close(ep);
	ep = node_open(a, 0, NULL);
	echo_round_trip(ep, &to_silent);
	xport_close(ep);
}
END_TEST

/* Cuts the way there, the way back, or both. */
START_TEST(a_short_partition_loses_nothing)
{
	struct node *ends[] = { node_start(node_new_host()), node_start(node_new_host()) };
	struct pump *there = pump_start(ends[0], ends[1], 0, KIB(64));

	pump_advance(there, MIB(1));
	for (int i = 0; i < 2; i++)
		if (_i != i)
			wire_cut(ends[i], "wire", true);
	sleep_ms(1500);
	for (int i = 0; i < 2; i++)
		if (_i != i)
			wire_cut(ends[i], "wire", false);
	pump_advance(there, MIB(16));
	pump_finish(there);
	ck_assert_uint_gt(node_counter(ends[0], "link_chunks_resent"), 0);
}
END_TEST

START_TEST(a_paused_peer_loses_nothing)
{
	struct node *a = node_start(node_new_host()), *b = node_start(node_new_host());
	struct pump *pump = pump_start(a, b, 0, KIB(64));

	pump_advance(pump, MIB(1));
	child_pause(b->pid);
	sleep_ms(1000);
	child_resume(b->pid);
	pump_advance(pump, MIB(16));
	pump_finish(pump);
}
END_TEST

/* Either side speaks first. No timeout can be what heals the link: they outlast the test. */
START_TEST(a_rebooted_peer_works_again_at_once)
{
	struct node *a = started_with("net.peer_timeout=600s"), *b = node_start(node_new_host());

	checked_transfer(a, b, mixed, 100);
	checked_transfer(b, a, mixed, 100);
	node_lose_state(b);
	node_start(b);
	checked_transfer(_i ? a : b, _i ? b : a, mixed, 100);
	checked_transfer(_i ? b : a, _i ? a : b, mixed, 100);
}
END_TEST

START_TEST(a_flow_in_doubt_across_a_reboot_fails)
{
	struct node *a = node_start(node_new_host()), *b = node_start(node_new_host());
	struct xport_addr to = node_addr(b, 7000);
	pid_t reader = receiver_start(b, 7000, mixed, 1000);
	struct xport *ep = node_open(a, 0, NULL);
	struct checked_stream sent = mixed;

	checked_send(&sent, ep, &to, 10);
	expect(xport_flush(ep, &to, PATIENCE_MS), 0);
	child_pause(b->pid);
	checked_send(&sent, ep, &to, 1);
	child_kill(reader);
	node_lose_state(b);

	struct xport *successor = node_open(node_start(b), 7000, NULL);
	expect(xport_flush(ep, &to, PATIENCE_MS), -ECONNRESET);
	expect(xport_peek(successor, NULL, 0), -EAGAIN);
	xport_close(successor);
	xport_close(ep);
}
END_TEST

START_TEST(an_idle_link_is_dropped_and_made_again)
{
	struct node *a = started_with("net.idle_timeout=500ms");
	struct node *b = started_with("net.idle_timeout=500ms");

	for (int round = 0; round < 2; round++) {
		checked_transfer(a, b, mixed, 100);
		eventually(status_is(a, "/peers/0", "") && status_is(b, "/peers/0", ""));
	}
	ck_assert_uint_gt(node_counter(b, "udp_packets_received"), 100);
}
END_TEST

START_TEST(an_idle_flow_outlasts_both_timeouts)
{
	struct node *nodes[] = { node_new_host(), node_new_host() };

	for (int i = 0; i < 2; i++) {
		node_set(nodes[i], "net.idle_timeout=300ms");
		node_set(nodes[i], "net.peer_timeout=3s");
		node_start(nodes[i]);
	}
	echo_start(nodes[1], 7000);
	struct xport *ep = node_open(nodes[0], 0, NULL);
	struct xport_addr echo = node_addr(nodes[1], 7000);

	echo_round_trip(ep, &echo);
	sleep_ms(4000);
	echo_round_trip(ep, &echo);
	xport_close(ep);
}
END_TEST

int main(int argc, char **argv)
{
	harness_need_root();
	harness_add(a_silent_peer_fails_its_flows_and_no_others);
	harness_add_loop(a_short_partition_loses_nothing, 3);
	harness_add(a_paused_peer_loses_nothing);
	harness_add_loop(a_rebooted_peer_works_again_at_once, 2);
	harness_add(a_flow_in_doubt_across_a_reboot_fails);
	harness_add(an_idle_link_is_dropped_and_made_again);
	harness_add(an_idle_flow_outlasts_both_timeouts);
	return harness_run(argc, argv);
}
