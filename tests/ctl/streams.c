/* xportctl send, recv and bench, and the demo that uses them. */
#include "tests/ctl/expect.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

static const size_t lengths[] = { 0, 1, KIB(64) - 1, KIB(64), KIB(64) + 1, MIB(20) + 3 };

static pid_t start_receiver(const struct node *node, const char *target)
{
	return shell_start("exec xportctl --socket %s recv 7000 >%s 2>recv.log", node->socket,
			   target);
}

/* Starts a sender that reads what the test writes to *@input, and waits until a part has passed. */
static pid_t start_slow_stream(const struct node *to, int *input)
{
	expect(mkfifo("pipe", 0600), 0);

	pid_t sender = shell_start("exec xportctl send %s:7000 <pipe 2>send.log", to->address);
	*input = open("pipe", O_WRONLY | O_CLOEXEC);
	expect(write(*input, "first", 5), 5);
	eventually(!shell_status("grep -qs first copy"));
	return sender;
}

/* The receiver's node: the one that commands reach, or another. */
static struct node *start_nodes(bool remote)
{
	struct node *near = enter_new_node();

	return remote ? node_start(node_new()) : near;
}

START_TEST(a_file_of_any_length_arrives_intact)
{
	struct node *far = start_nodes(_i);

	for (size_t i = 0; i < COUNT_OF(lengths); i++) {
		pid_t receiver = start_receiver(far, "copy");

		shell("head -c %zu /dev/urandom >original", lengths[i]);
		expect_output(0,
			      text(i % 2 ? "xportctl send %s:7000 original"
					 : "cat original | xportctl send %s:7000",
				   far->address),
			      "^$");
		shell("cmp original copy");
		child_wait(receiver);
	}
}
END_TEST

START_TEST(the_sender_may_start_first)
{
	struct node *far = start_nodes(_i);
	pid_t sender = shell_start("echo early | xportctl send --timeout 1m %s:7000", far->address);

	eventually(status_holds("any(.flows[]; .state == \"waits_for_port\")"));
	child_wait(start_receiver(far, "copy"));
	child_wait(sender);
	expect_match(shell("cat copy"), "^early$");
}
END_TEST

START_TEST(a_killed_sender_fails_the_receiver)
{
	struct node *far = start_nodes(_i);
	pid_t receiver = start_receiver(far, "copy");
	int input;

	child_kill(start_slow_stream(far, &input));
	expect(child_status(receiver), 1);
	expect_match(shell("cat recv.log"), "incomplete: it broke off after 5 bytes");
}
END_TEST

START_TEST(a_killed_receiver_fails_the_sender_and_its_successor_gets_no_tail)
{
	struct node *far = start_nodes(_i);
	pid_t receiver = start_receiver(far, "copy");
	int input;
	pid_t sender = start_slow_stream(far, &input);

	child_pause(sender);
	child_kill(receiver);
	receiver = start_receiver(far, "next");
	expect(write(input, "tail", 4), 4);
	close(input);
	child_resume(sender);
	expect(child_status(sender), 1);
	expect_match(shell("cat send.log"), ":7000 went away");
	shell("echo whole | xportctl send %s:7000", far->address);
	child_wait(receiver);
	expect_match(shell("cat next"), "^whole$");
}
END_TEST

START_TEST(a_stream_outlives_both_daemons_and_refuses_a_second_sender)
{
	struct node *near = enter_new_node(), *far = node_start(node_new());
	pid_t receiver = start_receiver(far, "copy");
	int input;
	pid_t sender = start_slow_stream(far, &input);

	expect_output(1, text("echo other | xportctl send %s:7000", far->address),
		      "refused: it is busy with another stream");
	node_restart(near, SIGKILL);
	expect(write(input, " last", 5), 5);
	close(input);
	node_restart(far, SIGKILL);
	child_wait(sender);
	child_wait(receiver);
	expect_match(shell("cat copy"), "^first last$");
}
END_TEST

START_TEST(a_node_that_vanishes_fails_both_ends_of_a_waiting_stream)
{
	struct node *nodes[] = { node_new(), node_new() };
	int input;

	for (size_t i = 0; i < COUNT_OF(nodes); i++) {
		node_set(nodes[i], "net.peer_timeout=3s");
		node_start(nodes[i]);
	}
	node_enter(nodes[0]);

	pid_t receiver = start_receiver(nodes[1], "copy");
	pid_t sender = start_slow_stream(nodes[1], &input);
	node_lose_state(nodes[_i]);
	expect(child_status(sender), 1);
	expect(child_status(receiver), 1);
	expect_match(shell("cat recv.log"), "incomplete: it broke off after 5 bytes");
}
END_TEST

START_TEST(a_receiver_with_no_stream_yet_outlasts_the_loss_of_the_daemons_state)
{
	struct node *node = enter_new_node();
	pid_t receiver = start_receiver(node, "copy");

	eventually(status_holds(".endpoints != []") && process_is_asleep(receiver));
	sleep_ms(50); /* only a receive that has waited a while is told of the loss */
	node_lose_state(node);
	node_start(node);
	shell("echo late | xportctl send --timeout 1m local:7000");
	child_wait(receiver);
}
END_TEST

