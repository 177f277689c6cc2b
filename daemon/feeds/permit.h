/* Each publisher decides for itself who may subscribe. A subscriber that it refuses still reads
 * what its predecessors sent, and nothing of its own. */
#pragma once

#include "daemon/feeds/feed.h"

/* The open log of a feed and the endpoint that writes it; both NULL if there is none. */
struct gate {
	const struct log_file *file;
	const struct endpoint *endpoint;
};

/* Lets the publisher refuse. Returns true if the subscriber is new and is to be granted a start. */
bool permit_check(struct permit *permit, const struct gate *gate,
		  const struct credentials *credentials, uint32_t to_user);
void permit_grant(struct permit *permit, uint64_t generation, uint64_t sequence);
bool permit_allows(const struct permit *permit, const struct log_file *file);
/* It keeps the logs that it may read now. With an @error, it gets no others; with none, only those
 * of a new grant. */
void permit_revoke(struct permit *permit, const struct feed *feed, int error);
/* The first log from @id on that it may read, or NULL. */
struct log_file *permit_next_log(const struct permit *permit, const struct feed *feed, uint64_t id);

static inline int permit_error(const struct permit *permit)
{
	return (int)load_relaxed(&permit->error);
}

static inline bool permit_is_granted(const struct permit *permit)
{
	return load_relaxed(&permit->generation) && !permit_error(permit);
}
