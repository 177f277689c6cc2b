/* What takes other users, or hosts with a wire between them. */
#include "tests/ctl/expect.h"

/* It may read any folder, so that it finds the build; the socket still needs write permission. */
#define AS_NOBODY                                                                                  \
	"setpriv --reuid nobody --regid nogroup --clear-groups --inh-caps +dac_read_search "       \
	"--ambient-caps +dac_read_search "

START_TEST(a_user_outside_the_group_is_told_how_to_join)
{
	struct node *node = node_new();

	node_set(node, "control.group=daemon");
	node_enter(node_start(node));
	expect_output(3, AS_NOBODY "xportctl status", "you are not in group daemon");
	expect_output(3, AS_NOBODY "xportctl recv 7000", "sudo usermod -aG daemon nobody");
}
END_TEST

START_TEST(an_ordinary_user_sees_only_their_own_endpoints)
{
	struct node *node = node_new();

	node_set(node, "control.mode=0666");
	node_enter(node_start(node));

	struct xport *roots = node_open(node, 7001, NULL);
	struct xport_addr unbound = node_addr(node, 7003);
	pid_t own = shell_start("exec " AS_NOBODY "xportctl recv 7002");

	expect(xport_send(roots, &unbound, "", 0, PATIENCE_MS), 0);
	eventually(status_holds("[.endpoints[].user] == [\"root\", \"nobody\"] and .flows != []"));
	expect_json(AS_NOBODY "xportctl status --json",
		    "[.endpoints[].port] == [7002] and .flows == [] and .node.endpoints == 2");
	expect_output(0, AS_NOBODY "xportctl status", "^1 endpoint of other users not shown");
	expect_output(1, AS_NOBODY "xportctl recv 80", "port 80 is reserved");
	child_kill(own);
	xport_close(roots);
}
END_TEST

START_TEST(each_user_is_shown_against_the_limits)
{
	struct node *node = node_new();

	node_set(node, "control.mode=0666");
	node_set(node, "quota.endpoints=9");
	node_set(node, "quota.memory=64MiB");
	node_enter(node_start(node));
	node_open(node, 7001, NULL);
	node_open(node, 7002, NULL);
	shell_start("exec " AS_NOBODY "xportctl recv 7003");
	eventually(status_holds("[.users[] | [.user, .endpoints.used, .endpoints.limit]] == "
				"[[\"root\", 2, 9], [\"nobody\", 1, 9]]"));
	expect_output(0, "xportctl status",
		      "^nobody +1 of 9 +0 of [0-9]+ +0 of [0-9]+ +[0-9.]+ .iB of 64(\\.0)? MiB ");
	expect_json(AS_NOBODY "xportctl status --json", "[.users[].user] == [\"nobody\"]");

	char *metrics = output_of(0, "xportctl stats --prometheus");
	expect_match(metrics, "^xport_user_endpoints\\{uid=\"0\",user=\"root\"\\} 2$");
	expect_match(metrics, "^xport_user_send_limit_bytes\\{.*\"nobody\"\\} 67108864$");
	require(!strstr(output_of(0, AS_NOBODY "xportctl stats --prometheus"), "\"root\""),
		"another user's figures are shown");
}
END_TEST

struct hoarder {
	uid_t uid;
	bool *is_done;
};

static void open_until_refused(void *argument)
{
	const struct hoarder *hoarder = argument;
	struct xport *ep;

	become_user(hoarder->uid);
	while (!xport_open(&ep, 0, NULL))
		;
	*hoarder->is_done = true;
	pause();
}

START_TEST(a_full_node_is_an_alarm_but_one_user_at_its_limit_is_not)
{
	struct node *node = node_new();

	node->wrapper = "prlimit --nofile=300";
	node_set(node, "control.mode=0666");
	node_enter(node_start(node));
	for (uid_t uid = 61001; uid <= 61002; uid++) {
		struct hoarder hoarder = { uid, shared_memory(sizeof(bool)) };

		require(status_holds(".healthy"), "one user has raised an alarm");
		child_start(open_until_refused, &hoarder);
		eventually(*(volatile bool *)hoarder.is_done);
	}
	expect_output(0, "xportctl status", "^problem: the daemon is short of descriptors");
}
END_TEST

static void send_as_nobody(void *node)
{
	struct xport_addr to;

	become_user(65534);
	expect(xport_addr_parse(&to, "127.0.0.1:7001"), 0);
	for (int i = 0; i < 2; i++)
		expect(xport_send(node_open(node, 0, NULL), &to, "", 0, PATIENCE_MS), 0);
	pause();
}

START_TEST(status_names_the_sending_user_of_each_incoming_flow)
{
	struct node *near = node_new(), *from = _i ? node_new() : near;

	node_set(from, "control.mode=0666");
	node_enter(node_start(near));
	if (_i)
		node_start(from);
	child_start(send_as_nobody, from);

	struct xport *receiver = node_open(near, 7001, NULL);
	struct xport_addr to = node_addr(near, 7001);
	expect(xport_send(node_open(from, 0, NULL), &to, "", 0, PATIENCE_MS), 0);
	eventually(status_holds("[.flows[] | select(.outgoing | not).sender] | sort == "
				"[\"nobody\", \"nobody\", \"root\"]"));
	for (int i = 0; i < 3; i++)
		expect(xport_recv(receiver, NULL, NULL, 0, PATIENCE_MS), 0);
	expect_json("xportctl status --json",
		    "[.senders[] | [.port, .uid]] == [[7001, 0], [7001, 65534], [7001, 65534]]");
	expect_output(0, "xportctl status", "^7001 .* root, nobody \\(2\\)$");
}
END_TEST

START_TEST(a_pid_is_not_looked_up_in_another_namespace)
{
	struct xport *ep = node_open(enter_new_node(), 7001, NULL);

	require(status_holds(".endpoints[0].process != null"), "no name at home");
	expect_json("unshare --pid --fork xportctl status --json", ".endpoints[0].process == null");
	xport_close(ep);
}
END_TEST

START_TEST(ping_finds_the_size_that_passes_a_narrow_path)
{
	struct node *near = node_start(node_new_host()), *far = node_start(node_new_host());

	node_drop(far, "ip length > 1400");
	node_enter(near);
	expect_output(0, text("xportctl ping %s", far->address),
		      "MTU too small: 1[23][0-9][0-9] of 1472 bytes pass");
}
END_TEST

int main(int argc, char **argv)
{
	harness_need_root();
	harness_add(a_user_outside_the_group_is_told_how_to_join);
	harness_add(an_ordinary_user_sees_only_their_own_endpoints);
	harness_add(each_user_is_shown_against_the_limits);
	harness_add_loop(status_names_the_sending_user_of_each_incoming_flow, 2);
	harness_add(a_full_node_is_an_alarm_but_one_user_at_its_limit_is_not);
	harness_add(a_pid_is_not_looked_up_in_another_namespace);
	harness_add(ping_finds_the_size_that_passes_a_narrow_path);
	return harness_run(argc, argv);
}
