/* Addresses whose packets failed authentication, in a table of fixed size. A flood from forged
 * addresses does not push out one that keeps failing. */
#pragma once

#include "daemon/link/inspect.h"

enum { BAD_SOURCES_MAX = 64 };

struct bad_sources {
	struct bad_source_view entries[BAD_SOURCES_MAX];
	size_t count;
};

/* @cause must last for ever. Returns the number of packets now counted against @ip. */
uint64_t bad_sources_note(struct bad_sources *table, const struct ip *ip, const char *cause,
			  uint64_t now_ns);
