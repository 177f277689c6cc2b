#include "tests/net/pump.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <string.h>

enum { FIRST_PORT = 7100, TCP_PORT = 7477 };

struct pump {
	const struct node *from, *to;
	uint16_t port;
	struct checked_stream stream;
	pid_t sender, receiver;
	_Atomic bool finishing;
	_Atomic uint64_t total; /* of messages; UINT64_MAX until the last is sent */
	_Atomic uint64_t received_bytes;
};

static void send_until_finished(void *argument)
{
	struct pump *pump = argument;
	struct checked_stream stream = pump->stream;
	struct xport *ep = node_open(pump->from, 0, NULL);
	struct xport_addr to = node_addr(pump->to, pump->port);

	while (!pump->finishing)
		checked_send(&stream, ep, &to, 1);
	pump->total = stream.next;
	expect(xport_flush(ep, &to, PATIENCE_MS), 0);
	xport_close(ep);
}

static void receive_all(void *argument)
{
	struct pump *pump = argument;
	struct checked_stream stream = pump->stream;
	struct xport *ep = node_open(pump->to, pump->port, NULL);

	while (stream.next < pump->total) {
		size_t len = checked_next_len(&stream);
		int error = checked_try_recv(&stream, ep, NULL, 20);

		require(!error || error == -EAGAIN, "receive: %s", xport_strerror(error));
		pump->received_bytes += error ? 0 : len;
	}
	expect(xport_peek(ep, NULL, 0), -EAGAIN);
	xport_close(ep);
}

struct pump *pump_start(const struct node *from, const struct node *to, size_t min_len,
			size_t max_len)
{
	static uint16_t next_port = FIRST_PORT;
	struct pump *pump = shared_memory(sizeof(*pump));

	pump->from = from;
	pump->to = to;
	pump->port = next_port++;
	pump->stream = (struct checked_stream){ pump->port, min_len, max_len, 0 };
	pump->total = UINT64_MAX;
	pump->receiver = child_start(receive_all, pump);
	pump->sender = child_start(send_until_finished, pump);
	return pump;
}

uint64_t pump_received_bytes(const struct pump *pump)
{
	return pump->received_bytes;
}

void pump_advance(const struct pump *pump, uint64_t bytes)
{
	uint64_t goal = pump->received_bytes + bytes;

	eventually(pump->received_bytes >= goal);
}

void pump_finish(struct pump *pump)
{
	pump->finishing = true;
	child_wait(pump->sender);
	child_wait(pump->receiver);
}

struct echo {
	const struct node *node;
	uint16_t port;
};

static void run_echo(void *argument)
{
	const struct echo *echo = argument;
	struct xport *ep = node_open(echo->node, echo->port, NULL);
	struct xport_addr from;
	char message[256];

	for (ssize_t len; (len = xport_recv(ep, &from, message, sizeof(message), -1)) >= 0;)
		expect(xport_send(ep, &from, message, len, -1), 0);
}

void echo_start(const struct node *node, uint16_t port)
{
	child_start(run_echo, &(struct echo){ node, port });
}

void echo_round_trip(struct xport *ep, const struct xport_addr *echo)
{
	static uint64_t seed;
	char message[32];

	pattern_fill(message, sizeof(message), ++seed);
	expect(xport_send(ep, echo, message, sizeof(message), PATIENCE_MS), 0);
	expect(xport_recv(ep, NULL, message, sizeof(message), PATIENCE_MS), sizeof(message));
	require(pattern_matches(message, sizeof(message), seed), "the echo differs");
}

struct cubic {
	const struct node *from, *to;
	struct sockaddr_in address;
	_Atomic bool listening;
	_Atomic uint64_t received_bytes;
};

static char tcp_bytes[65536];

static void run_tcp_sink(void *argument)
{
	struct cubic *cubic = argument;

	node_enter(cubic->to);
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	expect(bind(listener, (struct sockaddr *)&cubic->address, sizeof(cubic->address)), 0);
	expect(listen(listener, 1), 0);
	cubic->listening = true;

	int fd = accept(listener, NULL, NULL);
	for (ssize_t len; (len = read(fd, tcp_bytes, sizeof(tcp_bytes))) > 0;)
		cubic->received_bytes += len;
}

static void run_tcp_source(void *argument)
{
	struct cubic *cubic = argument;

	node_enter(cubic->from);
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	expect(setsockopt(fd, SOL_TCP, TCP_CONGESTION, "cubic", strlen("cubic")), 0);
	expect(connect(fd, (struct sockaddr *)&cubic->address, sizeof(cubic->address)), 0);
	while (write(fd, tcp_bytes, sizeof(tcp_bytes)) > 0)
		;
}

const _Atomic uint64_t *cubic_start(const struct node *from, const struct node *to)
{
	struct cubic *cubic = shared_memory(sizeof(*cubic));

	cubic->from = from;
	cubic->to = to;
	cubic->address = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons(TCP_PORT) };
	expect(inet_pton(AF_INET, to->address, &cubic->address.sin_addr), 1);
	child_start(run_tcp_sink, cubic);
	eventually(cubic->listening);
	child_start(run_tcp_source, cubic);
	return &cubic->received_bytes;
}
