/* A hash table of queues: for each key, the items that were added under it, oldest first. */
#pragma once

#include "provider/base/util.h"

/* What a receive accepts. A message is described by one that ignores nothing. */
struct pattern {
	uint64_t tag, ignore;
	const void *source; /* NULL for any */
};

/* The shape of a pattern. Of all the patterns with one mask, just one accepts a given message. */
struct mask {
	uint64_t ignore;
	bool is_directed;
};

struct index {
	struct bucket *buckets;
};

struct index_link {
	struct index_link *prev, *next;
	struct bucket *bucket; /* NULL while in no index */
};

static inline bool pattern_accepts(const struct pattern *pattern, const struct pattern *message)
{
	return !((pattern->tag ^ message->tag) & ~pattern->ignore) &&
	       (!pattern->source || pattern->source == message->source);
}

static inline struct mask mask_of(const struct pattern *pattern)
{
	return (struct mask){ pattern->ignore, pattern->source };
}

static inline bool mask_equals(struct mask a, struct mask b)
{
	return a.ignore == b.ignore && a.is_directed == b.is_directed;
}

/* The key that @pattern shares with all that it matches under @mask. */
static inline struct pattern mask_apply(struct mask mask, const struct pattern *pattern)
{
	return (struct pattern){ pattern->tag & ~mask.ignore, mask.ignore,
				 mask.is_directed ? pattern->source : NULL };
}

/* Returns false if there is no memory. */
bool index_add(struct index *index, struct pattern key, struct index_link *link);
/* Does nothing to a link that is in no index. */
void index_remove(struct index *index, struct index_link *link);
struct index_link *index_first(const struct index *index, struct pattern key);
