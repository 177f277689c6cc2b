#include "ctl/commands/command.h"
#include "ctl/commands/query.h"
#include "ctl/output/capacities.h"
#include "ctl/output/endpoints.h"
#include "ctl/output/feeds.h"
#include "ctl/output/health.h"
#include "ctl/output/json.h"
#include "ctl/output/owner.h"
#include "ctl/output/paths.h"
#include "ctl/output/stuck_flows.h"
#include "ctl/output/units.h"

#include <stdlib.h>
#include <string.h>

/* One user's typos, or a dead rack, could make thousands. */
enum { PROBLEMS_SHOWN = 10, UNANSWERED_PEERS_SHOWN = 10 };

static void say_problem(void *count, const char *problem)
{
	if (++*(size_t *)count <= PROBLEMS_SHOWN)
		say(TINT_BAD, "problem: %s", problem);
}

static void print_flow_counts(const Report__Report *report)
{
	size_t waiting = 0, failed = 0;

	for (size_t i = 0; i < report->n_flows; i++) {
		if (report->flows[i]->state == REPORT__FLOW__STATE__FAILED)
			failed++;
		else if (report->flows[i]->state != REPORT__FLOW__STATE__MOVING)
			waiting++;
	}
	if (waiting)
		printf(", %zu flow%s waiting", waiting, plural(waiting));
	if (failed)
		printf(", %zu flow%s failed", failed, plural(failed));
}

static void print_health(const Report__Report *report)
{
	const Report__Node *node = report->node;
	char *name = printable(node->name);
	size_t up = 0, problems = 0;

	printf("node %s ", name);
	free(name);
	if (find_problems(report, NULL, NULL))
		put_tinted(TINT_BAD, "needs attention");
	else
		put_tinted(TINT_GOOD, "is healthy");
	for (size_t i = 0; i < report->n_peers; i++)
		up += report->peers[i]->state == REPORT__PEER__STATE__UP;
	if (report->n_peers)
		printf(": %zu of %zu peer%s up", up, report->n_peers, plural(report->n_peers));
	else
		printf(": no peers");
	printf(", %u endpoint%s", node->endpoints, plural(node->endpoints));
	print_flow_counts(report);
	printf(", running %s\n", format_duration(node->uptime_ns).text);
	if (find_problems(report, say_problem, &problems) > PROBLEMS_SHOWN)
		say(TINT_BAD, "and %zu more (see --json)", problems - PROBLEMS_SHOWN);
}

static void print_limits(const Report__Node *node)
{
	say(TINT_NONE, "limits: sending %s; receiving %s; descriptors %s",
	    format_usage(node->send_bytes, true).text, format_usage(node->receive_bytes, true).text,
	    format_usage(node->descriptors, false).text);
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

static bool peer_is_shown(const Report__Peer *peer, size_t *unanswered)
{
	return peer->has_answered || ++*unanswered <= UNANSWERED_PEERS_SHOWN;
}

static void print_peers(const Report__Report *report)
{
	struct table *peers = table_new("PEER STATE PATH PACKET RTT RESENT QUEUED HEARD KEY");
	struct table *paths = path_table_new();
	size_t unanswered = 0;

	for (size_t i = 0; i < report->n_peers; i++) {
		if (!peer_is_shown(report->peers[i], &unanswered))
			continue;
		add_peer(peers, report->peers[i]);
		if (paths_are_notable(report->peers[i]))
			path_table_add(paths, report->peers[i]);
	}
	table_finish(peers, "\n");
	if (unanswered > UNANSWERED_PEERS_SHOWN)
		say(TINT_NONE, "and %zu more that have never answered (see --json)",
		    unanswered - UNANSWERED_PEERS_SHOWN);
	table_finish(paths, "\n");
}

static void print_notes(const Report__Report *report)
{
	size_t hidden = report->node->endpoints - report->n_endpoints, errors = 0, unanswered = 0;

	for (size_t i = 0; i < report->n_peers; i++)
		errors += *report->peers[i]->last_error != '\0';
	if (errors || report->n_bad_sources || hidden)
		putchar('\n');
	for (size_t i = 0; i < report->n_peers; i++) {
		const Report__Peer *peer = report->peers[i];

		if (peer_is_shown(peer, &unanswered) && *peer->last_error)
			say(peer->state == REPORT__PEER__STATE__UP ? TINT_NONE : TINT_BAD,
			    "%s: last error, %s: %s", peer->address,
			    format_age(peer->last_error_ago_ns).text, peer->last_error);
	}
	say_bad_sources(report);
	if (hidden)
		say(TINT_NONE, "%zu endpoint%s of other users not shown; root sees all", hidden,
		    plural(hidden));
}

/* Gives each object of the array its user's name, as @name_key. */
static void name_users(json_object *report, const char *array_key, const char *uid_key,
		       const char *name_key)
{
	json_object *array = json_object_object_get(report, array_key);

	for (size_t i = 0; i < json_object_array_length(array); i++) {
		json_object *object = json_object_array_get_idx(array, i);
		uint64_t uid = json_object_get_uint64(json_object_object_get(object, uid_key));

		json_object_object_add(object, name_key, json_from_text(user_name((uint32_t)uid)));
	}
}

static void add_problem(void *array, const char *problem)
{
	json_object_array_add(array, json_from_text(problem));
}

static void print_json(const Report__Report *report)
{
	json_object *object = json_from_message(&report->base);
	json_object *endpoints = json_object_object_get(object, "endpoints");
	json_object *problems = allocated(json_object_new_array());
	bool is_healthy = !find_problems(report, add_problem, problems);

	for (size_t i = 0; i < report->n_endpoints; i++)
		json_object_object_add(
			json_object_array_get_idx(endpoints, i), "process",
			json_from_text(owner_of(report->endpoints[i], report->node).process));
	name_users(object, "endpoints", "uid", "user");
	name_users(object, "users", "uid", "user");
	name_users(object, "senders", "uid", "user");
	name_users(object, "flows", "sender_uid", "sender");
	json_object_object_add(object, "healthy", allocated(json_object_new_boolean(is_healthy)));
	json_object_object_add(object, "problems", problems);
	json_object_object_del(object, "counters");
	json_object_object_del(object, "address_is_local");
	json_finish(object);
}

static int by_uid(const void *a, const void *b)
{
	uint32_t left = (*(Report__User *const *)a)->uid, right = (*(Report__User *const *)b)->uid;

	return (left > right) - (left < right);
}

static int by_port_and_uid(const void *a, const void *b)
{
	const Report__Sender *left = *(Report__Sender *const *)a,
			     *right = *(Report__Sender *const *)b;

	return (int)left->port - (int)right->port
		       ?: (left->uid > right->uid) - (left->uid < right->uid);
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
	sort_rows(report->endpoints, report->n_endpoints, by_port);
	sort_feeds(report->feeds, report->n_feeds);
	sort_rows(report->peers, report->n_peers, by_address);
	sort_rows(report->senders, report->n_senders, by_port_and_uid);
	sort_rows(report->users, report->n_users, by_uid);
	if (invocation->json) {
		print_json(report);
	} else {
		print_health(report);
		print_network(report->network);
		print_limits(report->node);
		print_rails(report);
		print_peers(report);
		print_users(report);
		print_endpoints(report);
		print_feeds(report->feeds, report->n_feeds);
		print_notes(report);
		print_stuck_flows(report);
	}
	query_free(report);
	return EXIT_OK;
}
