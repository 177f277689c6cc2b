#include "ctl/output/prometheus.h"
#include "ctl/output/capacities.h"
#include "ctl/output/feeds.h"
#include "ctl/output/health.h"
#include "ctl/output/owner.h"
#include "ctl/output/terminal.h"
#include "ctl/output/units.h"

#include <inttypes.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

struct peer_metric {
	const char *name;
	bool gauge;
	size_t offset; /* of a uint64_t */
	const char *help;
};

static const struct peer_metric peer_metrics[] = {
	{ "peer_sent_packets", false, offsetof(Report__Peer, packets_sent),
	  "Packets sent to the peer" },
	{ "peer_resent_packets", false, offsetof(Report__Peer, packets_resent),
	  "Packets sent to the peer again" },
	{ "peer_sent_bytes", false, offsetof(Report__Peer, bytes_sent),
	  "Bytes of flows sent to the peer" },
	{ "peer_received_bytes", false, offsetof(Report__Peer, bytes_received),
	  "Bytes of flows received from the peer" },
	{ "peer_queued_bytes", true, offsetof(Report__Peer, bytes_queued),
	  "Bytes that the peer has not confirmed" },
	{ "peer_window_bytes", true, offsetof(Report__Peer, window_bytes),
	  "Bytes that congestion control allows in flight to the peer" },
	{ "peer_received_packets", false, offsetof(Report__Peer, packets_received),
	  "Authentic packets received from the peer" },
	{ "peer_duplicate_packets", false, offsetof(Report__Peer, duplicates),
	  "Packets from the peer that had come before" },
	{ "peer_tail_probes", false, offsetof(Report__Peer, tail_probes),
	  "Probes sent because the peer's ACK was overdue" },
	{ "peer_paths_lost", false, offsetof(Report__Peer, paths_lost),
	  "Times that a working path to the peer fell silent" },
	{ "peer_handshakes", false, offsetof(Report__Peer, handshakes),
	  "Handshakes that started the link to the peer afresh" },
};

static const struct user_metric {
	const char *name, *limit_name;
	size_t offset; /* of a Report__Usage pointer */
	const char *help;
} user_metrics[] = {
	{ "user_endpoints", "user_endpoints_limit", offsetof(Report__User, endpoints),
	  "The user's endpoints" },
	{ "user_flows_out", "user_flows_out_limit", offsetof(Report__User, out_flows),
	  "Flows that the user sends on" },
	{ "user_flows_in", "user_flows_in_limit", offsetof(Report__User, in_flows),
	  "Flows that the user receives" },
	{ "user_send_bytes", "user_send_limit_bytes", offsetof(Report__User, send_bytes),
	  "Memory charged to the user for sending" },
	{ "user_receive_bytes", "user_receive_limit_bytes", offsetof(Report__User, receive_bytes),
	  "Memory charged to the user for receiving" },
};

static void print_escaped(const char *text, bool quotes_too)
{
	char *shown = printable(text);

	for (const char *at = shown; *at; at++) {
		if (*at == '\\' || (*at == '"' && quotes_too))
			putchar('\\');
		putchar(*at);
	}
	free(shown);
}

static void print_name(const char *name, bool gauge)
{
	printf("xport_%s%s", name, gauge ? "" : "_total");
}

static void print_heading(const char *name, bool gauge, const char *help)
{
	fputs("# HELP ", stdout);
	print_name(name, gauge);
	putchar(' ');
	print_escaped(help, false);
	fputs("\n# TYPE ", stdout);
	print_name(name, gauge);
	puts(gauge ? " gauge" : " counter");
}

static void print_peer_name(const char *name, bool gauge, const Report__Peer *peer)
{
	print_name(name, gauge);
	fputs("{peer=\"", stdout);
	print_escaped(peer->address, true);
	fputs("\"} ", stdout);
}

static void print_peers(Report__Peer *const *peers, size_t count)
{
	print_heading("peer_up", true, "Whether the link to the peer is up");
	for (size_t i = 0; i < count; i++) {
		print_peer_name("peer_up", true, peers[i]);
		printf("%d\n", peers[i]->state == REPORT__PEER__STATE__UP);
	}
	print_heading("peer_rtt_seconds", true, "Smoothed round trip to the peer");
	for (size_t i = 0; i < count; i++) {
		print_peer_name("peer_rtt_seconds", true, peers[i]);
		printf("%.9f\n", (double)peers[i]->rtt_ns / NS_PER_S);
	}
	for (const struct peer_metric *metric = peer_metrics;
	     metric < peer_metrics + COUNT_OF(peer_metrics); metric++) {
		print_heading(metric->name, metric->gauge, metric->help);
		for (size_t i = 0; i < count; i++) {
			const void *value = (const char *)peers[i] + metric->offset;

			print_peer_name(metric->name, metric->gauge, peers[i]);
			printf("%" PRIu64 "\n", *(const uint64_t *)value);
		}
	}
}

