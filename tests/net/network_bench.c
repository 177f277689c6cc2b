/* Measures a stream through a token bucket, alone and beside TCP CUBIC, and over a wire that dies.
 * $RATE_MBIT, $QUEUE_BYTES and $SECONDS_EACH change the setting. */
#include "tests/net/pump.h"
#include "tests/net/wire.h"

#include <inttypes.h>
#include <stdio.h>

enum { WARM_UP_MS = 500 };

static unsigned rate_mbit, queue_bytes, run_ms;

static void measure_bottleneck(bool beside_cubic)
{
	static const _Atomic uint64_t nothing;
	struct bottleneck path = bottleneck_new(rate_mbit, queue_bytes);
	struct pump *pump = pump_start(path.from, path.to, KIB(64), KIB(64));
	const _Atomic uint64_t *cubic = beside_cubic ? cubic_start(path.from, path.to) : &nothing;

	sleep_ms(WARM_UP_MS);
	uint64_t ours = pump_received_bytes(pump), theirs = *cubic, began = now_ms();
	sleep_ms(run_ms);
	ours = pump_received_bytes(pump) - ours;
	theirs = *cubic - theirs;

	double link_bytes = (double)(now_ms() - began) * rate_mbit * 125;
	double drops = (double)bottleneck_count(&path, "drops");
	printf("%u Mbit/s, %u B queue: xport %.1f%% of the link, CUBIC %.1f%%, dropped %.2f%%\n",
	       rate_mbit, queue_bytes, 100 * (double)ours / link_bytes,
	       100 * (double)theirs / link_bytes,
	       100 * drops / (drops + (double)bottleneck_count(&path, "packets")));
	pump_finish(pump);
}

START_TEST(alone)
{
	measure_bottleneck(false);
}
END_TEST

START_TEST(beside_cubic)
{
	measure_bottleneck(true);
}
END_TEST

/* The longest that delivery stands still after one of two wires has fallen silent. */
START_TEST(wire_dies)
{
	struct node *a = node_new_host(), *b = node_new_host();

	wire_add(a, b, "spare", 78);
	struct pump *pump = pump_start(node_start(a), node_start(b), KIB(64), KIB(64));
	uint64_t longest_ms = 0;

	sleep_ms(WARM_UP_MS);
	wire_cut(b, "wire", true);
	for (uint64_t began = now_ms(); now_ms() - began < run_ms;) {
		uint64_t since = now_ms();

		pump_advance(pump, MIB(1));
		longest_ms = MAX(longest_ms, now_ms() - since);
	}
	printf("one of two wires dies: the slowest MiB took %" PRIu64 " ms\n", longest_ms);
	pump_finish(pump);
}
END_TEST

static double bytes_per_ms(const struct pump *pump, unsigned span_ms)
{
	uint64_t bytes = pump_received_bytes(pump), began = now_ms();

	sleep_ms(span_ms);
	return (double)(pump_received_bytes(pump) - bytes) / (double)(now_ms() - began);
}

/* Another user sends to @count addresses that do not answer ARP. */
static void measure_dead(unsigned count)
{
	struct node *a = node_new_host(), *b = node_start(node_new_host());

	node_set(a, "control.mode=0666");
	/* The stream's two ends each share a core with their daemon, so that its rate is steady. */
	shell("taskset -pc 1 %d && taskset -pc 0 %d", b->pid, node_start(a)->pid);
	struct pump *pump = pump_start(a, b, KIB(64), KIB(64));

	pump_pin(pump, 0, 1);
	sleep_ms(WARM_UP_MS);
	double before = bytes_per_ms(pump, run_ms / 2);

	pump_longest_gap_ms(pump);
	unused_addresses_start(a, 1002, count);
	double during = bytes_per_ms(pump, run_ms + 1000);
	uint64_t gap_ms = pump_longest_gap_ms(pump);

	pump_finish(pump);
	uint64_t cpu_ns = process_cpu_ns(a->pid), began = now_ms();

	sleep_ms(run_ms / 2);
	printf("%u dead addresses: longest gap %" PRIu64
	       " ms, rate %.0f%%, daemon %.1f%% of a core\n",
	       count, gap_ms, 100 * during / before,
	       (double)(process_cpu_ns(a->pid) - cpu_ns) / 1e4 / (double)(now_ms() - began));
}

START_TEST(dead_rack)
{
	measure_dead(250);
}
END_TEST

START_TEST(unused_addresses)
{
	measure_dead(20000);
}
END_TEST

int main(int argc, char **argv)
{
	harness_need_root();
	setvbuf(stdout, NULL, _IOLBF, 0);
	rate_mbit = number_from_env("RATE_MBIT", 200);
	queue_bytes = number_from_env("QUEUE_BYTES", 48000);
	run_ms = 1000 * number_from_env("SECONDS_EACH", 3);
	harness_add(alone);
	harness_add(beside_cubic);
	harness_add(wire_dies);
	harness_add(dead_rack);
	harness_add(unused_addresses);
	return harness_run(argc, argv);
}
