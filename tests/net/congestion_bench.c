/* Measures congestion control on long, uneven and shared paths, beside TCP CUBIC on the same. */
#include "tests/net/crowd.h"
#include "tests/net/pump.h"
#include "tests/net/relay.h"

enum { RATE_MBIT = 200, CROWD_FLOWS = 500, SETTLE_MS = 2000, SPAN_MS = 2000 };

static double pump_mb_s(const struct pump *pump, unsigned span_ms)
{
	uint64_t bytes = pump_received_bytes(pump), began = now_ms();

	sleep_ms(span_ms);
	return (double)(pump_received_bytes(pump) - bytes) / (double)(now_ms() - began) / 1000;
}

START_TEST(longer_route)
{
	struct relay *relay = relay_start((struct relay_shape){ 400, 20000, .delay_us = 50 });
	struct pump *pump = pump_start(relay->from, relay->to, KIB(16), KIB(16));

	sleep_ms(500);
	double before = pump_mb_s(pump, 500);

	relay->delay_us = 450;
	sleep_ms(750);
	printf("%.0f%% of %.1f MB/s\n", 100 * pump_mb_s(pump, 250) / before, before);
}
END_TEST

static void compare_with_cubic(struct relay_shape shape)
{
	struct relay *relay = relay_start(shape);
	struct pump *pump = pump_start(relay->from, relay->to, KIB(16), KIB(16));

	sleep_ms(SETTLE_MS);
	double ours = pump_mb_s(pump, SPAN_MS);

	pump_finish(pump);
	const _Atomic uint64_t *cubic = cubic_start(relay->from, relay->to);

	sleep_ms(SETTLE_MS);
	uint64_t bytes = *cubic;

	sleep_ms(SPAN_MS);
	double theirs = (double)(*cubic - bytes) / SPAN_MS / 1000;

	printf("xport %.1f MB/s, CUBIC %.2f MB/s, ratio %.2f\n", ours, theirs, ours / theirs);
}

START_TEST(jitter)
{
	compare_with_cubic((struct relay_shape){ RATE_MBIT, 20000, 10000, .jitter_us = 5000 });
}
END_TEST

START_TEST(reordering_and_loss)
{
	compare_with_cubic((struct relay_shape){ RATE_MBIT, 20000, 10000, 5000, true, 0.01 });
}
END_TEST

/* $QUEUE_MS sets the depth of the queue. */
START_TEST(beside_cubic)
{
	unsigned queue_ms = number_from_env("QUEUE_MS", 5);
	struct bottleneck path = bottleneck_new(400, queue_ms * 50000);
	struct pump *pump = pump_start(path.from, path.to, KIB(16), KIB(16));

	sleep_ms(300);
	const _Atomic uint64_t *cubic = cubic_start(path.from, path.to);

	sleep_ms(500 + 100 * queue_ms);
	uint64_t ours = pump_received_bytes(pump), theirs = *cubic;

	sleep_ms(SPAN_MS + 100 * queue_ms);
	ours = pump_received_bytes(pump) - ours;
	printf("xport %.0f%%\n", 100.0 * (double)ours / (double)(ours + *cubic - theirs));
}
END_TEST

START_TEST(crowded_link)
{
	struct crowd *crowd = crowd_start(RATE_MBIT, CROWD_FLOWS);
	double round_trip_ms = crowd_round_trip_ms(crowd, 200);
	struct pump *pump = pump_start(crowd->path.from, crowd->path.to, KIB(16), KIB(16));

	sleep_ms(500);
	printf("round trip %.2f ms, stream %.0f%% of the link\n", round_trip_ms,
	       100 * pump_mb_s(pump, 1000) * 8 / RATE_MBIT);
}
END_TEST

int main(int argc, char **argv)
{
	harness_need_root();
	setvbuf(stdout, NULL, _IOLBF, 0);
	harness_add(longer_route);
	harness_add(jitter);
	harness_add(reordering_and_loss);
	harness_add(beside_cubic);
	harness_add(crowded_link);
	return harness_run(argc, argv);
}
