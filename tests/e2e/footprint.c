/* Address space and memory follow what is in use, and not what might be. */
#include "tests/e2e/pair.h"

#include <malloc.h>
#include <sys/resource.h>

static void pass_within_256_mib(void *argument)
{
	struct pair *pair = argument;

	pair_start(pair);
	expect(setrlimit(RLIMIT_AS, &(struct rlimit){ MIB(256), MIB(256) }), 0);
	for (int i = 0; i < 16; i++)
		node_open(pair->from, 0, NULL);
	pair_connect(pair);
	pair_use_sizes(pair, 0, MIB(16));
	pair_pass(pair, 60);
	pair_use_sizes(pair, MIB(16), MIB(16));
	pair_pass(pair, 2);
}

START_TEST(a_client_runs_under_a_limit_on_address_space)
{
	struct pair pair = pair_new(_i);

	child_wait(child_start(pass_within_256_mib, &pair));
}
END_TEST

/* Of segments alone, since the C library maps 64 MiB whenever a thread first allocates. */
static uint64_t address_space(const struct node *node)
{
	char *lines = shell("grep memfd:xport-segment /proc/%d/maps", node->pid);
	uint64_t bytes = 0;

	for (char *line; *(line = strsep(&lines, "\n"));) {
		uint64_t start = strtoull(line, &line, 16);

		bytes += strtoull(line + 1, NULL, 16) - start;
	}
	return bytes;
}

START_TEST(an_idle_endpoint_costs_the_daemon_few_addresses)
{
	enum { IDLE = 50 };
	struct pair pair = pair_connected(WAY_DAEMON);
	uint64_t before = address_space(pair.from);

	for (int i = 0; i < IDLE; i++)
		node_open(pair.from, 0, NULL);
	ck_assert_uint_le(address_space(pair.from) - before, IDLE * MIB(16));

	before = address_space(pair.from);
	pair_use_sizes(&pair, MIB(48), MIB(48));
	pair_send(&pair, 1);
	expect(xport_flush(pair.tx, NULL, PATIENCE_MS), 0);
	ck_assert_uint_ge(address_space(pair.from), before + MIB(40));
	pair_drain(&pair);
	eventually(address_space(pair.from) <= before + MIB(16));
	pair_pass(&pair, 1);
}
END_TEST

/* The mapping grows under it twice. */
START_TEST(a_reservation_outlasts_the_growth_of_its_arena)
{
	struct pair pair = pair_connected(WAY_DAEMON);
	struct xport *other = node_open(pair.to, OTHER_PORT, NULL);
	struct xport_addr to_other = node_addr(pair.to, OTHER_PORT);
	void *room;

	expect(xport_reserve(pair.tx, &to_other, 4, &room, PATIENCE_MS), 0);
	for (size_t len = MIB(3); len <= MIB(12); len *= 4) {
		pair_use_sizes(&pair, len, len);
		pair_pass(&pair, 1);
	}
	memcpy(room, (char[]){ 'k', 'e', 'p', 't' }, 4);
	expect(xport_commit(pair.tx, 4), 0);
	expect_text(other, "kept");
}
END_TEST

/* Returns the address of one that has gone, and left a reply unread. */
static struct xport_addr serve_a_client_that_leaves(struct pair *pair, uint16_t port)
{
	struct xport *client = node_open(pair->from, port, NULL);

	send_text(client, &pair->addr, "request");

	struct xport_addr from = expect_text(pair->rx, "request");
	send_text(pair->rx, &from, "reply");
	expect(xport_flush(pair->rx, &from, PATIENCE_MS), 0);
	xport_close(client);
	return from;
}

static size_t heap_after_clients(struct pair *pair, uint16_t first_port, int count)
{
	for (int i = 0; i < count; i++)
		serve_a_client_that_leaves(pair, first_port + i);
	eventually(xport_peek(pair->rx, NULL, 0) && !node_counter(pair->from, "flows_out"));
	expect(xport_peek(pair->rx, NULL, 0), -EAGAIN);
	return mallinfo2().uordblks;
}

START_TEST(a_server_does_not_grow_with_each_dead_client)
{
	enum { CLIENTS = 1000, BYTES_EACH = 200 };
	struct pair pair = pair_started(WAY_DAEMON);

	pair.rx = node_open(pair.to, PORT, NULL);

	struct xport_addr first = serve_a_client_that_leaves(&pair, 9999);
	size_t before = heap_after_clients(&pair, 10000, CLIENTS / 2);
	ck_assert_uint_lt(heap_after_clients(&pair, 20000, CLIENTS),
			  before + (size_t)CLIENTS * BYTES_EACH);

	expect(xport_send(pair.rx, &first, "", 0, 0), -ECONNRESET);
	expect(xport_flush(pair.rx, &first, 0), -ECONNRESET);
	expect(flow_state(pair.rx, &first).error, -ECONNRESET);
	expect(xport_reset(pair.rx, &first), 0);
	expect(xport_flush(pair.rx, &first, 0), 0);
	expect(xport_flush(pair.rx, NULL, 0), -ECONNRESET);
}
END_TEST

/* Returns a chain of blocks that leaves malloc() nothing. */
static void **exhaust_heap(void)
{
	void **chain = NULL, **block;

	expect(setrlimit(RLIMIT_DATA, &(struct rlimit){ 1, RLIM_INFINITY }), 0);
	for (size_t size = KIB(2); size; size -= sizeof(void *))
		for (; (block = malloc(size)); chain = block)
			*block = chain;
	return chain;
}

static void restore_heap(void **chain)
{
	expect(setrlimit(RLIMIT_DATA, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY }), 0);
	for (void **next; chain; chain = next) {
		next = *chain;
		free(chain);
	}
}

START_TEST(a_receiver_with_no_heap_is_told_and_loses_no_message)
{
	struct node *node = node_start(node_new());
	struct xport_options options = { sizeof(options), .events = XPORT_EVENT_GONE };
	struct xport *rx = node_open(node, PORT, &options), *tx = node_open(node, 0, NULL);
	struct xport_addr to = node_addr(node, PORT);
	struct xport_event event;

	send_text(tx, &to, "kept");
	expect(xport_flush(tx, &to, PATIENCE_MS), 0);

	void **chain = exhaust_heap();
	ssize_t result = xport_peek(rx, NULL, PATIENCE_MS);
	restore_heap(chain);
	expect(result, -ENOMEM);
	expect_text(rx, "kept");

	/* The sender's flow is freed only after its event has been posted. */
	xport_close(tx);
	chain = exhaust_heap();
	result = xport_peek(rx, NULL, PATIENCE_MS);
	restore_heap(chain);
	expect(result, -ENOMSG);
	expect(xport_next_event(rx, &event), -ENOMEM);
	expect(xport_next_event(rx, &event), -EAGAIN);
}
END_TEST

int main(int argc, char **argv)
{
	add_each_way(a_client_runs_under_a_limit_on_address_space);
	harness_add(an_idle_endpoint_costs_the_daemon_few_addresses);
	harness_add(a_reservation_outlasts_the_growth_of_its_arena);
	harness_add(a_server_does_not_grow_with_each_dead_client);
	harness_add(a_receiver_with_no_heap_is_told_and_loses_no_message);
	return harness_run(argc, argv);
}