START_TEST(a_full_disk_fails_both_ends_with_its_name)
{
	struct node *far = start_nodes(_i);
	const char *const inputs[] = { "echo short", "cat /dev/zero" };

	for (size_t i = 0; i < COUNT_OF(inputs); i++) {
		pid_t receiver = start_receiver(far, "/dev/full");

		expect_output(1, text("%s | xportctl send %s:7000", inputs[i], far->address),
			      "gave up: cannot write the stream: No space left");
		expect(child_status(receiver), 1);
	}
}
END_TEST

START_TEST(each_way_to_miss_the_receiver_is_named)
{
	struct node *node = enter_new_node();
	struct xport *stranger = node_open(node, 7001, NULL);

	expect_output(1, "xportctl send --timeout 100ms local:7000 /dev/null",
		      "Start `xportctl recv 7000` there");
	expect_output(1, "xportctl send --timeout 500ms local:7001 /dev/null",
		      "local:7001 is bound, but does not answer");
	expect_output(1, "xportctl send --timeout 100ms 127.0.0.2:7000 /dev/null",
		      "`xportctl ping 127.0.0.2` checks");
	expect_output(1, "xportctl send local:7000 absent", "absent: No such file");
	expect_output(1, "xportctl send local:7000 .", "Is a directory");
	expect_output(1, "xportctl recv 7001", "port 7001 is in use");
	xport_close(stranger);
}
END_TEST

START_TEST(progress_shows_on_a_terminal_unless_quiet)
{
	struct node *node = enter_new_node();

	shell("head -c 1M /dev/zero >original");
	pid_t receiver = start_receiver(node, "copy");
	expect_output(0, on_terminal("xportctl send local:7000 original"),
		      "1 MiB of 1 MiB \\(100%\\) in .*B/s");
	child_wait(receiver);
	expect(shell_status("test -s recv.log"), 1);

	pid_t sender = shell_start("xportctl send --timeout 1m local:7000 original");
	expect_output(0, on_terminal("xportctl recv 7000 >copy"), "1 MiB in .*B/s");
	child_wait(sender);

	receiver = start_receiver(node, "copy");
	require(!*output_of(0, on_terminal("xportctl send --quiet local:7000 original")),
		"not quiet");
	child_wait(receiver);
}
END_TEST

START_TEST(bench_starts_and_ends_its_own_partner)
{
	enter_new_node();
	char *output = output_of(0, "xportctl bench --duration 20ms");

	expect_match(output, "^round trip, 32 B: min .*, p50 .*, p99.9 .*, max ");
	expect_match(output, "^  < .*% #+$");
	expect_match(output, "^message rate, 32 B: [0-9.]+ .?/s$");
	expect_match(output, "^bandwidth, 64 KiB: [0-9.]+ .?B/s$");
	eventually(status_holds(".endpoints == []"));
}
END_TEST

START_TEST(bench_counts_what_crossed_to_the_other_node)
{
	struct node *far = start_nodes(true);
	pid_t partner =
		shell_start("exec xportctl --socket %s bench --listen >bench.log", far->socket);

	expect_json(
		text("xportctl bench --json --duration 50ms --size 3000 %s", far->address),
		"(.round_trip | .size == 3000 and .min_ns <= .p50_ns and .p50_ns <= .max_ns) and "
		"(.bandwidth.bytes_per_second / 3000 - .rate.messages_per_second | fabs < 1)");
	require(status_holds(text(".peers[0].bytes_sent >= %s",
				  shell("jq '(.round_trip.count + .rate.count) * 3000' json.log"))),
		"it counted more than it sent");
	child_kill(partner);
}
END_TEST

START_TEST(the_demo_moves_a_file_and_leaves_nothing_behind)
{
	shell("mkdir tmp; head -c 100000 /dev/urandom >'a file'");
	char *output = output_of(0, "TMPDIR=$PWD/tmp XPORT_BUILD='" BUILD_ROOT "' '" SOURCE_ROOT
				    "/scripts/demo' 'a file'");

	expect_match(output, "^All 100000 bytes arrived intact");
	expect_match(output, "^message rate");
	expect_match(output, "1 of 1 peer up");
	expect(rmdir("tmp"), 0);
	eventually(shell_status("grep -qsF \"XPORT_SOCKET=$PWD/tmp/\" /proc/[0-9]*/environ"));
}
END_TEST

int main(int argc, char **argv)
{
	harness_add_loop(a_file_of_any_length_arrives_intact, 2);
	harness_add_loop(the_sender_may_start_first, 2);
	harness_add_loop(a_killed_sender_fails_the_receiver, 2);
	harness_add_loop(a_killed_receiver_fails_the_sender_and_its_successor_gets_no_tail, 2);
	harness_add(a_stream_outlives_both_daemons_and_refuses_a_second_sender);
	harness_add_loop(a_node_that_vanishes_fails_both_ends_of_a_waiting_stream, 2);
	harness_add(a_receiver_with_no_stream_yet_outlasts_the_loss_of_the_daemons_state);
	harness_add_loop(a_full_disk_fails_both_ends_with_its_name, 2);
	harness_add(each_way_to_miss_the_receiver_is_named);
	harness_add(progress_shows_on_a_terminal_unless_quiet);
	harness_add(bench_starts_and_ends_its_own_partner);
	harness_add(bench_counts_what_crossed_to_the_other_node);
	harness_add(the_demo_moves_a_file_and_leaves_nothing_behind);
	return harness_run(argc, argv);
}
