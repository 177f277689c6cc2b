#include "tests/e2e/pair.h"

#include <string.h>

static unsigned loss_percent(void)
{
	return (unsigned)number_from_env("XPORT_TEST_LOSS", 0);
}

void add_each_way(const TTest *test)
{
	if (loss_percent())
		harness_need_root();
	harness_add_loop(test, loss_percent() ? 1 : WAY_COUNT);
}

static struct node *new_node(void)
{
	if (!loss_percent())
		return node_new();

	struct node *host = node_new_host();
	node_lose(host, loss_percent());
	return host;
}

struct pair pair_new(enum way way)
{
	struct pair pair = { .way = loss_percent() ? WAY_NETWORK : way, .from = new_node() };

	pair.to = pair.way == WAY_NETWORK ? new_node() : pair.from;
	pair.addr = node_addr(pair.to, PORT);
	pair.tx_options.connect_timeout_ms = pair.rx_options.connect_timeout_ms = PATIENCE_MS;
	if (pair.way == WAY_DAEMON)
		pair_set(&pair, "shm.fbox_max=0");
	pair_use_sizes(&pair, 0, 2000);
	return pair;
}

void pair_set(struct pair *pair, const char *setting)
{
	node_set(pair->from, "%s", setting);
	if (pair->to != pair->from)
		node_set(pair->to, "%s", setting);
}

void pair_start(struct pair *pair)
{
	if (!pair->from->pid)
		node_start(pair->from);
	if (!pair->to->pid)
		node_start(pair->to);
}

/* Only a fast box carries a message past a stopped daemon. */
static bool passes_without_daemon(struct pair *pair)
{
	child_pause(pair->from->pid);
	bool passed = !checked_try_send(&pair->sent, pair->tx, &pair->addr, 0) &&
		      !checked_try_recv(&pair->received, pair->rx, NULL, 0);
	child_resume(pair->from->pid);
	pair_drain(pair);
	pair_pass(pair, 4);
	return passed;
}

void pair_warm_up(struct pair *pair)
{
	pair_pass(pair, 20);
	if (pair->way == WAY_BOX)
		eventually(passes_without_daemon(pair));
	expect(xport_flush(pair->tx, &pair->addr, PATIENCE_MS), 0);
}

void pair_connect(struct pair *pair)
{
	pair_start(pair);
	pair->rx = node_open(pair->to, PORT, &pair->rx_options);
	pair->tx = node_open(pair->from, 0, &pair->tx_options);
	pair_warm_up(pair);
}

struct pair pair_started(enum way way)
{
	struct pair pair = pair_new(way);

	pair_start(&pair);
	return pair;
}

struct pair pair_connected(enum way way)
{
	struct pair pair = pair_new(way);

	pair_connect(&pair);
	return pair;
}

void pair_use_sizes(struct pair *pair, size_t min_len, size_t max_len)
{
	pair->sent = (struct checked_stream){ pair->sent.seed + 1, min_len, max_len, 0 };
	pair->received = pair->sent;
}

void pair_send(struct pair *pair, uint64_t count)
{
	checked_send(&pair->sent, pair->tx, &pair->addr, count);
}

void pair_drain(struct pair *pair)
{
	checked_recv(&pair->received, pair->rx, pair->sent.next - pair->received.next);
	expect(xport_peek(pair->rx, NULL, 0), -EAGAIN);
}

void pair_pass(struct pair *pair, uint64_t count)
{
	while (count--) {
		pair_send(pair, 1);
		checked_recv(&pair->received, pair->rx, 1);
	}
}

uint64_t pair_fill(struct pair *pair)
{
	for (uint64_t bytes = 0;;) {
		size_t len = checked_next_len(&pair->sent);
		int r = checked_try_send(&pair->sent, pair->tx, &pair->addr, MOMENT_MS);

		if (r == -EAGAIN)
			return bytes;
		expect(r, 0);
		bytes += len;
		require(bytes < MIB(256), "the flow takes bytes without bound");
	}
}

void pair_expect_failure(struct pair *pair, int error)
{
	eventually(flow_state(pair->tx, &pair->addr).error);
	expect(flow_state(pair->tx, &pair->addr).error, error);
	expect(xport_send(pair->tx, &pair->addr, "", 0, PATIENCE_MS), error);
	expect(xport_flush(pair->tx, &pair->addr, PATIENCE_MS), error);
	expect(xport_flush(pair->tx, NULL, PATIENCE_MS), error);
	expect(xport_send(pair->tx, &pair->addr, "", 0, 0), error);
}

struct xport_flow_state flow_state(struct xport *ep, const struct xport_addr *to)
{
	struct xport_flow_state state;

	expect(xport_flow_state(ep, to, &state), 0);
	return state;
}

struct xport_addr addr_of(struct xport *ep)
{
	struct xport_addr addr;

	expect(xport_addr_self(ep, &addr), 0);
	return addr;
}

void send_text(struct xport *ep, const struct xport_addr *to, const char *words)
{
	int r = xport_send(ep, to, words, strlen(words), PATIENCE_MS);

	require(!r, "sending \"%s\": %s", words, strerrorname_np(-r));
}

struct xport_addr expect_text(struct xport *ep, const char *words)
{
	struct xport_addr from;
	char got[256] = "";
	ssize_t len = xport_recv(ep, &from, got, sizeof(got) - 1, PATIENCE_MS);

	require(len >= 0, "awaiting \"%s\": %s", words, strerrorname_np((int)-len));
	require((size_t)len == strlen(words) && !strcmp(got, words), "\"%s\" came, not \"%s\"", got,
		words);
	return from;
}

void expect_silence(struct xport *ep)
{
	expect(xport_peek(ep, NULL, MOMENT_MS), -EAGAIN);
}

struct xport_event expect_event(struct xport *ep, enum xport_event_type type)
{
	struct xport_event event;

	expect(xport_recv(ep, NULL, NULL, 0, PATIENCE_MS), -ENOMSG);
	expect(xport_next_event(ep, &event), 0);
	expect(event.type, type);
	return event;
}
