/* Whatever else has stopped, the data loop goes on. */
#include "proto/control.h"
#include "proto/report.pb-c.h"
#include "shm/segment.h"
#include "tests/e2e/harness/harness.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { PORT = 7000, OPTION_PASSRIGHTS = 83 };

struct bystander {
	struct xport *tx, *rx;
	struct xport_addr to;
};

static struct node *node_without_boxes(void)
{
	struct node *node = node_new();

	node_set(node, "shm.fbox_max=0");
	return node;
}

static struct bystander bystander_new(const struct node *node)
{
	return (struct bystander){ node_open(node, 0, NULL), node_open(node, PORT, NULL),
				   node_addr(node, PORT) };
}

static void pass_message(const struct bystander *bystander)
{
	expect(xport_send(bystander->tx, &bystander->to, "", 0, PATIENCE_MS), 0);
	expect(xport_recv(bystander->rx, NULL, NULL, 0, PATIENCE_MS), 0);
}

static int send_request(int socket, const void *query, size_t len, int passed)
{
	Control__Request request = CONTROL__REQUEST__INIT;
	Control__Attach attach = CONTROL__ATTACH__INIT;

	request.version = CONTROL_VERSION;
	request.body_case = query ? CONTROL__REQUEST__BODY_QUERY : CONTROL__REQUEST__BODY_ATTACH;
	if (query)
		request.query = (ProtobufCBinaryData){ len, (uint8_t *)query };
	else
		request.attach = &attach;
	expect(control_send(socket, &request.base, &passed, passed >= 0), 0);
	return socket;
}

static int ask_to_attach(const struct node *node)
{
	return send_request(control_connect(node->socket), NULL, 0, -1);
}

/* Returns the descriptor that comes with the answer. */
static int take_answer(int socket)
{
	struct control_datagram datagram;
	Control__Notice *notice;

	expect(control_await(socket, PATIENCE_MS), 0);
	expect(control_take_notice(socket, &datagram, &notice), 0);
	control__notice__free_unpacked(notice, NULL);
	return datagram.fds[0];
}

/* A later query has been answered, so the daemon has not merely been slow. */
static bool is_kept_waiting(const struct node *node, int socket)
{
	if (!control_await(socket, 100))
		return false;
	close(control_query(node->socket, "", 0, PATIENCE_MS));
	return control_await(socket, 100) < 0;
}

/* Messages pass while an attach waits for the keeper, and whoever was told that it had attached
 * outlives the daemon. */
START_TEST(a_stopped_keeper_holds_up_only_attaching)
{
	struct node *node = node_start(node_without_boxes());
	struct bystander bystander = bystander_new(node);
	pid_t keeper = node_keeper(node);
	uint64_t attached = 2;
	int waiting;

	kill(keeper, SIGSTOP);
	for (; !is_kept_waiting(node, waiting = ask_to_attach(node)); attached++)
		close(take_answer(waiting));
	pass_message(&bystander);
	require(!node_logged(node, "starting another"), "the message waited for a new keeper");
	if (_i) {
		node_kill(node);
		kill(keeper, SIGCONT);
		node_start(node);
		require(node_counter(node, "endpoints_restored") >= attached, "some were lost");
	} else {
		close(take_answer(waiting));
		eventually(kill(keeper, 0) < 0);
		node_restart(node, SIGKILL);
		expect(node_counter(node, "endpoints_restored"), attached + 1);
	}
	pass_message(&bystander);
}
END_TEST

/* As on Linux before 6.16, for this process and its children. */
static void let_descriptors_pass(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_setsockopt, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
		BPF_JUMP(BPF_JMP | BPF_JEQ, OPTION_PASSRIGHTS, 0, 1),
		BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | ENOPROTOOPT),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
	};

	expect(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
	expect(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		     &(struct sock_fprog){ COUNT_OF(filter), filter }),
	       0);
}

/* Its last close waits an hour for data that nobody reads. */
static int lingering_socket(void)
{
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	static const char bytes[KIB(64)];
	socklen_t len = sizeof(address);

	expect(bind(listener, (struct sockaddr *)&address, len) || listen(listener, 1), 0);
	expect(getsockname(listener, (struct sockaddr *)&address, &len), 0);
	expect(connect(fd, (struct sockaddr *)&address, len), 0);
	while (send(fd, bytes, sizeof(bytes), MSG_DONTWAIT) > 0)
		;
	expect(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 3600 },
			  sizeof(struct linger)),
	       0);
	return fd;
}

