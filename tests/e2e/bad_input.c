/* Each mistake gets an error that names its cause, and loses nothing. */
#include "proto/control.h"
#include "tests/e2e/pair.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>

static int open_with(struct xport_options options)
{
	struct xport *ep;

	options.size = options.size ?: sizeof(options);
	int r = xport_open(&ep, 0, &options);
	if (!r)
		xport_close(ep);
	return r;
}

static int bind_socket(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	strncpy(address.sun_path, path, sizeof(address.sun_path) - 1);
	expect(bind(fd, (struct sockaddr *)&address, sizeof(address)), 0);
	return fd;
}

START_TEST(no_daemon)
{
	struct xport *ep;

	expect(xport_open(&ep, 0, NULL), -ENOENT);
	close(bind_socket("stale.sock"));
	expect(open_with((struct xport_options){ .socket_path = "stale.sock" }), -ENOENT);

	/* Each of these would otherwise wait a second for a daemon that may be restarting. */
	struct xport_options hasty = { .socket_path = "stale.sock", .connect_timeout_ms = 1 };
	uint64_t start_ms = now_ms();
	for (int i = 0; i < 10; i++)
		expect(open_with(hasty), -ENOENT);
	ck_assert_uint_lt(now_ms() - start_ms, 5000);
	expect(open_with((struct xport_options){ .socket_path = text("%0200d", 0) }),
	       -ENAMETOOLONG);
}
END_TEST

START_TEST(signals_do_not_prolong_an_open_that_gets_no_answer)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR2 };
	const struct timespec period = { 0, MSEC(20) };
	timer_t timer;

	expect(listen(bind_socket("mute.sock"), 1), 0);
	signal(SIGUSR2, ignore_signal);
	expect(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
	expect(timer_settime(timer, 0, &(struct itimerspec){ period, period }, NULL), 0);
	expect(open_with((struct xport_options){ .socket_path = "mute.sock",
						 .connect_timeout_ms = 1 }),
	       -ETIMEDOUT);
	timer_delete(timer);
}
END_TEST

START_TEST(a_stale_socket_file_is_not_in_the_way)
{
	struct node *node = node_new();

	close(bind_socket(node->socket));
	node_open(node_start(node), 0, NULL);
}
END_TEST

START_TEST(a_second_daemon_is_refused)
{
	struct pair pair = pair_connected(WAY_DAEMON);

	pair_send(&pair, 10);
	ck_assert(strstr(
		node_shell(pair.from, "! xportd -c /dev/null -o net.key_file=/dev/null 2>&1"),
		pair.from->socket));
	pair_drain(&pair);
	node_restart(pair.from, SIGKILL);
	pair_pass(&pair, 10);
	node_open(pair.from, 0, NULL);
}
END_TEST

static void answer_as_another_version(void *listener)
{
	Control__Notice notice = CONTROL__NOTICE__INIT;
	int client = accept(*(int *)listener, NULL, NULL);
	struct control_datagram request;

	notice.version = CONTROL_VERSION + 1;
	expect(control_await(client, PATIENCE_MS), 0);
	expect(control_receive(client, &request, false), 0);
	expect(control_send(client, &notice.base, NULL, 0), 0);
}

START_TEST(a_daemon_of_another_version)
{
	int listener = bind_socket("newer.sock");

	expect(listen(listener, 1), 0);
	child_start(answer_as_another_version, &listener);
	expect(open_with((struct xport_options){ .socket_path = "newer.sock" }), -EPROTONOSUPPORT);
}
END_TEST

START_TEST(a_client_of_another_version)
{
	AUTO_CLOSE int socket = control_connect(node_start(node_new())->socket);
	Control__Request request = CONTROL__REQUEST__INIT;
	Control__Attach attach = CONTROL__ATTACH__INIT;
	struct control_datagram datagram;
	Control__Notice *notice;

	request.version = CONTROL_VERSION + 1;
	request.body_case = CONTROL__REQUEST__BODY_ATTACH;
	request.attach = &attach;
	expect(control_send(socket, &request.base, NULL, 0), 0);
	expect(control_await(socket, PATIENCE_MS), 0);
	expect(control_take_notice(socket, &datagram, &notice), -EPROTONOSUPPORT);
}
END_TEST

