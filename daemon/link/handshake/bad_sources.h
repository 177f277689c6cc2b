/* Addresses whose packets failed authentication, in a table of fixed size. A flood from forged
 * addresses does not push out one that keeps failing. */
#pragma once

#include "daemon/base/ip.h"

#include <stddef.h>

enum { BAD_SOURCES_MAX = 64 };

struct bad_source_view {
	struct ip ip;
	uint64_t packets;
	uint64_t last_ns;
	const char *cause; /* of the last one, in words */
};

struct bad_sources {
	struct bad_source_view entries[BAD_SOURCES_MAX];
	size_t count;
	uint64_t logged_ns;
};

/* Counts a packet against @ip, unless that is none, and now and then logs a new address. @cause
 * must last for ever. */
void bad_sources_note(struct bad_sources *table, const struct ip *ip, const char *cause,
		      uint64_t now_ns);
/* Whether many packets from @ip have failed lately. */
bool bad_sources_suspect(const struct bad_sources *table, const struct ip *ip, uint64_t now_ns);
