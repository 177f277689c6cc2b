#include "ctl/commands/bench.h"
#include "ctl/commands/address.h"
#include "ctl/commands/command.h"
#include "ctl/output/histogram.h"
#include "ctl/output/json.h"
#include "ctl/output/terminal.h"
#include "ctl/output/units.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { SMALL_BYTES = 32, LARGE_BYTES = 64 * 1024 };
enum { WARM_UP_SHARE = 10, BYTES_PER_CLOCK_READ = 64 * 1024, BAR_WIDTH = 40 };

struct stream_figures {
	size_t size;
	uint64_t messages, elapsed_ns;
};

struct bench {
	struct call call;
	uint64_t duration_ns;
	char *buf;
	struct histogram round_trips;
	struct stream_figures rate, bandwidth;
};

static const struct {
	const char *label, *key;
	double share;
} percentiles[] = {
	{ "min", "min_ns", 0 },	   { "p50", "p50_ns", 0.5 },	  { "p90", "p90_ns", 0.9 },
	{ "p99", "p99_ns", 0.99 }, { "p99.9", "p999_ns", 0.999 }, { "max", "max_ns", 1 },
};

static int round_trip(struct bench *bench, size_t size)
{
	struct call *call = &bench->call;

	bench->buf[0] = BENCH_ECHO;
	ssize_t r = xport_send(call->ep, &call->peer, bench->buf, size, -1);
	if (!r)
		r = call_receive(call, bench->buf, size, -1);
	if (r < 0)
		return (int)r;
	return (size_t)r == size ? 0 : -EPROTO;
}

static int time_round_trips(struct bench *bench, size_t size, uint64_t duration_ns)
{
	uint64_t last_ns = now_ns(), end_ns = last_ns + duration_ns;

	memset(&bench->round_trips, 0, sizeof(bench->round_trips));
	while (last_ns < end_ns) {
		int r = round_trip(bench, size);
		if (r < 0)
			return r;

		uint64_t time_ns = now_ns();
		histogram_add(&bench->round_trips, time_ns - last_ns);
		last_ns = time_ns;
	}
	return 0;
}

/* The time runs until the other side has read the last message. */
static int time_stream(struct bench *bench, struct stream_figures *figures, uint64_t duration_ns)
{
	struct call *call = &bench->call;
	size_t size = figures->size, group = MAX(BYTES_PER_CLOCK_READ / MAX(size, 64), 1);
	uint64_t start_ns = now_ns();
	int r = 0;

	bench->buf[0] = BENCH_DISCARD;
	for (figures->messages = 0; !r && now_ns() - start_ns < duration_ns;
	     figures->messages += group)
		for (size_t i = 0; !r && i < group; i++)
			r = xport_send(call->ep, &call->peer, bench->buf, size, -1);
	r = r ?: round_trip(bench, 1);
	figures->elapsed_ns = now_ns() - start_ns;
	return r;
}

static int measure_stream(struct bench *bench, struct stream_figures *figures)
{
	return time_stream(bench, figures, bench->duration_ns / WARM_UP_SHARE)
		       ?: time_stream(bench, figures, bench->duration_ns);
}

static int measure(struct bench *bench)
{
	int r = time_round_trips(bench, bench->rate.size, bench->duration_ns / WARM_UP_SHARE);

	r = r ?: time_round_trips(bench, bench->rate.size, bench->duration_ns);
	r = r ?: measure_stream(bench, &bench->rate);
	if (bench->bandwidth.size != bench->rate.size)
		return r ?: measure_stream(bench, &bench->bandwidth);
	bench->bandwidth = bench->rate;
	return r;
}

static double messages_per_second(const struct stream_figures *figures)
{
	return (double)figures->messages * NS_PER_S / (double)figures->elapsed_ns;
}

static double bytes_per_second(const struct stream_figures *figures)
{
	return messages_per_second(figures) * (double)figures->size;
}