/* It comes with a first request or to an endpoint, whose socket the daemon or the keeper closes
 * last. */
START_TEST(a_lingering_socket_holds_up_nobody)
{
	let_descriptors_pass();

	struct node *node = node_start(node_without_boxes());
	struct bystander bystander = bystander_new(node);
	pid_t keeper = node_keeper(node);

	pass_message(&bystander);

	size_t baseline = process_fd_count(node->pid);
	int socket = _i ? ask_to_attach(node) : control_connect(node->socket);
	if (_i)
		close(take_answer(socket));
	child_pause(node->pid);
	if (_i == 2)
		kill(keeper, SIGSTOP);

	int lingering = lingering_socket();
	send_request(socket, NULL, 0, lingering);
	close(lingering);
	child_resume(node->pid);
	expect(poll(&(struct pollfd){ .fd = socket }, 1, PATIENCE_MS), 1);
	eventually(process_fd_count(node->pid) <= baseline);
	kill(keeper, SIGCONT);
	pass_message(&bystander);
	node_restart(node, SIGTERM);
	pass_message(&bystander);
}
END_TEST

START_TEST(a_log_that_nobody_reads_holds_up_nobody)
{
	struct node *node = node_without_boxes();
	char lines[KIB(8)] = "";

	node->log = "pipe";
	expect(mkfifo(node->log, 0600), 0);

	int log = open(node->log, O_RDWR | O_NONBLOCK | O_CLOEXEC);
	struct bystander bystander = bystander_new(node_start(node));
	while (write(log, lines, PIPE_BUF) > 0)
		;
	kill(node->pid, SIGHUP);
	node_shell(node, "xportctl stats");
	pass_message(&bystander);
	while (read(log, lines, sizeof(lines)) > 0)
		;
	kill(node->pid, SIGHUP);
	node_shell(node, "xportctl stats");
	memset(lines, 0, sizeof(lines));
	ck_assert_int_gt(read(log, lines, sizeof(lines) - 1), 0);
	ck_assert_ptr_nonnull(strstr(lines, "log lines were dropped"));
}
END_TEST

/* Opening a named pipe waits as a file server that does not answer would. */
START_TEST(a_reload_that_waits_for_its_file_holds_up_no_message)
{
	struct node *node = node_without_boxes();

	shell(": >x.conf");
	node->wrapper = "sh -c 'exec \"$0\" \"$@\" -c x.conf'";

	struct bystander bystander = bystander_new(node_start(node));
	shell("rm x.conf && mkfifo x.conf");
	kill(node->pid, SIGHUP);
	expect(control_query(node->socket, "", 0, 200), -ETIMEDOUT);
	pass_message(&bystander);
	shell("echo 'control.mode = 600' >x.conf");
	node_shell(node, "xportctl stats");
	ck_assert_str_eq(shell("stat -c %%a '%s'", node->socket), "600\n");
}
END_TEST

/* `systemctl reload` counts on it. The daemon finds the signal and the query at the same time. */
START_TEST(a_query_that_follows_the_signal_waits_for_the_reload)
{
	struct node *node = node_start(node_new());

	child_pause(node->pid);
	kill(node->pid, SIGHUP);

	int socket = send_request(control_connect(node->socket), "", 0, -1);
	int log = open(node->log, O_RDONLY | O_CLOEXEC);
	char lines[KIB(4)] = "";
	child_resume(node->pid);
	take_answer(socket);
	ck_assert_int_gt(read(log, lines, sizeof(lines) - 1), 0);
	ck_assert_ptr_nonnull(strstr(lines, "reloaded"));
}
END_TEST

/* Stops all threads of the daemon but its loop, or lets them go on. */
static void hold_control_threads(const struct node *node, bool hold)
{
	char *threads = shell("ls /proc/%d/task", node->pid);

	for (pid_t thread; (thread = (pid_t)strtol(threads, &threads, 10));) {
		if (thread == node->pid)
			continue;
		expect(ptrace(hold ? PTRACE_SEIZE : PTRACE_DETACH, thread, NULL, NULL), 0);
		if (hold)
			expect(ptrace(PTRACE_INTERRUPT, thread, NULL, NULL)
				       ?: waitpid(thread, NULL, __WALL),
			       thread);
	}
}

