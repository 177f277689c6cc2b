/* The library is a good guest in its process. */
#include "tests/e2e/pair.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static void expect_every_call_refused(struct xport *ep, const struct xport_addr *to)
{
	struct xport_flow_state state;
	struct xport_event event;
	struct xport_addr addr;
	const void *view;
	void *room;
	char byte = 0;

	expect(xport_send(ep, to, &byte, 1, -1), -ECHILD);
	expect(xport_sendv(ep, to, &(struct iovec){ &byte, 1 }, 1, -1), -ECHILD);
	expect(xport_reserve(ep, to, 1, &room, -1), -ECHILD);
	expect(xport_commit(ep, 0), -ECHILD);
	expect(xport_cancel(ep), -ECHILD);
	expect(xport_recv(ep, NULL, &byte, 1, -1), -ECHILD);
	expect(xport_recv_batch(ep, &(struct xport_message){ .buf = &byte, .cap = 1 }, 1, -1),
	       -ECHILD);
	expect(xport_peek(ep, NULL, -1), -ECHILD);
	expect(xport_view(ep, NULL, &view, -1), -ECHILD);
	expect(xport_release(ep), -ECHILD);
	expect(xport_flush(ep, NULL, -1), -ECHILD);
	expect(xport_reset(ep, to), -ECHILD);
	expect(xport_flow_state(ep, to, &state), -ECHILD);
	expect(xport_next_event(ep, &event), -ECHILD);
	expect(xport_addr_self(ep, &addr), -ECHILD);
	expect(xport_fd(ep), -ECHILD);
	expect(xport_yield(ep), -ECHILD);
	xport_close(ep);
}

static void try_inherited_endpoints(void *argument)
{
	struct pair *pair = argument;

	expect_every_call_refused(pair->tx, &pair->addr);
	expect_every_call_refused(pair->rx, &pair->addr);
	pair->tx = node_open(pair->from, 0, NULL);
	send_text(pair->tx, &pair->addr, "from the child");
}

START_TEST(a_forked_child_gets_an_error_and_disturbs_nothing)
{
	struct pair pair = pair_connected(_i);

	xport_fd(pair.rx);
	pair_send(&pair, 5);
	checked_recv(&pair.received, pair.rx, 5);
	child_wait(child_start(try_inherited_endpoints, &pair));
	expect_text(pair.rx, "from the child");
	pair_pass(&pair, 100);
}
END_TEST

/* As _Fork() does, it runs no pthread_atfork() handler. */
START_TEST(so_does_a_child_of_the_bare_system_call)
{
	struct pair pair = pair_connected(_i);

	pair_send(&pair, 5);
	checked_recv(&pair.received, pair.rx, 4);

	pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
	if (!child) {
		expect_every_call_refused(pair.tx, &pair.addr);
		expect_every_call_refused(pair.rx, &pair.addr);
		_exit(EXIT_SUCCESS);
	}
	child_wait(child);
	pair_pass(&pair, 100);
}
END_TEST

static void sleep_for_ever(void *unused)
{
	for (;;)
		pause();
}

static void leave_children_behind(void *argument)
{
	struct pair *pair = argument;

	pair->tx = node_open(pair->from, OTHER_PORT, &pair->tx_options);
	pair_send(pair, 3000);
	child_start(sleep_for_ever, NULL);
	shell_start("exec sleep 1000");
}

START_TEST(a_child_does_not_keep_its_dead_parents_endpoint_alive)
{
	struct pair pair = pair_started(_i);

	pair.rx = node_open(pair.to, PORT, &(struct xport_options){ .events = XPORT_EVENT_GONE });
	child_start(leave_children_behind, &pair);
	checked_recv(&pair.received, pair.rx, 3000);
	expect_event(pair.rx, XPORT_EVENT_GONE);
	node_open(pair.from, OTHER_PORT, NULL);
}
END_TEST

/* Goes through the library's troubles, in a process where SIGPIPE is fatal. */
static void live_eventfully(struct pair *pair)
{
	pair_connect(pair);
	xport_fd(pair->rx);
	xport_close(pair->rx);
	for (int i = 0; i < 100; i++)
		xport_send(pair->tx, &pair->addr, "", 0, 0);
	node_lose_state(pair->from);
	xport_reset(pair->tx, &pair->addr);
	xport_send(pair->tx, &pair->addr, "", 0, 0);
	xport_flush(pair->tx, NULL, MOMENT_MS);
}

START_TEST(no_thread_no_handler_and_no_output)
{
	struct pair pair = pair_started(_i);
	uint64_t threads = process_status(getpid(), "Threads");
	const char *signals = shell("grep -E '^Sig(Ign|Cgt)' /proc/%d/status", getpid());
	int output = open("output.log", O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
	struct stat written;

	ck_assert(dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0);
	live_eventfully(&pair);
	expect(process_status(getpid(), "Threads"), threads);
	ck_assert_str_eq(shell("grep -E '^Sig(Ign|Cgt)' /proc/%d/status", getpid()), signals);
	expect(fstat(output, &written), 0);
	expect(written.st_size, 0);
}
END_TEST

START_TEST(closing_gives_back_every_descriptor_and_mapping)
{
	struct pair pair = pair_started(_i);
	size_t before = process_fd_count(getpid());

	live_eventfully(&pair);
	xport_close(pair.tx);
	expect(process_fd_count(getpid()), before);
	expect(process_memfd_count(getpid()), 0);
}
END_TEST

int main(int argc, char **argv)
{
	add_each_way(a_forked_child_gets_an_error_and_disturbs_nothing);
	add_each_way(so_does_a_child_of_the_bare_system_call);
	add_each_way(a_child_does_not_keep_its_dead_parents_endpoint_alive);
	add_each_way(no_thread_no_handler_and_no_output);
	add_each_way(closing_gives_back_every_descriptor_and_mapping);
	return harness_run(argc, argv);
}
