/* xportctl status, stats and ping. */
#include "tests/ctl/expect.h"

#include <signal.h>
#include <sys/prctl.h>

static const struct checked_stream small = { .seed = 1, .min_len = 8, .max_len = 1000 };

static bool status_says(const char *pattern)
{
	return matches(shell("xportctl status | tee status.log"), pattern);
}

/* Sends until the flow refuses. */
static void fill(struct xport *ep, const struct xport_addr *to)
{
	static const char message[KIB(16)];

	while (!xport_send(ep, to, message, sizeof(message), 0))
		;
}

START_TEST(status_shows_peers_and_endpoints)
{
	struct node *near = enter_new_node(), *far = node_start(node_new());
	struct xport *ep = node_open(near, 7001, NULL);
	pid_t sender = sender_start(far, node_addr(near, 7001), small, 3);

	child_wait(sender);
	char *output = output_of(0, "xportctl status");
	expect_match(output, "^node .* is healthy: 1 of 1 peer up, 1 endpoint, .*running ");
	expect_match(output,
		     text("^network: UDP port %u on 127.0.0.1; encrypted", node_udp_port()));
	expect_match(output, "^PEER +STATE +PATH +PACKET +RTT +RESENT +QUEUED +HEARD +KEY$");
	expect_match(output, "^127.0.0.2 +up +udp[^ ]* +[0-9]+ .* [0-9a-f]{16}$");
	expect_match(output, text("^7001 +[a-z-]+ +%d ", getpid()));
	expect_json("xportctl status --json",
		    text(".healthy and .node.pid == %d and .peers[0].key == .network.keys[0] and "
			 "(.endpoints[0] | .port == 7001 and .uid == %u and .in_backlog_bytes > 0)",
			 near->pid, geteuid()));
	expect(shell_status("xportctl status --json | grep -qFf key"), 1);
	xport_close(ep);
}
END_TEST

START_TEST(status_says_that_a_flow_waits_on_its_receiver)
{
	struct node *near = enter_new_node(), *far = _i ? node_start(node_new()) : near;
	struct xport *sender = node_open(near, 7001, NULL), *receiver = node_open(far, 7002, NULL);
	struct xport_addr to = node_addr(far, 7002);

	eventually(
		(fill(sender, &to),
		 status_says("^port 7001 to .*:7002: .*iB queued; waits on the receiver, which")));
	xport_close(receiver);
	eventually(status_says("^port 7001 to .*:7002: failed: "));
	require(status_says("^node .* is healthy: .*1 flow failed"),
		"a user's failure is an alarm");
	xport_close(sender);
}
END_TEST

START_TEST(status_says_that_a_flow_waits_on_the_network)
{
	struct node *near = enter_new_node(), *far = node_start(node_new());
	struct xport *sender = node_open(near, 7001, NULL), *receiver = node_open(far, 7002, NULL);
	struct xport_addr to = node_addr(far, 7002);

	expect(xport_send(sender, &to, "", 0, PATIENCE_MS), 0);
	expect(xport_flush(sender, &to, PATIENCE_MS), 0);
	child_pause(far->pid);
	expect(xport_send(sender, &to, "", 0, PATIENCE_MS), 0);
	eventually(status_says("^port 7001 to 127.0.0.2:7002: .* waits on the network"));
	child_resume(far->pid);
	xport_close(sender);
	xport_close(receiver);
}
END_TEST

START_TEST(status_says_that_a_flow_waits_on_a_quota)
{
	struct node *node = node_new();
	struct xport *senders[16];

	node_set(node, "shm.pool_max=1MiB");
	node_set(node, "shm.fbox_max=0");
	node_enter(node_start(node));

	struct xport *receiver = node_open(node, 7000, NULL);
	struct xport_addr to = node_addr(node, 7000);
	for (size_t i = 0; i < COUNT_OF(senders); i++) {
		senders[i] = node_open(node, 0, NULL);
		fill(senders[i], &to);
	}
	eventually(status_says("^port [0-9]+ .*: .* waits on a quota"));
	expect_output(0, "xportctl status | grep -m1 ^port", "waits on a quota");
	for (size_t i = 0; i < COUNT_OF(senders); i++)
		xport_close(senders[i]);
	xport_close(receiver);
}
END_TEST

