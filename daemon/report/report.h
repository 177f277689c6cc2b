/* Answers the queries of proto/report.proto from the other modules' read-only views.
 * An answer never waits, and takes time in proportion to what it lists. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct clients;
struct config;
struct net;

struct report_sources {
	const struct config *config;
	struct net *net;
	const struct clients *clients;
	uint64_t started_ns; /* on CLOCK_MONOTONIC, which is the mesh's clock too */
};

/* Returns a memfd that holds the packed Report, or a negative errno: -EPROTO for a bad query.
 * Only root and the daemon's own user see the endpoints of users other than @uid. */
int report_answer(const struct report_sources *sources, uid_t uid, const uint8_t *query,
		  size_t len);
