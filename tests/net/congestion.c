/* Lossy and narrow networks. The figures are network_bench's; these bounds hold anywhere. */
#include "tests/net/pump.h"
#include "tests/net/status.h"
#include "tests/net/wire.h"

#include <inttypes.h>

enum { ECHO_PORT = 7001 };

START_TEST(streams_complete_both_ways_at_30_percent_loss)
{
	struct node *a = node_new_host(), *b = node_new_host();
	const struct checked_stream stream = { .seed = 1, .max_len = KIB(64) };

	node_lose(a, 30);
	node_lose(b, 30);
	node_start(a);
	node_start(b);

	pid_t children[] = {
		receiver_start(a, 7000, stream, 500),
		receiver_start(b, 7000, stream, 500),
		sender_start(a, node_addr(b, 7000), stream, 500),
		sender_start(b, node_addr(a, 7000), stream, 500),
	};
	for (size_t i = 0; i < COUNT_OF(children); i++)
		child_wait(children[i]);
	ck_assert_uint_gt(status_number(a, "/peers/0/packets_resent"), 200);
}
END_TEST

/* Each try has a new path and counts from its first packet, since a flood is likeliest then. */
static bool drops_few(void)
{
	struct bottleneck path = bottleneck_new(50, 30000);
	struct pump *pump = pump_start(path.from, path.to, KIB(64), KIB(64));

	pump_advance(pump, MIB(8));

	uint64_t drops = bottleneck_count(&path, "drops");
	uint64_t passed = bottleneck_count(&path, "packets");
	fprintf(stderr, "%" PRIu64 " dropped and %" PRIu64 " passed\n", drops, passed);
	pump_finish(pump);
	return drops * 20 < passed;
}

START_TEST(a_shallow_queue_is_not_flooded)
{
	within_three_tries(drops_few());
}
END_TEST

static bool both_get_a_share(const struct pump *pump, const _Atomic uint64_t *cubic)
{
	uint64_t theirs = *cubic, ours = pump_received_bytes(pump);

	eventually(*cubic + pump_received_bytes(pump) - theirs - ours > MIB(16));
	theirs = *cubic - theirs;
	ours = pump_received_bytes(pump) - ours;
	fprintf(stderr, "xport moved %" PRIu64 " and CUBIC %" PRIu64 "\n", ours, theirs);
	return MIN(theirs, ours) > MIB(1);
}

START_TEST(neither_xport_nor_cubic_starves_the_other)
{
	struct bottleneck path = bottleneck_new(50, 30000);
	struct pump *pump = pump_start(path.from, path.to, KIB(64), KIB(64));

	pump_advance(pump, MIB(1));
	const _Atomic uint64_t *cubic = cubic_start(path.from, path.to);
	within_three_tries(both_get_a_share(pump, cubic));
	pump_finish(pump);
}
END_TEST

/* The bulk needs 13 s at this rate, and the router would queue 8 s of it. */
START_TEST(small_messages_overtake_another_flows_bulk)
{
	struct bottleneck path = bottleneck_new(10, MIB(10));
	struct xport *bulk = node_open(path.from, 0, NULL), *small = node_open(path.from, 0, NULL);
	struct xport *sink = node_open(path.to, 7000, NULL);
	struct xport_addr to_sink = node_addr(path.to, 7000), echo = node_addr(path.to, ECHO_PORT);
	AUTO_FREE void *message = calloc(1, MIB(16));

	echo_start(path.to, ECHO_PORT);
	expect(xport_send(bulk, &to_sink, message, MIB(16), PATIENCE_MS), 0);
	eventually(bottleneck_count(&path, "packets") > 500);
	for (int i = 0; i < 100; i++)
		echo_round_trip(small, &echo);
	expect(xport_peek(sink, NULL, 0), -EAGAIN);
	expect(xport_reset(bulk, &to_sink), 0);
	xport_close(bulk);
	xport_close(small);
	xport_close(sink);
}
END_TEST

int main(int argc, char **argv)
{
	harness_need_root();
	harness_add(streams_complete_both_ways_at_30_percent_loss);
	harness_add(a_shallow_queue_is_not_flooded);
	harness_add(neither_xport_nor_cubic_starves_the_other);
	harness_add(small_messages_overtake_another_flows_bulk);
	return harness_run(argc, argv);
}
