/* The examples, and the header as C++. */
#include "tests/e2e/pair.h"

static void expect_rally(const struct pair *pair)
{
	const char *said = node_shell(pair->from, PINGPONG " %s:%d", pair->to->address, PORT);

	ck_assert_msg(strstr(said, "1000 round trips"), "%s", said);
}

START_TEST(pingpong_plays_with_itself)
{
	struct pair pair = pair_started(_i);
	pid_t server = shell_start("XPORT_SOCKET=%s exec " PINGPONG " %d", pair.to->socket, PORT);

	expect_rally(&pair);
	child_wait(server);
}
END_TEST

START_TEST(the_echo_server_outlives_its_clients_and_then_sleeps)
{
	struct pair pair = pair_started(_i);
	pid_t server = shell_start("XPORT_SOCKET=%s exec " ECHO_SERVER " %d 2>echo.log",
				   pair.to->socket, PORT);

	pair.rx = pair.tx = node_open(pair.from, 0, &pair.tx_options);
	pair_use_sizes(&pair, 0, 100);
	pair_send(&pair, 2000);
	pair_drain(&pair);
	for (size_t len = 2000000; len <= 32000000; len *= 4) {
		pair_use_sizes(&pair, len, len);
		pair_pass(&pair, 1);
	}
	pair_use_sizes(&pair, 0, 100000);
	pair_fill(&pair);
	expect_rally(&pair);
	pair_drain(&pair);
	pair_send(&pair, 1);
	ck_assert_int_ge(xport_peek(pair.tx, NULL, PATIENCE_MS), 0);
	xport_close(pair.tx);
	eventually(!shell_status("grep -q 'no echo' echo.log"));
	expect_rally(&pair);
	eventually(process_rests(server));
	child_kill(server);
}
END_TEST

START_TEST(a_cxx_program_passes_a_message)
{
	ck_assert_str_eq(node_shell(node_start(node_new()), CXX_CLIENT), "hello\n");
}
END_TEST

int main(int argc, char **argv)
{
	add_each_way(pingpong_plays_with_itself);
	add_each_way(the_echo_server_outlives_its_clients_and_then_sleeps);
	harness_add(a_cxx_program_passes_a_message);
	return harness_run(argc, argv);
}
