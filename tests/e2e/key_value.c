/* The key-value example, among slow readers, dead clients, restarts and strangers. */
#include "libclient/examples/kv.h"
#include "tests/e2e/pair.h"

static pid_t server_start(const struct pair *pair, const char *allow)
{
	return shell_start("XPORT_SOCKET=%s exec " KV_SERVER " %d %s", pair->to->socket, PORT,
			   allow);
}

static const char *client_line(const struct pair *pair, uid_t server_user, const char *requests)
{
	return text("XPORT_SOCKET=%s exec " KV_CLIENT " %u@%s:%d %s", pair->from->socket,
		    server_user, pair->to->address, PORT, requests);
}

static const char *ask(const struct pair *pair, const char *requests)
{
	return shell("%s", client_line(pair, getuid(), requests));
}

/* Asks for a long value until the server takes no more, and returns how often. */
static uint32_t flood(struct pair *pair)
{
	struct kv_message request = { .text = "long" };
	int r;

	ask(pair, "long=$(printf %04000d 7)");
	pair->tx = node_open(pair->from, 0, &pair->tx_options);
	while (!(r = xport_send(pair->tx, &pair->addr, &request, KV_HEADER + 4, MOMENT_MS)))
		require(++request.id < 10000000, "the server takes requests without bound");
	expect(r, -EAGAIN);
	return request.id;
}

START_TEST(a_slow_reader_holds_nobody_back_and_loses_no_reply)
{
	struct pair pair = pair_started(_i);
	pid_t server = server_start(&pair, "");
	uint32_t requests = flood(&pair);
	struct kv_message reply;

	ck_assert_str_eq(ask(&pair, "a=1 b=2 a=3 a c b"), "1\n2\n3\n3\n\n2\n");
	eventually(process_rests(server));
	for (uint32_t id = 0; id < requests; id++) {
		expect(xport_recv(pair.tx, NULL, &reply, sizeof(reply), PATIENCE_MS),
		       KV_HEADER + 4000);
		expect(reply.id, id);
	}
	child_kill(server);
}
END_TEST

START_TEST(a_dead_client_leaves_nothing_behind)
{
	struct pair pair = pair_started(_i);
	pid_t server = server_start(&pair, "");

	flood(&pair);
	xport_close(pair.tx);
	eventually(!node_counter(pair.to, "flows_in") && !node_counter(pair.to, "flows_out"));
	ck_assert_str_eq(ask(&pair, "a=1"), "1\n");
	child_kill(server);
}
END_TEST

START_TEST(the_client_asks_a_restarted_server_again)
{
	struct pair pair = pair_started(_i);
	struct xport *first = node_open(pair.to, PORT, NULL);
	pid_t client = shell_start("%s >answers", client_line(&pair, getuid(), "a=1 a"));

	expect(xport_discard(first, NULL, PATIENCE_MS), KV_HEADER + 3);
	xport_close(first);

	pid_t second = server_start(&pair, "");
	child_wait(client);
	ck_assert_str_eq(shell("cat answers"), "1\n1\n");

	child_pause(second);
	client = shell_start("%s >answers", client_line(&pair, getuid(), "b=2"));
	eventually(node_counter(pair.to, "watches") == 1);
	child_kill(second);

	pid_t third = server_start(&pair, "");
	child_wait(client);
	ck_assert_str_eq(shell("cat answers"), "2\n");
	child_kill(third);
}
END_TEST

START_TEST(a_stranger_is_refused_as_client_and_as_server)
{
	struct pair pair = pair_started(_i);
	pid_t server = server_start(&pair, text("%u", getuid() + 1));

	expect(shell_status("%s 2>said", client_line(&pair, getuid(), "a=1")), 1);
	expect(shell_status("grep -q 'not allowed' said"), 0);
	child_kill(server);
	server = server_start(&pair, text("%u", getuid()));
	expect(shell_status("%s 2>said", client_line(&pair, getuid() + 1, "a=1")), 1);
	expect(shell_status("grep -q 'not allowed' said"), 0);
	ck_assert_str_eq(ask(&pair, "a"), "\n");
	child_kill(server);
}
END_TEST

int main(int argc, char **argv)
{
	add_each_way(a_slow_reader_holds_nobody_back_and_loses_no_reply);
	add_each_way(a_dead_client_leaves_nothing_behind);
	add_each_way(the_client_asks_a_restarted_server_again);
	add_each_way(a_stranger_is_refused_as_client_and_as_server);
	return harness_run(argc, argv);
}
