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
	harness_add(a_pid_is_not_looked_up_in_another_namespace);
	harness_add(ping_finds_the_size_that_passes_a_narrow_path);
	return harness_run(argc, argv);
}
