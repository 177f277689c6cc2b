#include "ctl/commands/command.h"
#include "ctl/commands/query.h"
#include "ctl/output/json.h"
#include "ctl/output/owner.h"
#include "ctl/output/paths.h"
#include "ctl/output/units.h"

#include <stdlib.h>
#include <string.h>

enum { FLOW_NOTES_MAX = 20 };

/* How long refused packets count against the node's health. */
#define BAD_SOURCE_RECENT_NS (60 * NS_PER_S)

struct health {
	size_t peers_up, flows_waiting, flows_failed;
	bool needs_attention;
};

static struct health assess(const Report__Report *report)
{
	struct health health = { 0 };

	for (size_t i = 0; i < report->n_peers; i++) {
		health.peers_up += report->peers[i]->state == REPORT__PEER__STATE__UP;
		health.needs_attention |= report->peers[i]->state == REPORT__PEER__STATE__DOWN;
	}
	for (size_t i = 0; i < report->n_flows; i++) {
		Report__Flow__State state = report->flows[i]->state;

		if (state == REPORT__FLOW__STATE__FAILED)
			health.flows_failed++;
		else if (state != REPORT__FLOW__STATE__MOVING)
			health.flows_waiting++;
		health.needs_attention |= state == REPORT__FLOW__STATE__FAILED ||
					  state == REPORT__FLOW__STATE__WAITS_FOR_QUOTA;
	}
	for (size_t i = 0; i < report->n_bad_sources; i++)
		health.needs_attention |=
			report->bad_sources[i]->last_ago_ns < BAD_SOURCE_RECENT_NS;
	return health;
}

static void print_health(const Report__Report *report)
{
	const Report__Node *node = report->node;
	struct health health = assess(report);
	char *name = printable(node->name);

	printf("node %s ", name);
	free(name);
	if (health.needs_attention)
		put_tinted(TINT_BAD, "needs attention");
	else
		put_tinted(TINT_GOOD, "is healthy");
	if (report->n_peers)
		printf(": %zu of %zu peer%s up", health.peers_up, report->n_peers,
		       plural(report->n_peers));
	else
		printf(": no peers");
	printf(", %u endpoint%s", node->endpoints, plural(node->endpoints));
	if (health.flows_waiting)
		printf(", %zu flow%s waiting", health.flows_waiting, plural(health.flows_waiting));
	if (health.flows_failed)
		printf(", %zu flow%s failed", health.flows_failed, plural(health.flows_failed));
	printf(", running %s\n", format_duration(node->uptime_ns).text);
}

/* The caller frees the result. */
static char *join(char *const *words, size_t count, const char *if_none)
{
	char *text = NULL;
	size_t len;
	FILE *stream = allocated(open_memstream(&text, &len));

	fputs(count ? words[0] : if_none, stream);
	for (size_t i = 1; i < count; i++)
		fprintf(stream, ", %s", words[i]);
	fclose(stream);
	return allocated(text);
}

static void print_network(const Report__Network *network)
{
	if (*network->closed) {
		say(TINT_NONE, "network: closed: %s", network->closed);
		return;
	}

	char *addresses = join(network->listen, network->n_listen, "every address");
	char *keys = join(network->keys, network->n_keys, "-");
	if (*network->cipher)
		say(TINT_NONE, "network: UDP port %u on %s; encrypted by %s; key%s %s",
		    network->port, addresses, network->cipher, plural(network->n_keys), keys);
	else
		say(TINT_WARNING, "network: UDP port %u on %s; clear text (net.security = none)",
		    network->port, addresses);
	free(addresses);
	free(keys);
}

