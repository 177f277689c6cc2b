/* What each user holds, and how much more it may have. */
#pragma once

#include "daemon/base/counters.h"

#include <stdbool.h>
#include <sys/types.h>

struct config;
struct quotas;
struct send_pool;
struct user;

/* Memory for sending and for receiving is counted apart, or a user's queued messages could use up
 * the very memory that they need to be delivered. */
enum resource {
	RESOURCE_CONNECTIONS, /* that have yet to attach, or that ask for a report */
	RESOURCE_ENDPOINTS,
	RESOURCE_OUT_FLOWS,
	RESOURCE_IN_FLOWS,
	RESOURCE_BOXES,
	RESOURCE_SEND_BYTES,
	RESOURCE_RECEIVE_BYTES,
	RESOURCE_COUNT,
};

/* Both give NULL if there is no memory. */
struct quotas *quotas_new(const struct config *config);
struct user *user_hold(struct quotas *quotas, uid_t uid);
void user_drop(struct user *user);
void quotas_free(struct quotas *quotas);
void quotas_visit_counters(const struct quotas *quotas, struct counter_visitor *visitor);

/* Never refuses, so that what an earlier daemon gave can be counted: ask quota_spare() first. A
 * negative @amount gives back. */
void quota_charge(struct user *user, enum resource resource, int64_t amount);
/* The most that the user can ever hold, and how much more it may have now. */
uint64_t quota_limit(const struct user *user, enum resource resource);
uint64_t quota_spare(const struct user *user, enum resource resource);
/* The list, which send_pool.c keeps, of the user's pools that have a reserve. */
struct send_pool **user_reserves(struct user *user);
/* So much more, or less, of what is charged is an unused reserve with no pages. */
void quota_note_reserve(struct user *user, int64_t bytes);
/* Notes that a request had to wait or fail. */
void quota_note_refusal(struct user *user, enum resource resource);

/* The part of @limit that large requests may use. The rest keeps small flows moving. */
static inline uint64_t quota_for_large(uint64_t limit)
{
	return limit - limit / 8;
}
