#include "ctl/commands/command.h"
#include "ctl/commands/query.h"
#include "ctl/output/json.h"
#include "ctl/output/prometheus.h"
#include "ctl/output/table.h"
#include "ctl/output/units.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct sample {
	Report__Report *report; /* its counters are sorted, one to a name */
	uint64_t taken_ns;
};

static int by_name(const void *a, const void *b)
{
	return strcmp((*(Report__Counter *const *)a)->name, (*(Report__Counter *const *)b)->name);
}

static void add_up_by_name(Report__Report *report)
{
	Report__Counter **counters = report->counters;
	size_t kept = 0;

	sort_rows(counters, report->n_counters, by_name);
	for (size_t i = 0; i < report->n_counters; i++) {
		if (kept && !by_name(&counters[kept - 1], &counters[i])) {
			counters[kept - 1]->value += counters[i]->value;
			protobuf_c_message_free_unpacked(&counters[i]->base, NULL);
		} else {
			counters[kept++] = counters[i];
		}
	}
	report->n_counters = kept;
}

static int take_sample(struct sample *sample)
{
	int code = query(REPORT__QUERY__TOPIC__STATS, NULL, &sample->report);

	sample->taken_ns = now_ns();
	if (!code)
		add_up_by_name(sample->report);
	return code;
}

static void print_json(const Report__Report *report)
{
	json_object *object = allocated(json_object_new_object());

	for (size_t i = 0; i < report->n_counters; i++)
		json_add_number(object, report->counters[i]->name, report->counters[i]->value);
	json_finish(object);
}

static void print_table(const Report__Report *report)
{
	struct table *table = table_new("COUNTER >VALUE MEANING");

	for (size_t i = 0; i < report->n_counters; i++) {
		table_add_text(table, report->counters[i]->name);
		table_add(table, "%" PRIu64, report->counters[i]->value);
		table_add_text(table, report->counters[i]->help);
	}
	table_finish(table, "");
}

static uint64_t growth_since(const Report__Report *before, const Report__Counter *counter)
{
	Report__Counter **old = NULL;

	if (before->n_counters)
		old = bsearch(&counter, before->counters, before->n_counters,
			      sizeof(Report__Counter *), by_name);
	/* A daemon that restarted counts from zero again. */
	return old && (*old)->value <= counter->value ? counter->value - (*old)->value
						      : counter->value;
}

static void print_rates(const struct sample *before, const struct sample *now)
{
	struct table *table = table_new("COUNTER >VALUE >RATE");
	double seconds = (double)(now->taken_ns - before->taken_ns) / NS_PER_S;

	for (size_t i = 0; i < now->report->n_counters; i++) {
		const Report__Counter *counter = now->report->counters[i];
		uint64_t growth = counter->gauge ? 0 : growth_since(before->report, counter);

		if (!counter->value)
			continue;
		table_add_text(table, counter->name);
		table_add(table, "%" PRIu64, counter->value);
		table_add_text(table, counter->gauge
					      ? ""
					      : format_rate((double)growth / seconds, "").text);
		table_tint(table, growth ? TINT_GOOD : TINT_NONE);
	}
	fputs(is_terminal(stdout) ? "\033[H\033[2J" : "\n", stdout);
	say(TINT_NONE, "the last %s; counters at 0 are left out",
	    format_duration(now->taken_ns - before->taken_ns).text);
	table_finish(table, "");
}

/* Runs until the daemon or the output goes away. */
static int watch(const struct invocation *invocation, struct sample *last)
{
	const struct timespec interval = { (time_t)(invocation->interval_ns / NS_PER_S),
					   (long)(invocation->interval_ns % NS_PER_S) };

	while (!fflush(stdout)) {
		struct sample next;

		nanosleep(&interval, NULL);
		int code = take_sample(&next);
		if (code)
			return code;
		if (invocation->json)
			print_json(next.report);
		else
			print_rates(last, &next);
		query_free(last->report);
		*last = next;
	}
	return EXIT_OK;
}

int run_stats(const struct invocation *invocation)
{
	struct sample sample;

	if (invocation->prometheus && (invocation->json || invocation->watch))
		return fail(EXIT_USAGE, "--prometheus goes with neither --json nor --watch");

	int code = take_sample(&sample);
	if (code)
		return code;
	if (invocation->json)
		print_json(sample.report);
	else if (invocation->prometheus)
		print_prometheus(sample.report);
	else if (!invocation->watch)
		print_table(sample.report);
	if (invocation->watch)
		code = watch(invocation, &sample);
	query_free(sample.report);
	return code;
}
