/* Many real daemons, all to all. $NODES changes how many. */
#include "tests/net/status.h"

#include <stdatomic.h>

enum { NODES_MAX = 200, PORT = 7000, MESSAGES = 20, MESSAGE_MAX = 8192, SLOW_MS = 120000 };

static struct node *nodes[NODES_MAX];
static size_t node_count;
static _Atomic size_t *opened;

static struct checked_stream stream_between(size_t from, size_t to)
{
	return (struct checked_stream){ .seed = from * NODES_MAX + to, .max_len = MESSAGE_MAX };
}

static void send_to_all(struct xport *ep, size_t self)
{
	for (size_t step = 1; step < node_count; step++) {
		size_t other = (self + step) % node_count;
		struct checked_stream stream = stream_between(self, other);
		struct xport_addr to = node_addr(nodes[other], PORT);

		checked_send(&stream, ep, &to, MESSAGES);
	}
}

static void receive_from_all(struct xport *ep, size_t self)
{
	struct checked_stream streams[NODES_MAX];
	char message[MESSAGE_MAX];

	for (size_t other = 0; other < node_count; other++)
		streams[other] = stream_between(other, self);
	for (size_t left = (node_count - 1) * MESSAGES; left; left--) {
		struct xport_addr from;
		ssize_t len = xport_recv(ep, &from, message, sizeof(message), SLOW_MS);

		require(len >= 0, "%s lacks %zu messages", nodes[self]->name, left);
		size_t other = from.node[15] - 1;
		require(other < node_count && other != self && streams[other].next < MESSAGES,
			"a stray message");
		checked_accept(&streams[other], message, len);
	}
}

static void talk_to_all(void *argument)
{
	size_t self = *(size_t *)argument;
	struct xport_options options = XPORT_OPTIONS_INIT;

	options.connect_timeout_ms = SLOW_MS;
	struct xport *ep = node_open(nodes[self], PORT, &options);
	++*opened;
	eventually(*opened == node_count);
	send_to_all(ep, self);
	receive_from_all(ep, self);
	expect(xport_flush(ep, NULL, SLOW_MS), 0);
	xport_close(ep);
}

/* The kernel's table of neighbours is shared by all namespaces, and learns only 1024. */
static void introduce_neighbours(void)
{
	for (size_t i = 0; i < node_count; i++)
		node_shell(
			nodes[i],
			"ip link set wire address 02:00:00:00:00:%02zx && for n in $(seq %zu); do "
			"printf 'neigh add 10.77.0.%%d lladdr 02:00:00:00:00:%%02x dev wire\\n' "
			"$n $n; done | ip -batch -",
			i + 1, node_count);
}

START_TEST(every_node_reaches_every_other_with_nothing_lost)
{
	pid_t talkers[NODES_MAX];

	harness_allow(500);
	node_count = MIN(number_from_env("NODES", 64), NODES_MAX);
	opened = shared_memory(sizeof(*opened));
	for (size_t i = 0; i < node_count; i++)
		nodes[i] = node_new_host();
	introduce_neighbours();
	for (size_t i = 0; i < node_count; i++)
		node_start(nodes[i]);
	for (size_t i = 0; i < node_count; i++)
		talkers[i] = child_start(talk_to_all, &i);
	for (size_t i = 0; i < node_count; i++)
		child_wait(talkers[i]);
	ck_assert_str_ne(status_text(nodes[0], text("/peers/%zu", node_count - 2)), "");
	ck_assert_str_eq(status_text(nodes[0], text("/peers/%zu", node_count - 1)), "");
}
END_TEST

int main(int argc, char **argv)
{
	harness_need_root();
	harness_add(every_node_reaches_every_other_with_nothing_lost);
	return harness_run(argc, argv);
}