static void print_rails(const Report__Report *report)
{
	struct table *table = table_new("DRIVER DEVICE ADDRESS SPEED PACKET USE");

	for (size_t i = 0; i < report->n_rails; i++) {
		const Report__Rail *rail = report->rails[i];

		table_add_text(table, rail->driver);
		table_add_text(table, rail->device);
		table_add_text(table, rail->address);
		table_add_text(table, rail->speed_mbps
					      ? format_rate(rail->speed_mbps * 1e6, "b").text
					      : "");
		table_add(table, rail->packet_max ? "%u" : "-", rail->packet_max);
		table_add(table, "%s%s", *rail->unused ? "unused: " : "data", rail->unused);
	}
	table_finish(table, "\n");
}

static void add_peer(struct table *table, const Report__Peer *peer)
{
	bool up = peer->state == REPORT__PEER__STATE__UP;
	bool down = peer->state == REPORT__PEER__STATE__DOWN;
	const Report__Path *path = up ? main_path(peer) : NULL;

	table_add_text(table, peer->address);
	table_add_text(table, up ? "up" : down ? "down" : "connecting");
	table_tint(table, up ? TINT_GOOD : down ? TINT_BAD : TINT_WARNING);
	if (path) {
		add_path_name(table, path);
		table_add(table, "%u", path->packet_size);
	} else {
		table_add_text(table, "");
		table_add_text(table, "");
	}
	table_add_text(table, format_rtt(up ? peer->rtt_ns : 0).text);
	table_add_text(table, format_share(peer->packets_resent, peer->packets_sent).text);
	table_add_text(table, format_bytes(peer->bytes_queued).text);
	table_add_text(table, format_age(peer->heard_ago_ns).text);
	table_add_text(table, peer->key);
}

/* The peer's own row tells all there is to tell of a lone path in good order. */
static bool paths_are_notable(const Report__Peer *peer)
{
	return peer->n_paths != 1 || *peer->paths[0]->unused ||
	       peer->paths[0]->verdict != REPORT__PATH__VERDICT__REACHABLE;
}

static void print_peers(const Report__Report *report)
{
	struct table *peers = table_new("PEER STATE PATH PACKET RTT RESENT QUEUED HEARD KEY");
	struct table *paths = path_table_new();

	for (size_t i = 0; i < report->n_peers; i++) {
		add_peer(peers, report->peers[i]);
		if (paths_are_notable(report->peers[i]))
			path_table_add(paths, report->peers[i]);
	}
	table_finish(peers, "\n");
	table_finish(paths, "\n");
}

static void print_endpoints(const Report__Report *report)
{
	struct table *table = table_new("PORT PROCESS PID USER FLOWS BOXES UNSENT UNREAD MEMORY");

	for (size_t i = 0; i < report->n_endpoints; i++) {
		const Report__Endpoint *endpoint = report->endpoints[i];
		struct owner owner = owner_of(endpoint, report->node);

		table_add(table, "%u", endpoint->port);
		table_add_text(table, endpoint->exited ? "(closed)" : owner.process);
		table_add(table, endpoint->pid ? "%u" : "-", endpoint->pid);
		table_add_text(table, owner.user);
		table_add(table, "%u out, %u in", endpoint->out_flows, endpoint->in_flows);
		table_add(table, "%u out, %u in", endpoint->out_boxes, endpoint->in_boxes);
		table_add_text(table, format_bytes(endpoint->out_backlog_bytes).text);
		table_add_text(table, format_bytes(endpoint->in_backlog_bytes).text);
		table_add_text(table, format_bytes(endpoint->memory_bytes).text);
	}
	table_finish(table, "\n");
}

static const char *wait_in_words(Report__Flow__State state)
{
	switch (state) {
	case REPORT__FLOW__STATE__WAITS_FOR_NODE:
		return "the network: the node has not answered yet";
	case REPORT__FLOW__STATE__WAITS_FOR_PORT:
		return "the receiver: nobody has bound the port yet";
	case REPORT__FLOW__STATE__WAITS_FOR_RECEIVER:
		return "the receiver, which has not read what it has";
	case REPORT__FLOW__STATE__WAITS_FOR_QUOTA:
		return "a quota: quota.memory or shm.pool_max is used up";
	default:
		return "the network";
	}
}

