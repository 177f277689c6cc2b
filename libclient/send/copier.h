/* Chooses how a writer fills a fast box. Between cores that share no cache, writing straight to
 * memory is several times faster than writing through the cache; between those that do, it is
 * slower. Processes move, so a copier times both ways now and then. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Below this, timing costs as much as the better way can gain. */
enum { COPIER_LEN_MIN = 2048 };

enum copier_phase { COPIER_TIMES_CACHED, COPIER_TIMES_UNCACHED, COPIER_HOLDS };

/* Starts zeroed. */
struct copier {
	enum copier_phase phase;
	bool uncached;
	uint64_t bytes, ns; /* of this phase */
	uint64_t hold, cached_ns_per_mib;
};

/* @len is at least COPIER_LEN_MIN. */
void copier_copy(struct copier *copier, void *to, const void *from, size_t len);
