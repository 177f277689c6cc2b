/* Counts times in a fixed space, each to within 1%. Start from all zero. */
#pragma once

#include <stdint.h>

enum { HISTOGRAM_STEP_BITS = 7, HISTOGRAM_BUCKETS = 64 << HISTOGRAM_STEP_BITS };

struct histogram {
	uint64_t count, max_ns;
	uint64_t buckets[HISTOGRAM_BUCKETS];
};

void histogram_add(struct histogram *histogram, uint64_t ns);
/* The time that @share of the samples do not exceed. */
uint64_t histogram_percentile(const struct histogram *histogram, double share);
/* Exact where @ns is a power of two. */
uint64_t histogram_count_below(const struct histogram *histogram, uint64_t ns);
