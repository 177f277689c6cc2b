#include "tests/net/pump.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdatomic.h>
#include <string.h>

enum { FIRST_PORT = 7100, TCP_PORT = 7477 };

struct pump {
	const struct node *from, *to;
	uint16_t port;
	struct checked_stream stream;
	pid_t sender, receiver;
	_Atomic bool finishing;
	_Atomic uint64_t total; /* of messages; UINT64_MAX until the last is sent */
	_Atomic uint64_t received_bytes, longest_gap_ms;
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

	for (uint64_t last_ms = now_ms(); stream.next < pump->total;) {
		size_t len = checked_next_len(&stream);
		int error = checked_try_recv(&stream, ep, NULL, 20);

		require(!error || error == -EAGAIN, "receive: %s", xport_strerror(error));
		if (error)
			continue;
		uint64_t gap_ms = now_ms() - last_ms;

		last_ms += gap_ms;
		if (gap_ms > pump->longest_gap_ms)
			pump->longest_gap_ms = gap_ms;
		pump->received_bytes += len;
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

uint64_t pump_longest_gap_ms(struct pump *pump)
{
	pump_advance(pump, 1);
	return atomic_exchange(&pump->longest_gap_ms, 0);
}

void pump_pin(const struct pump *pump, int sender_core, int receiver_core)
{
	shell("taskset -pc %d %d && taskset -pc %d %d", sender_core, pump->sender, receiver_core,
	      pump->receiver);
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
	char message[KIB(1)];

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

struct sweep {
	const struct node *node;
	uid_t uid;
	unsigned count;
	_Atomic bool queued;
};

static void run_sweep(void *argument)
{
	struct sweep *sweep = argument;
	struct xport_options options = XPORT_OPTIONS_INIT;
	struct node nobody = *sweep->node;

	become_user(sweep->uid);
	options.connect_timeout_ms = 600000;
	struct xport *ep = node_open(sweep->node, 0, &options);

	for (unsigned i = 0; i < sweep->count; i++) {
		nobody.address = text("10.99.%u.%u", i / 250, 1 + i % 250);
		struct xport_addr to = node_addr(&nobody, 7000);

		expect(xport_send(ep, &to, "anyone?", 7, PATIENCE_MS), 0);
	}
	sweep->queued = true;
	pause();
}

void unused_addresses_start(const struct node *node, uid_t uid, unsigned count)
{
	struct sweep *sweep = shared_memory(sizeof(*sweep));

	*sweep = (struct sweep){ node, uid, count };
	node_shell(node, "chmod a+x . && ip route replace 10.99.0.0/16 dev wire");
	child_start(run_sweep, sweep);
	eventually(sweep->queued);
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
