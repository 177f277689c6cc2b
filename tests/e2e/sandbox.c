/* Clients that have next to nothing but the socket. */
#include "tests/e2e/pair.h"
#include "tests/e2e/syscalls.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

enum { COUNT = 20000, NOBODY = 65534 };

static void deny_shortcuts(void)
{
	static const int denied[] = { SYS_membarrier, SYS_process_vm_readv, SYS_process_vm_writev };

	for (size_t i = 0; i < COUNT_OF(denied); i++)
		filter_syscall(denied[i], SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW);
}

static void echo(struct pair *pair, struct xport *ep)
{
	struct xport_addr from;

	for (int i = 0; i < COUNT; i++) {
		expect(checked_try_recv(&pair->received, ep, &from, PATIENCE_MS), 0);
		checked_send(&pair->sent, ep, &from, 1);
	}
}

/* Pauses let the other side fall asleep, which is when it needs a barrier. */
static void converse_through_restarts(struct pair *pair)
{
	pair->tx = node_open(pair->from, 0, &pair->tx_options);
	for (int i = 0; i < COUNT / 50; i++) {
		pair_send(pair, 50);
		checked_recv(&pair->received, pair->tx, 50);
		if (i % 10 == 0)
			sleep_ms(5);
		if (i % 100 == 50)
			node_restart(pair->to, i / 100 % 2 ? SIGKILL : SIGTERM);
	}
}

static void echo_in_jail(void *pair)
{
	struct xport *ep;

	become_user(NOBODY);
	deny_shortcuts();
	expect(xport_open(&ep, PORT,
			  &(struct xport_options){ sizeof(struct xport_options),
						   .socket_path = "/xportd.sock" }),
	       0);
	echo(pair, ep);
}

static void build_jail(void *argument)
{
	const struct pair *pair = argument;

	expect(unshare(CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWIPC), 0);
	expect(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
	expect(mkdir("jail", 0755), 0);
	expect(mount(pair->to->name, "jail", NULL, MS_BIND, NULL), 0);
	expect(chroot("jail") || chdir("/"), 0);
	child_wait(child_start(echo_in_jail, argument));
}

START_TEST(a_client_in_its_own_namespaces_lives_through_restarts)
{
	struct pair pair = pair_new(_i);

	node_set(pair.to, "control.mode=0666");
	pair_start(&pair);
	pair_use_sizes(&pair, 0, KIB(4));
	pid_t jail = child_start(build_jail, &pair);
	converse_through_restarts(&pair);
	child_wait(jail);
}
END_TEST

static void echo_in_the_open(void *argument)
{
	struct pair *pair = argument;

	echo(pair, node_open(pair->to, PORT, NULL));
}

START_TEST(barriers_may_be_denied_to_one_side_and_then_to_its_daemon)
{
	struct pair pair = pair_started(_i);
	pid_t free_side = child_start(echo_in_the_open, &pair);

	deny_shortcuts();
	converse_through_restarts(&pair);
	child_wait(free_side);
}
END_TEST

START_TEST(barriers_may_be_denied_from_the_start)
{
	deny_shortcuts();

	struct pair pair = pair_started(_i);
	shell("head -c 30000000 /dev/urandom >sent");
	pid_t receiver = shell_start("XPORT_SOCKET=%s exec xportctl recv %d >received",
				     pair.to->socket, PORT);
	node_shell(pair.from, "xportctl send %s:%d sent", pair.to->address, PORT);
	child_wait(receiver);
	shell("cmp sent received");
}
END_TEST

int main(int argc, char **argv)
{
	harness_need_root();
	add_each_way(a_client_in_its_own_namespaces_lives_through_restarts);
	add_each_way(barriers_may_be_denied_to_one_side_and_then_to_its_daemon);
	add_each_way(barriers_may_be_denied_from_the_start);
	return harness_run(argc, argv);
}
