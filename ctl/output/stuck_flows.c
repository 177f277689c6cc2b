#include "ctl/output/stuck_flows.h"

#include "ctl/output/owner.h"
#include "ctl/output/table.h"
#include "ctl/output/units.h"
#include "libclient/xport.h"

#include <string.h>

enum { FLOWS_PER_CAUSE = 5 };

/* The gravest first. A quota holds up a user's other flows too, and a slow receiver is normal. */
static const struct {
	Report__Flow__State state;
	const char *waits_on;
} causes[] = {
	{ REPORT__FLOW__STATE__WAITS_FOR_QUOTA,
	  "a quota: quota.memory or shm.pool_max is used up" },
	{ REPORT__FLOW__STATE__FAILED, NULL },
	{ REPORT__FLOW__STATE__WAITS_FOR_NODE, "the network: the node has not answered yet" },
	{ REPORT__FLOW__STATE__WAITS_FOR_PORT, "the receiver: nobody has bound the port yet" },
	{ REPORT__FLOW__STATE__WAITS_FOR_NETWORK, "the network" },
	{ REPORT__FLOW__STATE__WAITS_FOR_RECEIVER, "the receiver, which has not read what it has" },
};

/* COUNT_OF(causes) for a flow that is not stuck. */
static size_t rank_of(const Report__Flow *flow)
{
	size_t rank = 0;

	while (rank < COUNT_OF(causes) && causes[rank].state != flow->state)
		rank++;
	return rank;
}

static int compare(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

static int compare_causes(const Report__Flow *a, const Report__Flow *b)
{
	return compare(rank_of(a), rank_of(b)) ?: compare(a->error, b->error);
}

static int by_severity(const void *left, const void *right)
{
	const Report__Flow *a = *(Report__Flow *const *)left, *b = *(Report__Flow *const *)right;

	return compare_causes(a, b)
		       ?: compare(b->backlog_bytes, a->backlog_bytes) ?: compare(a->port, b->port);
}

static void say_cause(const char *subject, const Report__Flow *flow, uint64_t backlog)
{
	const char *waits_on = causes[rank_of(flow)].waits_on;

	if (waits_on)
		say(TINT_WARNING, "%s: %s queued; waits on %s", subject, format_bytes(backlog).text,
		    waits_on);
	else
		say(TINT_BAD, "%s: failed: %s", subject, xport_strerror(-(int)flow->error));
}

static void say_flow(const Report__Flow *flow)
{
	bool is_ipv6 = strchr(flow->other_node, ':');
	char subject[256];

	snprintf(subject, sizeof(subject), "port %u %s %s%s%s%s%s:%u", flow->port,
		 flow->outgoing ? "to" : "from", flow->outgoing ? "" : user_name(flow->sender_uid),
		 flow->outgoing ? "" : "@", is_ipv6 ? "[" : "",
		 *flow->other_node ? flow->other_node : "local", is_ipv6 ? "]" : "",
		 flow->other_port);
	say_cause(subject, flow, flow->backlog_bytes);
}

/* Returns how many flows have the cause of the first. */
static size_t print_group(Report__Flow *const *flows, size_t left)
{
	uint64_t hidden_bytes = 0;
	char subject[64];
	size_t count = 0;

	for (; count < left && !compare_causes(flows[0], flows[count]); count++) {
		if (count < FLOWS_PER_CAUSE)
			say_flow(flows[count]);
		else
			hidden_bytes += flows[count]->backlog_bytes;
	}
	if (count > FLOWS_PER_CAUSE) {
		snprintf(subject, sizeof(subject), "and %zu more (see --json)",
			 count - FLOWS_PER_CAUSE);
		say_cause(subject, flows[0], hidden_bytes);
	}
	return count;
}

void print_stuck_flows(Report__Report *report)
{
	sort_rows(report->flows, report->n_flows, by_severity);
	for (size_t i = 0; i < report->n_flows && rank_of(report->flows[i]) < COUNT_OF(causes);) {
		putchar('\n');
		i += print_group(report->flows + i, report->n_flows - i);
	}
}
