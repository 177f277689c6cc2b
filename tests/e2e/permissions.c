/* What one user may do, and what another then still can. */
#include "proto/control.h"
#include "tests/e2e/pair.h"

#include <grp.h>
#include <pwd.h>
#include <sys/resource.h>

enum { NOBODY = 65534, STRANGER = 60001 };

struct attempt {
	uid_t uid;
	uint16_t port;
};

static void exit_with_open_result(void *argument)
{
	const struct attempt *attempt = argument;
	struct xport *ep;

	become_user(attempt->uid);

	int r = xport_open(&ep, attempt->port, NULL);
	if (!r)
		xport_close(ep);
	_exit(-r);
}

static int open_as(uid_t uid, uint16_t port)
{
	return -child_status(child_start(exit_with_open_result, &(struct attempt){ uid, port }));
}

static struct pair pair_for_everyone(enum way way, const char *setting)
{
	struct pair pair = pair_new(way);

	pair_set(&pair, "control.mode=0666");
	if (setting)
		pair_set(&pair, setting);
	pair_start(&pair);
	node_enter(pair.from);
	return pair;
}

START_TEST(group_and_mode_decide_who_attaches)
{
	struct node *node = node_start(node_new());

	node_enter(node);
	node_open(node, 0, NULL);
	expect(open_as(NOBODY, 0), -EACCES);

	node_set(node, "control.group=%s", getgrgid(NOBODY)->gr_name);
	node_restart(node, SIGKILL);
	expect(open_as(NOBODY, 0), 0);
	expect(open_as(STRANGER, 0), -EACCES);

	node_set(node, "control.mode=0600");
	node_restart(node, SIGKILL);
	expect(open_as(NOBODY, 0), -EACCES);
}
END_TEST

START_TEST(low_and_reserved_ports_are_kept_for_their_users)
{
	pair_for_everyone(WAY_BOX, text("control.reserved_ports=7000-7009:%1$s,80:%1$s",
					getpwuid(NOBODY)->pw_name));
	expect(open_as(STRANGER, 1023), -EPERM);
	expect(open_as(STRANGER, 1024), 0);
	expect(open_as(0, 1023), 0);
	expect(open_as(NOBODY, 80), 0);
	expect(open_as(NOBODY, 81), -EPERM);
	expect(open_as(NOBODY, 7009), 0);
	expect(open_as(STRANGER, 7000), -EPERM);
	expect(open_as(STRANGER, 7009), -EPERM);
	expect(open_as(STRANGER, 7010), 0);
}
END_TEST

static void open_any_port(void *argument)
{
	become_user(STRANGER);
	for (int i = 0; i < 5; i++)
		require(addr_of(node_open(argument, 0, NULL)).port > 65500, "a reserved port");
}

START_TEST(any_port_is_never_a_reserved_one)
{
	struct pair pair = pair_for_everyone(WAY_BOX, "control.reserved_ports=1024-65500:root");

	child_wait(child_start(open_any_port, pair.from));
}
END_TEST

/* Uses up every quota of its user, and keeps it so. */
static void hoard(void *argument)
{
	static char block[MIB(1)];
	struct pair *pair = argument;
	struct xport_addr to = pair->addr;

	become_user(STRANGER);
	for (int i = 0; i < 3; i++)
		pair->tx = node_open(pair->from, 0, &pair->tx_options);
	for (to.port = 2000; to.port < 2100; to.port++)
		xport_send(pair->tx, &to, block, to.port < 2040 ? sizeof(block) : 1, 10);
	raise(SIGSTOP);
}

static void pass_as_nobody(void *argument)
{
	struct pair *pair = argument;

	become_user(NOBODY);
	pair->rx = node_open(pair->to, PORT, NULL);
	pair->tx = node_open(pair->from, 0, &pair->tx_options);
	pair_use_sizes(pair, 0, MIB(4));
	pair_pass(pair, 100);
}

START_TEST(one_users_quota_is_not_anothers)
{
	struct pair pair = pair_new(_i);

	pair_set(&pair, "control.mode=0666");
	pair_set(&pair, "quota.memory=32MiB");
	pair_set(&pair, "quota.endpoints=3");
	pair_set(&pair, "quota.flows=60");
	pair_start(&pair);
	node_enter(pair.from);

	pid_t hoarder = child_start(hoard, &pair);
	eventually(process_is_stopped(hoarder));
	expect(open_as(STRANGER, 0), -EUSERS);
	child_wait(child_start(pass_as_nobody, &pair));
	node_restart(pair.from, SIGKILL);
	expect(open_as(STRANGER, 0), -EUSERS);
	child_wait(child_start(pass_as_nobody, &pair));
}
END_TEST

static void look_as_nobody(void *node)
{
	become_user(NOBODY);
	node_open(node, 4242, NULL);

	const char *status = shell("./xportctl status --json");
	require(strstr(status, "4242") && !strstr(status, "\"port\":7000") &&
			!strstr(status, "\"port\": 7000"),
		"nobody sees %s", status);
}

START_TEST(a_user_sees_only_their_own_endpoints)
{
	struct pair pair = pair_for_everyone(WAY_BOX, NULL);

	pair_connect(&pair);
	shell("cp \"$(command -v xportctl)\" . && xportctl status --json | grep '\"port\": *7000'");
	child_wait(child_start(look_as_nobody, pair.from));
}
END_TEST

static void connect_and_say_nothing(void *argument)
{
	const struct node *node = argument;

	expect(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 4000, 4000 }), 0);
	become_user(STRANGER);
	for (int i = 0; i < 3000; i++)
		eventually(control_connect(node->socket) >= 0);
	raise(SIGSTOP);
}

START_TEST(one_users_silent_connections_lock_no_other_out)
{
	struct node *node = node_new();

	node->wrapper = "prlimit --nofile=2000";
	node_set(node, "control.mode=0666");
	node_enter(node_start(node));

	pid_t stranger = child_start(connect_and_say_nothing, node);
	eventually(process_is_stopped(stranger));
	expect(open_as(NOBODY, 0), 0);
	eventually(process_rests(node->pid));
}
END_TEST

int main(int argc, char **argv)
{
	harness_need_root();
	harness_add(group_and_mode_decide_who_attaches);
	harness_add(low_and_reserved_ports_are_kept_for_their_users);
	harness_add(any_port_is_never_a_reserved_one);
	add_each_way(one_users_quota_is_not_anothers);
	harness_add(a_user_sees_only_their_own_endpoints);
	harness_add(one_users_silent_connections_lock_no_other_out);
	return harness_run(argc, argv);
}