static void print_user_metric(const Report__Report *report, const struct user_metric *metric,
			      bool of_limit)
{
	const char *name = of_limit ? metric->limit_name : metric->name;

	print_heading(name, true,
		      of_limit ? "The most that the user may have, while others hold what they do"
			       : metric->help);
	for (size_t i = 0; i < report->n_users; i++) {
		const Report__User *user = report->users[i];
		const void *member = (const char *)user + metric->offset;
		const Report__Usage *usage = *(Report__Usage *const *)member;

		if (!usage)
			continue;
		printf("xport_%s{uid=\"%u\",user=\"", name, user->uid);
		print_escaped(user_name(user->uid), true);
		printf("\"} %" PRIu64 "\n", of_limit ? usage->limit : usage->used);
	}
}

enum feed_metric { FEED_MESSAGES, FEED_READERS, FEED_LAG, FEED_GAPS, FEED_METRICS };

static const struct {
	const char *name, *help;
} feed_metrics[FEED_METRICS] = {
	[FEED_MESSAGES] = { "topic_messages", "Messages that the feed has carried" },
	[FEED_READERS] = { "topic_subscribers", "The feed's subscribers" },
	[FEED_LAG] = { "topic_lag_messages", "How far its slowest subscriber is behind" },
	[FEED_GAPS] = { "topic_gaps", "The gaps that its present subscribers have had" },
};

/* Another node's feed may be mirrored twice, for subscribers that start at different places. */
static uint64_t with_feed(uint64_t so_far, const Report__Feed *feed, enum feed_metric metric)
{
	switch (metric) {
	case FEED_MESSAGES:
		return feed->messages > so_far ? feed->messages : so_far;
	case FEED_LAG:
		return feed->worst_lag > so_far ? feed->worst_lag : so_far;
	case FEED_READERS:
		return so_far + feed->subscribers;
	default:
		return so_far + feed->gaps;
	}
}

/* @feeds are sorted. */
static void print_feed_metric(Report__Feed *const *feeds, size_t count, enum feed_metric metric)
{
	bool gauge = metric != FEED_MESSAGES;
	uint64_t value = 0;

	print_heading(feed_metrics[metric].name, gauge, feed_metrics[metric].help);
	for (size_t i = 0; i < count; i++) {
		struct feed_text name = feed_text(feeds[i]);

		value = with_feed(value, feeds[i], metric);
		if (i + 1 < count && !strcmp(name.text, feed_text(feeds[i + 1]).text))
			continue;
		print_name(feed_metrics[metric].name, gauge);
		printf("{feed=\"%s\"} %" PRIu64 "\n", name.text, value);
		value = 0;
	}
}

static void print_value(const char *name, bool gauge, const char *help, uint64_t value)
{
	print_heading(name, gauge, help);
	print_name(name, gauge);
	printf(" %" PRIu64 "\n", value);
}

static void print_capacities(const Report__Node *node)
{
	char help[96];

	for (size_t i = 0; i < CAPACITY_COUNT; i++) {
		struct capacity capacity = capacity_of(node, i);

		if (!capacity.usage)
			continue;
		snprintf(help, sizeof(help), "What all users together hold of the %s",
			 capacity.name);
		print_value(capacity.metric, true, help, capacity.usage->used);
		snprintf(help, sizeof(help), "The daemon's limit on the %s", capacity.name);
		print_value(capacity.limit_metric, true, help, capacity.usage->limit);
	}
}

void print_prometheus(const Report__Report *report)
{
	for (size_t i = 0; i < report->n_counters; i++) {
		const Report__Counter *counter = report->counters[i];

		print_value(counter->name, counter->gauge, counter->help, counter->value);
	}
	print_value("healthy", true, "Whether the node is free of problems for an operator",
		    !find_problems(report, NULL, NULL));
	print_capacities(report->node);
	for (size_t i = 0; i < COUNT_OF(user_metrics) && report->n_users; i++) {
		print_user_metric(report, &user_metrics[i], false);
		print_user_metric(report, &user_metrics[i], true);
	}
	sort_feeds(report->feeds, report->n_feeds);
	for (int metric = 0; metric < FEED_METRICS && report->n_feeds; metric++)
		print_feed_metric(report->feeds, report->n_feeds, metric);
	if (report->n_peers)
		print_peers(report->peers, report->n_peers);
}