START_TEST(stuck_flows_are_grouped_with_the_gravest_first)
{
	struct node *node = enter_new_node();
	struct xport *receiver = node_open(node, 7000, NULL), *sender = node_open(node, 7001, NULL);
	struct xport *last = node_open(node, 7002, NULL);
	struct xport_addr to = node_addr(node, 7000);

	expect(xport_send(last, &to, "", 0, PATIENCE_MS), 0);
	expect(xport_flush(last, &to, PATIENCE_MS), 0);
	for (to.port = 8000; to.port < 8030; to.port++)
		expect(xport_send(sender, &to, "", 0, PATIENCE_MS), 0);
	xport_close(receiver);
	eventually(status_says("^port 7002 to .*:7000: failed: .*\n\n"
			       "(port 7001 to .*nobody has bound the port yet\n){5}"
			       "and 25 more .*: 200 B queued; .*nobody has bound the port yet$"));
}
END_TEST

START_TEST(a_mistyped_address_and_junk_raise_no_alarm_but_a_lost_peer_does)
{
	struct node *near = enter_new_node(), *far = node_start(node_new());
	struct xport *sender = node_open(near, 7001, NULL);
	struct xport_addr to = node_addr(far, 7002);

	expect_output(1, "xportctl ping 127.0.0.99", "unreachable");
	shell("for i in 1 2 3; do head -c 1200 /dev/urandom | bash -c 'cat "
	      ">/dev/udp/127.0.0.1/%u'; done",
	      node_udp_port());
	require(status_holds(".healthy and .problems == [] and .peers[0].state == \"down\""),
		"a typo is an alarm");
	expect_output(0, "xportctl ping 127.0.0.2", "reachable");
	child_pause(far->pid);
	expect(xport_send(sender, &to, "", 0, PATIENCE_MS), 0);
	eventually(status_says("^node .* needs attention: .*\nproblem: peer 127.0.0.2 is down"));
	require(status_holds("(.healthy | not) and (.problems | length) == 1"), "JSON differs");
	expect_output(0, "xportctl stats --prometheus", "^xport_healthy 0$");
}
END_TEST

START_TEST(a_keeper_that_cannot_start_is_an_alarm_until_it_can)
{
	struct node *node = enter_new_node();

	shell("rm '%s.keep' && mkdir '%s.keep'", node->socket, node->socket);
	kill(node_keeper(node), SIGKILL);
	eventually(status_says("^problem: no keeper can be started"));
	shell("rmdir '%s.keep'", node->socket);
	xport_close(node_open(node, 0, NULL));
	require(status_holds(".healthy"), "the alarm stays");
}
END_TEST

START_TEST(a_hostile_process_name_stays_text)
{
	struct xport *ep = node_open(enter_new_node(), 7001, NULL);

	prctl(PR_SET_NAME, "é\"\n\033[2J\xff%s");
	require(status_says("^7001  é\"\\\\x0a\\\\x1b\\[2J\\\\xff%s  "), "the name is not escaped");
	expect_json("xportctl status --json",
		    ".endpoints[0].process == \"é\\\"\\\\x0a\\\\x1b[2J\\\\xff%s\"");
	xport_close(ep);
}
END_TEST

START_TEST(colour_is_only_for_a_terminal)
{
	enter_new_node();
	unsetenv("NO_COLOR");
	expect_output(0, on_terminal("xportctl status"), "\033\\[32mis healthy");
	require(!strchr(output_of(0, "TERM=xterm xportctl status"), '\033'), "colour in a file");
	require(!strchr(output_of(0, on_terminal("NO_COLOR=1 xportctl status")), '\033'),
		"NO_COLOR");
}
END_TEST

START_TEST(stats_agree_in_every_format_and_pass_promtool)
{
	struct node *near = enter_new_node(), *far = node_start(node_new());

	node_open(near, 7001, NULL);
	checked_transfer(near, far, small, 100);
	expect_json("xportctl stats --json",
		    ".udp_packets_sent > 0 and all(.[]; type == \"number\")");
	expect_output(0, "xportctl stats", "^udp_packets_sent +[1-9][0-9]*  Packets ");

	char *metrics = shell("xportctl stats --prometheus | tee metrics");
	expect_match(metrics, "^xport_udp_packets_sent_total [1-9]");
	expect_match(metrics, "^xport_peer_up\\{peer=\"127.0.0.2\"\\} 1$");
	expect_match(metrics, "^xport_peer_received_packets_total\\{peer=\"127.0.0.2\"\\} [1-9]");
	expect_match(metrics, "^xport_peer_handshakes_total\\{peer=\"127.0.0.2\"\\} 1$");
	expect_match(metrics, "^xport_healthy 1$");
	expect_output(0, "promtool check metrics <metrics", "^$");
	expect(strtol(shell("grep -Ev '^xport_(node_|healthy)' metrics | grep -c '^xport_[^{]*$'"),
		      NULL, 10),
	       strtol(shell("jq length json.log"), NULL, 10));
}
END_TEST

