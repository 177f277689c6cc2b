#include "ctl/output/health.h"

#include "ctl/output/capacities.h"
#include "ctl/output/terminal.h"
#include "ctl/output/units.h"

#include <stdlib.h>
#include <string.h>

#define RECENT_NS (60 * NS_PER_S)

struct findings {
	void (*tell)(void *context, const char *problem);
	void *context;
	size_t count;
};

PRINTF_LIKE(2) static void add(struct findings *findings, const char *format, ...)
{
	va_list arguments;

	findings->count++;
	if (!findings->tell)
		return;
	va_start(arguments, format);
	char *problem = printable_format(format, arguments);
	va_end(arguments);
	findings->tell(findings->context, problem);
	free(problem);
}

static bool sends_bad_packets(const Report__Report *report, const char *address)
{
	for (size_t i = 0; i < report->n_bad_sources; i++)
		if (report->bad_sources[i]->last_ago_ns < RECENT_NS &&
		    !strcmp(report->bad_sources[i]->address, address))
			return true;
	return false;
}

/* An address that has never answered may be mistyped, and refused packets may be junk. An address
 * that is both is a node with another key. */
static void check_peer(struct findings *findings, const Report__Report *report,
		       const Report__Peer *peer)
{
	if (peer->state != REPORT__PEER__STATE__DOWN)
		return;
	if (peer->has_answered)
		add(findings, "peer %s is down%s%s", peer->address, *peer->last_error ? ": " : "",
		    peer->last_error);
	else if (sends_bad_packets(report, peer->address))
		add(findings, "peer %s does not answer, and its own packets are refused",
		    peer->address);
}

/* No user can have more than three quarters. */
static bool is_nearly_full(const Report__Usage *usage)
{
	return usage && usage->used >= usage->limit - usage->limit / 10;
}

static void check_node(struct findings *findings, const Report__Node *node)
{
	if (node->keeper_error)
		add(findings,
		    "no keeper can be started, so nothing can attach or outlive a restart: %s",
		    strerror((int)node->keeper_error));
	for (size_t i = 0; i < CAPACITY_COUNT; i++) {
		struct capacity capacity = capacity_of(node, i);

		if (is_nearly_full(capacity.usage))
			add(findings, "the daemon is short of %s: all users together hold %s",
			    capacity.name, format_usage(capacity.usage, capacity.is_bytes).text);
	}
}

size_t find_problems(const Report__Report *report, void (*tell)(void *context, const char *problem),
		     void *context)
{
	struct findings findings = { tell, context, 0 };

	check_node(&findings, report->node);
	for (size_t i = 0; i < report->n_peers; i++)
		check_peer(&findings, report, report->peers[i]);
	return findings.count;
}