START_TEST(options_out_of_range)
{
	node_enter(node_start(node_new()));
	expect(open_with((struct xport_options){ 0 }), 0);
	expect(open_with((struct xport_options){ .size = 1 }), -EINVAL);
	expect(open_with((struct xport_options){ .connect_timeout_ms = -2 }), -EINVAL);
	expect(open_with((struct xport_options){ .spin_us = -3 }), -EINVAL);
	expect(open_with((struct xport_options){ .message_max = XPORT_MESSAGE_MAX + 1 }), -EINVAL);
	expect(open_with((struct xport_options){ .events = 1 << 20 }), -EINVAL);
}
END_TEST

START_TEST(options_from_a_newer_header_are_taken_only_if_unused)
{
	struct {
		struct xport_options known;
		uint64_t unknown;
	} newer = { .known.size = sizeof(newer) };
	struct xport *ep;

	node_enter(node_start(node_new()));
	expect(xport_open(&ep, 0, &newer.known), 0);
	xport_close(ep);
	newer.unknown = 1;
	ck_assert_int_lt(xport_open(&ep, 0, &newer.known), 0);
}
END_TEST

START_TEST(a_message_over_the_limit_is_not_taken)
{
	struct pair pair = pair_connected(_i);
	struct iovec wrapping[] = { { &pair, SIZE_MAX }, { &pair, 2 } };
	struct iovec halves[] = { { &pair, XPORT_MESSAGE_MAX }, { &pair, 1 } };
	void *room;

	pair_send(&pair, 2);
	expect(xport_send(pair.tx, &pair.addr, &pair, XPORT_MESSAGE_MAX + 1, -1), -EMSGSIZE);
	expect(xport_send(pair.tx, &pair.addr, &pair, SIZE_MAX, -1), -EMSGSIZE);
	expect(xport_sendv(pair.tx, &pair.addr, wrapping, 2, -1), -EMSGSIZE);
	expect(xport_sendv(pair.tx, &pair.addr, halves, 2, -1), -EMSGSIZE);
	expect(xport_reserve(pair.tx, &pair.addr, SIZE_MAX - 3, &room, -1), -EMSGSIZE);
	pair_send(&pair, 2);
	pair_drain(&pair);
}
END_TEST

START_TEST(an_address_without_a_port_is_refused)
{
	struct pair pair = pair_connected(_i);
	struct xport *fresh = node_open(pair.from, 0, NULL);
	struct xport_addr zero = { 0 };

	expect(xport_send(pair.tx, &zero, "x", 1, -1), -EINVAL);
	expect(xport_send(fresh, &zero, "x", 1, -1), -EINVAL);
	pair_pass(&pair, 2);
}
END_TEST

START_TEST(a_null_endpoint_is_refused)
{
	struct xport_addr addr = { .port = PORT };
	struct xport_flow_state state;
	struct xport_event event;
	const void *view;
	void *room;

	expect(xport_open(NULL, 0, NULL), -EINVAL);
	expect(xport_addr_self(NULL, &addr), -EINVAL);
	expect(xport_send(NULL, &addr, "", 0, 0), -EINVAL);
	expect(xport_sendv(NULL, &addr, NULL, 0, 0), -EINVAL);
	expect(xport_reserve(NULL, &addr, 0, &room, 0), -EINVAL);
	expect(xport_commit(NULL, 0), -EINVAL);
	expect(xport_cancel(NULL), -EINVAL);
	expect(xport_recv(NULL, NULL, NULL, 0, 0), -EINVAL);
	expect(xport_recv_batch(NULL, &(struct xport_message){ 0 }, 1, 0), -EINVAL);
	expect(xport_peek(NULL, NULL, 0), -EINVAL);
	expect(xport_view(NULL, NULL, &view, 0), -EINVAL);
	expect(xport_release(NULL), -EINVAL);
	expect(xport_flush(NULL, NULL, 0), -EINVAL);
	expect(xport_reset(NULL, &addr), -EINVAL);
	expect(xport_flow_state(NULL, &addr, &state), -EINVAL);
	expect(xport_next_event(NULL, &event), -EINVAL);
	expect(xport_fd(NULL), -EINVAL);
	xport_close(NULL);
}
END_TEST

