#include "ctl/output/prometheus.h"
#include "ctl/output/terminal.h"
#include "ctl/output/units.h"

#include <inttypes.h>
#include <stddef.h>
#include <stdlib.h>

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

void print_prometheus(const Report__Report *report)
{
	for (size_t i = 0; i < report->n_counters; i++) {
		const Report__Counter *counter = report->counters[i];

		print_heading(counter->name, counter->gauge, counter->help);
		print_name(counter->name, counter->gauge);
		printf(" %" PRIu64 "\n", counter->value);
	}
	if (report->n_peers)
		print_peers(report->peers, report->n_peers);
}
