#include "ctl/output/histogram.h"

#include <sys/param.h>

/* Each power of two is cut into STEPS buckets of equal width. */
enum { STEPS = 1 << HISTOGRAM_STEP_BITS };

static unsigned bucket_of(uint64_t ns)
{
	unsigned shift = 63 - __builtin_clzll(ns | STEPS) - HISTOGRAM_STEP_BITS;

	return shift * STEPS + (unsigned)(ns >> shift);
}

static uint64_t highest_in(unsigned bucket)
{
	unsigned shift = MAX(bucket / STEPS, 1) - 1;

	return ((uint64_t)(bucket - shift * STEPS + 1) << shift) - 1;
}

void histogram_add(struct histogram *histogram, uint64_t ns)
{
	histogram->buckets[bucket_of(ns)]++;
	histogram->count++;
	histogram->max_ns = MAX(histogram->max_ns, ns);
}

uint64_t histogram_percentile(const struct histogram *histogram, double share)
{
	uint64_t seen = 0;

	for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
		seen += histogram->buckets[bucket];
		if (seen && (double)seen >= share * (double)histogram->count)
			return MIN(highest_in(bucket), histogram->max_ns);
	}
	return 0;
}

uint64_t histogram_count_below(const struct histogram *histogram, uint64_t ns)
{
	uint64_t count = 0;

	for (unsigned bucket = 0; bucket < bucket_of(ns); bucket++)
		count += histogram->buckets[bucket];
	return count;
}