START_TEST(other_null_arguments_are_refused)
{
	struct pair pair = pair_connected(_i);
	char written[XPORT_ADDR_TEXT_MAX];
	struct xport_flow_state state;
	struct xport_addr addr;
	void *room;

	pair_send(&pair, 1);
	expect(xport_flush(pair.tx, NULL, PATIENCE_MS), 0);
	expect(xport_addr_parse(NULL, "local:1"), -EINVAL);
	expect(xport_addr_parse(&addr, NULL), -EINVAL);
	expect(xport_addr_format(NULL, written, sizeof(written)), -EINVAL);
	expect(xport_addr_format(&pair.addr, NULL, sizeof(written)), -EINVAL);
	expect(xport_addr_self(pair.tx, NULL), -EINVAL);
	expect(xport_send(pair.tx, NULL, "", 0, 0), -EINVAL);
	expect(xport_send(pair.tx, &pair.addr, NULL, 1, 0), -EINVAL);
	expect(xport_sendv(pair.tx, &pair.addr, NULL, 1, 0), -EINVAL);
	expect(xport_sendv(pair.tx, &pair.addr, &(struct iovec){ NULL, 1 }, 1, 0), -EINVAL);
	expect(xport_reserve(pair.tx, NULL, 1, &room, 0), -EINVAL);
	expect(xport_reserve(pair.tx, &pair.addr, 1, NULL, 0), -EINVAL);
	expect(xport_recv(pair.rx, NULL, NULL, 5000, 0), -EINVAL);
	expect(xport_recv_batch(pair.rx, NULL, 1, 0), -EINVAL);
	expect(xport_recv_batch(pair.rx, &(struct xport_message){ .cap = 5000 }, 1, 0), -EINVAL);
	expect(xport_view(pair.rx, NULL, NULL, 0), -EINVAL);
	expect(xport_reset(pair.tx, NULL), -EINVAL);
	expect(xport_flow_state(pair.tx, NULL, &state), -EINVAL);
	expect(xport_flow_state(pair.tx, &pair.addr, NULL), -EINVAL);
	expect(xport_next_event(pair.tx, NULL), -EINVAL);
	pair_send(&pair, 1);
	pair_drain(&pair);
}
END_TEST

START_TEST(the_words_for_an_error_name_its_cause)
{
	static const struct {
		int error;
		const char *word;
	} cases[] = {
		{ -ENOENT, "xportd" },
		{ -EACCES, "group" },
		{ -EPERM, "reserved" },
		{ -EADDRINUSE, "port" },
		{ -EPROTONOSUPPORT, "version" },
		{ -EUSERS, "quota.endpoints" },
		{ -EDQUOT, "quota.memory" },
		{ -ETOOMANYREFS, "quota.flows" },
		{ -ECONNREFUSED, "port" },
		{ -ECONNRESET, "other endpoint" },
		{ -EHOSTUNREACH, "key" },
		{ -ECHILD, "parent" },
		{ -ENOMSG, "event" },
		{ -ENXIO, "host" },
		{ -EMFILE, "Too many open files" },
		{ INT_MIN, "" },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++)
		ck_assert_msg(strstr(xport_strerror(cases[i].error), cases[i].word),
			      "\"%s\" lacks \"%s\"", xport_strerror(cases[i].error), cases[i].word);
}
END_TEST

int main(int argc, char **argv)
{
	harness_add(no_daemon);
	harness_add(signals_do_not_prolong_an_open_that_gets_no_answer);
	harness_add(a_stale_socket_file_is_not_in_the_way);
	harness_add(a_second_daemon_is_refused);
	harness_add(a_daemon_of_another_version);
	harness_add(a_client_of_another_version);
	harness_add(options_out_of_range);
	harness_add(options_from_a_newer_header_are_taken_only_if_unused);
	add_each_way(a_message_over_the_limit_is_not_taken);
	add_each_way(an_address_without_a_port_is_refused);
	harness_add(a_null_endpoint_is_refused);
	add_each_way(other_null_arguments_are_refused);
	harness_add(the_words_for_an_error_name_its_cause);
	return harness_run(argc, argv);
}
