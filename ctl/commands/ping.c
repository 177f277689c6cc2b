#include "ctl/commands/address.h"
#include "ctl/commands/command.h"
#include "ctl/commands/query.h"
#include "ctl/output/json.h"
#include "ctl/output/paths.h"
#include "ctl/output/units.h"

#include <unistd.h>

enum { ASK_EVERY_US = 10000 };

/* Returns an exit code. Out of time, it gives the report as it stands. */
static int await_verdict(const struct xport_addr *node, uint64_t timeout_ns,
			 Report__Report **report)
{
	uint64_t deadline_ns = now_ns() + timeout_ns;
	int code = query(REPORT__QUERY__TOPIC__PING_START, node, report);

	while (!code && (*report)->n_peers && (*report)->peers[0]->pinging &&
	       now_ns() < deadline_ns) {
		query_free(*report);
		usleep(ASK_EVERY_US);
		code = query(REPORT__QUERY__TOPIC__PING, node, report);
	}
	return code;
}

static void print_verdict(const char *host, const Report__Report *report)
{
	struct table *paths = path_table_new();

	if (report->address_is_local)
		say(TINT_GOOD, "%s is this node: messages to it go through shared memory", host);
	if (report->n_peers)
		path_table_add(paths, report->peers[0]);
	table_finish(paths, "");
	say_bad_sources(report);
}

static int judge(const char *host, const Report__Report *report)
{
	const Report__Peer *peer = report->n_peers ? report->peers[0] : NULL;
	bool answers = false, mismatched = false;

	if (report->address_is_local)
		return EXIT_OK;
	for (size_t i = 0; peer && i < peer->n_paths; i++) {
		if (path_works(peer->paths[i]) && !*peer->paths[i]->unused)
			return EXIT_OK;
		answers |= path_works(peer->paths[i]);
		mismatched |= peer->paths[i]->verdict == REPORT__PATH__VERDICT__VERSION_MISMATCH;
	}
	if (answers)
		return fail(EXIT_FAILED, "%s answers, but no path to it may carry data", host);
	if (peer && *peer->last_error)
		fail(0, "%s is unreachable: %s", host, peer->last_error);
	else
		fail(0, "%s is unreachable", host);
	if (*report->network->closed)
		advise_on_closed_network(report->network);
	else if (mismatched)
		advise("Install the same release of xportd on both nodes.");
	else
		advise("Check that xportd runs there with the same key, and that UDP port %u is "
		       "open.",
		       report->network->port);
	return EXIT_FAILED;
}

int run_ping(const struct invocation *invocation)
{
	const char *host = invocation->operands[0];
	Report__Report *report;
	struct xport_addr node;

	int code = resolve(&node, host, 1) ?: await_verdict(&node, invocation->timeout_ns, &report);
	if (code)
		return code;
	if (invocation->json)
		json_finish(json_from_message(&report->base));
	else
		print_verdict(host, report);
	code = judge(host, report);
	query_free(report);
	return code;
}
