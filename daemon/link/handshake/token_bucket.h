/* A token bucket, kept as the time at which it will be full again. All zero is a full one. */
#pragma once

#include "daemon/base/util.h"

#include <stdbool.h>

struct token_rate {
	uint64_t per_second, burst;
};

struct token_bucket {
	uint64_t full_ns;
};

static inline bool token_bucket_has(const struct token_bucket *bucket, struct token_rate rate,
				    uint64_t now_ns)
{
	return bucket->full_ns <= now_ns + SEC(rate.burst - 1) / rate.per_second;
}

/* It may go into debt. */
static inline void token_bucket_take(struct token_bucket *bucket, struct token_rate rate,
				     uint64_t tokens, uint64_t now_ns)
{
	bucket->full_ns = MAX(bucket->full_ns, now_ns) + SEC(tokens) / rate.per_second;
}

static inline void token_bucket_refund(struct token_bucket *bucket, struct token_rate rate,
				       uint64_t tokens)
{
	bucket->full_ns -= MIN(bucket->full_ns, SEC(tokens) / rate.per_second);
}

static inline bool token_bucket_try(struct token_bucket *bucket, struct token_rate rate,
				    uint64_t now_ns)
{
	bool has = token_bucket_has(bucket, rate, now_ns);

	if (has)
		token_bucket_take(bucket, rate, 1, now_ns);
	return has;
}
