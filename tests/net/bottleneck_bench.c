/* Measures how xport shares a network: through a token bucket, alone and beside TCP CUBIC, and
 * within one link. $RATE_MBIT, $QUEUE_BYTES and $SECONDS_EACH change the setting. */
#include "tests/net/pump.h"
#include "tests/net/wire.h"

#include <stdio.h>
#include <time.h>

enum { ECHO_PORT = 7001, WARM_UP_MS = 500, SAMPLES_MAX = 1 << 20 };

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

static double now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int compare_doubles(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

START_TEST(round_trip_beside_bulk)
{
	static double samples[SAMPLES_MAX];
	struct node *a = node_start(node_new_host()), *b = node_start(node_new_host());
	struct pump *pump = pump_start(a, b, KIB(64), KIB(64));
	struct xport_addr echo = node_addr(b, ECHO_PORT);
	size_t count = 0;

	echo_start(b, ECHO_PORT);
	struct xport *ep = node_open(a, 0, NULL);
	echo_round_trip(ep, &echo);
	sleep_ms(WARM_UP_MS);

	uint64_t bulk = pump_received_bytes(pump), began = now_ms();
	while (count < SAMPLES_MAX && now_ms() - began < run_ms) {
		double sent = now_us();

		echo_round_trip(ep, &echo);
		samples[count++] = now_us() - sent;
	}
	bulk = pump_received_bytes(pump) - bulk;
	qsort(samples, count, sizeof(*samples), compare_doubles);
	printf("32 B round trip beside %.2f GB/s of bulk: p50 %.0f us, p99 %.0f us, p99.9 %.0f "
	       "us\n",
	       (double)bulk / 1e6 / (double)(now_ms() - began), samples[count / 2],
	       samples[count * 99 / 100], samples[count * 999 / 1000]);
	pump_finish(pump);
	xport_close(ep);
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
	harness_add(round_trip_beside_bulk);
	return harness_run(argc, argv);
}
