/* Answers the queries of proto/report.proto from the other modules' read-only views, one at a time.
 * An answer never waits, and lists feeds, peers and endpoints a slice in each turn. Only root and
 * the daemon's own user see what other users have. */
#pragma once

#include "daemon/base/counters.h"
#include "daemon/endpoints/connection.h"

#include <stdbool.h>

struct config;
struct feeds;
struct net;
struct quotas;
struct reporter;

struct report_sources {
	const struct config *config;
	struct net *net;
	struct endpoints *endpoints;
	struct feeds *feeds;
	struct quotas *quotas;
	const int *keeper_error; /* or NULL */
	/* Visits every counter but the network's. */
	void (*visit_counters)(const void *context, struct counter_visitor *visitor);
	const void *context;
};

/* NULL: no memory. */
struct reporter *reporter_new(const struct report_sources *sources);
void reporter_free(struct reporter *reporter);
struct query_handler *reporter_handler(struct reporter *reporter);
/* While it is paused, queries wait. */
void reporter_pause(struct reporter *reporter, bool is_paused);