START_TEST(watch_shows_rates_and_outlives_a_restart)
{
	struct node *near = enter_new_node(), *far = node_start(node_new());
	struct xport *ep = node_open(near, 7001, NULL);
	pid_t watcher = shell_start("exec xportctl stats --watch --interval 50ms >watch.log");

	for (int daemons = 0; daemons < 2; daemons++) {
		shell(": >watch.log");
		eventually((checked_transfer(near, far, small, 100),
			    !shell_status(
				    "grep -aEq 'udp_packets_sent +[0-9]+ +[1-9].*/s' watch.log")));
		node_restart(near, SIGKILL);
	}
	child_kill(watcher);
	xport_close(ep);
}
END_TEST

START_TEST(ping_gives_each_path_a_verdict)
{
	enter_new_node();
	node_start(node_new());
	expect_output(0, "xportctl ping 127.0.0.2",
		      "^127.0.0.2 +udp.* reachable +[0-9]+ +[0-9.]+ .?s ");
	expect_json("xportctl ping --json 127.0.0.2",
		    ".peers[0].paths[0] | .verdict == \"reachable\" and .rtt_ns > 0");
	expect_output(0, "xportctl ping 127.0.0.1", "127.0.0.1 is this node");

	char *output = output_of(1, "xportctl ping 127.0.0.3");
	expect_match(output, "^127.0.0.3 .* silent ");
	expect_match(output, text("same key, and that UDP port %u is open", node_udp_port()));
}
END_TEST

START_TEST(a_node_with_another_key_is_named_by_the_node_that_it_calls)
{
	struct node *near = enter_new_node(), *far = node_new();

	shell("xportctl keygen other");
	node_set(far, "net.key_file=%s/other", shell("printf %%s \"$PWD\""));
	node_enter(node_start(far));
	expect_output(1, "xportctl ping 127.0.0.1", "127.0.0.1 is unreachable");
	node_enter(near);
	require(status_says("^127.0.0.2: [0-9]+ packets? refused, the last "), "it is not named");
	require(status_holds(".healthy"), "refused packets alone are an alarm");
	expect_output(1, "xportctl ping 127.0.0.2", "127.0.0.2 is unreachable");
	require(status_says("^problem: peer 127.0.0.2 does not answer, and its own"), "no alarm");
}
END_TEST

START_TEST(with_no_key_it_says_how_to_make_one)
{
	struct node *node = node_new();

	shell("ln -sf /dev/null key");
	node_enter(node_start(node));
	require(status_says("^network: closed: there is no key in /"), "status does not say so");
	expect_output(1, "xportctl ping 127.0.0.2", "sudo xportctl keygen ");
	expect_output(1, "xportctl send --timeout 100ms 127.0.0.2:7000 /dev/null",
		      "sudo xportctl keygen ");
}
END_TEST

int main(int argc, char **argv)
{
	harness_add(status_shows_peers_and_endpoints);
	harness_add_loop(status_says_that_a_flow_waits_on_its_receiver, 2);
	harness_add(status_says_that_a_flow_waits_on_the_network);
	harness_add(status_says_that_a_flow_waits_on_a_quota);
	harness_add(stuck_flows_are_grouped_with_the_gravest_first);
	harness_add(a_mistyped_address_and_junk_raise_no_alarm_but_a_lost_peer_does);
	harness_add(a_keeper_that_cannot_start_is_an_alarm_until_it_can);
	harness_add(a_hostile_process_name_stays_text);
	harness_add(colour_is_only_for_a_terminal);
	harness_add(stats_agree_in_every_format_and_pass_promtool);
	harness_add(watch_shows_rates_and_outlives_a_restart);
	harness_add(ping_gives_each_path_a_verdict);
	harness_add(a_node_with_another_key_is_named_by_the_node_that_it_calls);
	harness_add(with_no_key_it_says_how_to_make_one);
	return harness_run(argc, argv);
}
