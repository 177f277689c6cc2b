/* Quantities as people read and write them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

struct quantity {
	char text[32];
};

uint64_t now_ns(void);

struct quantity format_bytes(uint64_t bytes);			/* 12.5 KiB */
struct quantity format_rate(double per_second, const char *of); /* 1.25 GB/s, for "B" */
struct quantity format_duration(uint64_t ns);			/* 84.2 us; 4h 12m */
struct quantity format_rtt(uint64_t ns);			/* the same, but - for 0 */
struct quantity format_age(uint64_t ago_ns);			/* never; now; 41s ago */
struct quantity format_share(uint64_t part, uint64_t whole);	/* 0.02% */

/* "512", "64KiB" or "1.5 M". All multiples are of 1024. */
bool parse_size(const char *text, uint64_t *bytes);
/* "500ms", "2m", or seconds with or without the "s". */
bool parse_duration(const char *text, uint64_t *ns);

static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}