static void say_flow(const Report__Flow *flow)
{
	char other[XPORT_ADDR_TEXT_MAX];
	const char *way = flow->outgoing ? "to" : "from";

	snprintf(other, sizeof(other), strchr(flow->other_node, ':') ? "[%s]:%u" : "%s:%u",
		 *flow->other_node ? flow->other_node : "local", flow->other_port);
	if (flow->state == REPORT__FLOW__STATE__FAILED)
		say(TINT_BAD, "port %u %s %s: failed: %s", flow->port, way, other,
		    xport_strerror(-(int)flow->error));
	else
		say(TINT_WARNING, "port %u %s %s: %s queued; waits on %s", flow->port, way, other,
		    format_bytes(flow->backlog_bytes).text, wait_in_words(flow->state));
}

static void print_notes(const Report__Report *report)
{
	struct health health = assess(report);
	size_t stuck = health.flows_waiting + health.flows_failed, shown = 0, errors = 0;
	size_t hidden = report->node->endpoints - report->n_endpoints;

	for (size_t i = 0; i < report->n_peers; i++)
		errors += *report->peers[i]->last_error != '\0';
	if (errors || report->n_bad_sources || stuck || hidden)
		putchar('\n');
	for (size_t i = 0; i < report->n_peers; i++) {
		const Report__Peer *peer = report->peers[i];

		if (*peer->last_error)
			say(peer->state == REPORT__PEER__STATE__UP ? TINT_NONE : TINT_BAD,
			    "%s: last error, %s: %s", peer->address,
			    format_age(peer->last_error_ago_ns).text, peer->last_error);
	}
	say_bad_sources(report);
	for (size_t i = 0; i < report->n_flows && shown < FLOW_NOTES_MAX; i++) {
		if (report->flows[i]->state != REPORT__FLOW__STATE__MOVING) {
			say_flow(report->flows[i]);
			shown++;
		}
	}
	if (shown < stuck)
		say(TINT_NONE, "and %zu more; --json lists every flow", stuck - shown);
	if (hidden)
		say(TINT_NONE, "%zu endpoint%s of other users not shown; root sees all", hidden,
		    plural(hidden));
}

static void print_json(const Report__Report *report)
{
	json_object *object = json_from_message(&report->base);
	json_object *endpoints = json_object_object_get(object, "endpoints");

	for (size_t i = 0; i < report->n_endpoints; i++) {
		json_object *endpoint = json_object_array_get_idx(endpoints, i);
		struct owner owner = owner_of(report->endpoints[i], report->node);

		json_object_object_add(endpoint, "process", json_from_text(owner.process));
		json_object_object_add(endpoint, "user", json_from_text(owner.user));
	}
	json_object_object_add(object, "healthy",
			       allocated(json_object_new_boolean(!assess(report).needs_attention)));
	json_object_object_del(object, "counters");
	json_object_object_del(object, "address_is_local");
	json_finish(object);
}

static int by_port(const void *a, const void *b)
{
	return (int)(*(Report__Endpoint *const *)a)->port -
	       (int)(*(Report__Endpoint *const *)b)->port;
}

static int by_address(const void *a, const void *b)
{
	return strverscmp((*(Report__Peer *const *)a)->address,
			  (*(Report__Peer *const *)b)->address);
}

int run_status(const struct invocation *invocation)
{
	Report__Report *report;

	int code = query(REPORT__QUERY__TOPIC__STATUS, NULL, &report);
	if (code)
		return code;
	if (report->n_endpoints)
		qsort(report->endpoints, report->n_endpoints, sizeof(Report__Endpoint *), by_port);
	if (report->n_peers)
		qsort(report->peers, report->n_peers, sizeof(Report__Peer *), by_address);
	if (invocation->json) {
		print_json(report);
	} else {
		print_health(report);
		print_network(report->network);
		print_rails(report);
		print_peers(report);
		print_endpoints(report);
		print_notes(report);
	}
	query_free(report);
	return EXIT_OK;
}