/* One bar for each power of two from the fastest round trip to p99.9, and one for the rest. */
static void print_histogram(const struct histogram *histogram)
{
	static const char bar[BAR_WIDTH + 1] = "########################################";
	uint64_t last_ns = histogram_percentile(histogram, 0.999), counted = 0;

	for (uint64_t bound_ns = 2; counted < histogram->count; bound_ns *= 2) {
		bool rest = bound_ns / 2 > last_ns;
		uint64_t below =
			rest ? histogram->count : histogram_count_below(histogram, bound_ns);
		uint64_t count = below - counted;

		if (below)
			printf("  %s %7s %7s %.*s\n", rest ? ">=" : "< ",
			       format_duration(rest ? bound_ns / 2 : bound_ns).text,
			       format_share(count, histogram->count).text,
			       (int)howmany(count * BAR_WIDTH, histogram->count), bar);
		counted = below;
	}
}

static void print_figures(const struct bench *bench)
{
	printf("round trip, %s:", format_bytes(bench->rate.size).text);
	for (size_t i = 0; i < COUNT_OF(percentiles); i++)
		printf("%s %s %s", i ? "," : "", percentiles[i].label,
		       format_duration(
			       histogram_percentile(&bench->round_trips, percentiles[i].share))
			       .text);
	putchar('\n');
	print_histogram(&bench->round_trips);
	printf("message rate, %s: %s\n", format_bytes(bench->rate.size).text,
	       format_rate(messages_per_second(&bench->rate), "").text);
	printf("bandwidth, %s: %s\n", format_bytes(bench->bandwidth.size).text,
	       format_rate(bytes_per_second(&bench->bandwidth), "B").text);
}

static json_object *add_section(json_object *object, const char *name, size_t size, uint64_t count)
{
	json_object *section = allocated(json_object_new_object());

	json_object_object_add(object, name, section);
	json_add_number(section, "size", size);
	json_add_number(section, "count", count);
	return section;
}

static void print_json(const struct bench *bench)
{
	const struct stream_figures *rate = &bench->rate, *bandwidth = &bench->bandwidth;
	json_object *object = allocated(json_object_new_object());
	json_object *trips =
		add_section(object, "round_trip", rate->size, bench->round_trips.count);

	for (size_t i = 0; i < COUNT_OF(percentiles); i++)
		json_add_number(trips, percentiles[i].key,
				histogram_percentile(&bench->round_trips, percentiles[i].share));
	json_add_number(add_section(object, "rate", rate->size, rate->messages),
			"messages_per_second", (uint64_t)messages_per_second(rate));
	json_add_number(add_section(object, "bandwidth", bandwidth->size, bandwidth->messages),
			"bytes_per_second", (uint64_t)bytes_per_second(bandwidth));
	json_finish(object);
}

static int bench_against(const struct xport_addr *partner, const struct invocation *invocation)
{
	struct bench bench = {
		.duration_ns = invocation->duration_ns,
		.rate.size = invocation->size ?: SMALL_BYTES,
		.bandwidth.size = invocation->size ?: LARGE_BYTES,
	};

	int code = call_dial(&bench.call, partner, &bench_service, invocation->timeout_ns);
	if (code)
		return code;
	bench.buf = memset(allocated(malloc(bench.bandwidth.size)), '.', bench.bandwidth.size);

	int r = measure(&bench);
	if (r < 0)
		code = call_fail(&bench.call, r);
	else if (invocation->json)
		print_json(&bench);
	else
		print_figures(&bench);
	free(bench.buf);
	xport_close(bench.call.ep);
	return code;
}

int run_bench(const struct invocation *invocation)
{
	const char *operand = invocation->operands[0];
	uint16_t port = BENCH_PORT;
	struct xport_addr partner;
	pid_t pid;

	if (invocation->listen)
		return (operand ? resolve_port(&port, operand) : EXIT_OK) ?: bench_serve(port);
	if (operand)
		return resolve(&partner, operand, port) ?: bench_against(&partner, invocation);

	int code = bench_start_partner(&partner, &pid);
	if (code)
		return code;
	code = bench_against(&partner, invocation);
	bench_stop_partner(pid);
	return code;
}
