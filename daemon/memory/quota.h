/* What each user holds, and how much more it may have. Two things bound that: the [quota] settings,
 * and the user's part of what the daemon has, which follows from its limits and the node's memory.
 * No user's part is ever all that the others leave, so there is always room for one more. */
#pragma once

#include "daemon/base/counters.h"

#include <stdbool.h>
#include <sys/types.h>

struct config;
struct event_base;
struct job_queue;
struct quotas;
struct send_pool;
struct user;

enum resource {
	RESOURCE_CONNECTIONS, /* that have yet to attach, or that ask for a report */
	RESOURCE_ENDPOINTS,
	RESOURCE_SOCKETS, /* of endpoints that have not exited */
	RESOURCE_OUT_FLOWS,
	RESOURCE_OFFERS,  /* of the user's flows from any node, that wait for a port here */
	RESOURCE_WATCHES, /* by the user, from any node, on endpoints here */
	RESOURCE_IN_FLOWS,
	RESOURCE_IN_SLOTS, /* which keep their pages when their flows end */
	RESOURCE_BOXES,
	RESOURCE_LOGS,
	RESOURCE_LOG_BYTES, /* costs nothing: they are charged as one of the next two as well */
	RESOURCE_SEND_BYTES,
	RESOURCE_RECEIVE_BYTES,
	RESOURCE_COUNT,
};

/* What resources are made of. Sending and receiving draw on different ones, or a user's queued
 * messages could use up the very memory that they need to be delivered. */
enum capacity {
	CAPACITY_DESCRIPTORS,
	CAPACITY_STATE, /* bytes, as are the next three: the daemon's own, for all but incoming
			   flows */
	CAPACITY_IN_STATE,
	CAPACITY_SEND,
	CAPACITY_RECEIVE,
	CAPACITY_MAPPINGS,
	CAPACITY_COUNT,
};

struct usage {
	uint64_t used, limit;
};

/* Both give NULL if there is no memory. */
struct quotas *quotas_new(const struct config *config, struct event_base *events,
			  struct job_queue *jobs);
struct user *user_hold(struct quotas *quotas, uid_t uid);
void user_drop(struct user *user);
void quotas_free(struct quotas *quotas);
/* Has the system's limits read again on the control thread, unless that was just done. A write to a
 * control group's limit has that effect too. */
void quotas_refresh(struct quotas *quotas);

void quotas_visit_counters(const struct quotas *quotas, struct counter_visitor *visitor);
/* The first if @user is NULL, and NULL after the last. */
struct user *quotas_next_user(const struct quotas *quotas, const struct user *user);
/* That of all users together. */
struct usage quotas_usage(const struct quotas *quotas, enum capacity capacity);
struct usage user_usage(const struct user *user, enum capacity capacity);
struct quotas *user_quotas(const struct user *user);
uid_t user_uid(const struct user *user);

/* Never refuses, so that what an earlier daemon gave can be counted: ask first. A negative @amount
 * gives back. */
void quota_charge(struct user *user, enum resource resource, int64_t amount);
uint64_t quota_used(const struct user *user, enum resource resource);
/* The most that the user can ever hold, and how much more it may have now. */
uint64_t quota_limit(const struct user *user, enum resource resource);
uint64_t quota_spare(const struct user *user, enum resource resource);
/* Returns 0 if @amount is spare, and otherwise does quota_refuse(). */
int quota_check(struct user *user, enum resource resource, uint64_t amount);
/* Logs what bounds the user, and returns the error for it. */
int quota_refuse(struct user *user, enum resource resource);
/* True now and then, so that a user who keeps being refused cannot flood the log. */
bool quota_may_log(struct user *user, enum resource resource);
const char *resource_name(enum resource resource);

/* The list, which send_pool.c keeps, of the user's pools that have a reserve. */
struct send_pool **user_reserves(struct user *user);
/* So much more, or less, of what is charged is an unused reserve with no pages. */
void quota_note_reserve(struct user *user, int64_t bytes);
/* Counts a pool that could not grow. */
void quota_note_starved(struct user *user);

/* The limit while the other users hold what they do. */
static inline uint64_t quota_limit_now(const struct user *user, enum resource resource)
{
	return quota_used(user, resource) + quota_spare(user, resource);
}

/* Whether to grant only what is needed, with nothing ahead. */
static inline bool quota_is_tight(const struct user *user, enum resource resource)
{
	return quota_spare(user, resource) < quota_limit(user, resource) / 2;
}

/* The part of @limit that large requests may use. The rest keeps small flows moving. */
static inline uint64_t quota_for_large(uint64_t limit)
{
	return limit - limit / 8;
}