START_TEST(a_feeds_log_and_its_publishers_segment_are_freed_off_the_loop)
{
	struct node *node = node_start(node_without_boxes());
	struct bystander bystander = bystander_new(node);
	struct xport *publisher = node_open(node, 0, NULL);
	struct xport_addr feed;

	/* The first slots have a small mapping of their own, which the loop does unmap. */
	for (int topic = 1; topic <= SEGMENT_FIRST_SLOTS; topic++) {
		expect(xport_addr_parse(&feed, text("local:%d/%d", PORT, topic)), 0);
		expect(xport_subscribe(publisher, &feed, NULL, 0), -EAGAIN);
	}
	expect(xport_publish(publisher, 1, NULL, &feed), 0);
	eventually(process_rests(node->pid));

	size_t before = process_memfd_count(node->pid);
	hold_control_threads(node, true);
	xport_close(publisher);
	eventually(!node_counter(node, "feed_logs") && node_counter(node, "endpoints") == 2);
	pass_message(&bystander);

	size_t meanwhile = process_memfd_count(node->pid);
	hold_control_threads(node, false);
	expect(meanwhile, before);
	eventually(process_memfd_count(node->pid) == before - 2);
}
END_TEST

static void come_and_go(void *node)
{
	struct xport *endpoints[50] = { 0 };

	for (uint64_t seed = 1;;) {
		struct xport **ep = &endpoints[seeded_below(&seed, COUNT_OF(endpoints))];

		xport_close(*ep);
		*ep = node_open(node, 0, NULL);
	}
}

START_TEST(a_report_in_slices_lists_each_lasting_endpoint_once)
{
	enum { COUNT = 300 };
	struct node *node = node_start(node_new());
	pid_t others = child_start(come_and_go, node);
	struct xport *hub = node_open(node, PORT, NULL);

	for (int i = 1; i <= COUNT; i++) {
		struct xport_addr to = node_addr(node, (uint16_t)(PORT + i));

		node_open(node, to.port, NULL);
		expect(xport_send(hub, &to, "", 0, PATIENCE_MS), 0);
	}
	expect(xport_flush(hub, NULL, PATIENCE_MS), 0);
	for (int i = 0; i < 5; i++)
		ck_assert_str_eq(node_shell(node,
					    "xportctl status --json | jq -c '[.endpoints[] | "
					    "select(.port < 32768)] | [length, (unique_by(.port) | "
					    "length), .[0].out_flows, (map(.in_flows) | add)]'"),
				 "[301,301,300,300]\n");
	child_kill(others);
}
END_TEST

/* Its pages are the daemon's, and count against its limit. */
START_TEST(a_client_cannot_keep_reports)
{
	struct node *node = node_start(node_new());
	const uint8_t status[] = { 1 << 3, REPORT__QUERY__TOPIC__STATUS };
	int sockets[40], reports[COUNT_OF(sockets)];
	size_t last = COUNT_OF(sockets) - 1;

	for (size_t i = 0; i <= last; i++) {
		sockets[i] =
			send_request(control_connect(node->socket), status, sizeof(status), -1);
		reports[i] = take_answer(sockets[i]);
	}
	expect(lseek(reports[0], 0, SEEK_END), 0);
	ck_assert_int_gt(lseek(reports[last], 0, SEEK_END), 0);
	close(sockets[last]);
	eventually(!lseek(reports[last], 0, SEEK_END));
}
END_TEST

int main(int argc, char **argv)
{
	harness_add_loop(a_stopped_keeper_holds_up_only_attaching, 2);
	harness_add_loop(a_lingering_socket_holds_up_nobody, 3);
	harness_add(a_log_that_nobody_reads_holds_up_nobody);
	harness_add(a_reload_that_waits_for_its_file_holds_up_no_message);
	harness_add(a_query_that_follows_the_signal_waits_for_the_reload);
	harness_add(a_feeds_log_and_its_publishers_segment_are_freed_off_the_loop);
	harness_add(a_report_in_slices_lists_each_lasting_endpoint_once);
	harness_add(a_client_cannot_keep_reports);
	return harness_run(argc, argv);
}
