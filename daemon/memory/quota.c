#include "daemon/memory/quota.h"

#include "daemon/base/util.h"
#include "daemon/config/config.h"

#include <uthash.h>

enum { CONNECTIONS_PER_USER = 1024 };

#define QUOTA_COUNTERS(X)                                                                          \
	X(pool_refusals, TOTAL, "Times that a pool could not grow, for its ceiling or a quota")    \
	X(endpoints, GAUGE, "Endpoints, with those that have exited and are still sending")        \
	X(flows_out, GAUGE, "Flows that clients send on")                                          \
	X(flows_in, GAUGE, "Flows that clients receive")                                           \
	X(fast_boxes, GAUGE, "Fast boxes in use")                                                  \
	X(pool_send_bytes, GAUGE, "Memory granted for sending, with fast boxes")                   \
	X(pool_reserve_bytes, GAUGE, "Quota held ready for sending, which has no memory yet")      \
	X(pool_receive_bytes, GAUGE, "Memory granted for receiving")

struct quotas {
	const struct config *config;
	struct user *users;
	uint64_t used[RESOURCE_COUNT], refusals[RESOURCE_COUNT], reserve_bytes;
};

struct user {
	struct quotas *quotas;
	uid_t uid;
	uint64_t used[RESOURCE_COUNT];
	struct send_pool *reserves;
	unsigned references;
	UT_hash_handle hh;
};

struct quotas *quotas_new(const struct config *config)
{
	struct quotas *quotas = calloc(1, sizeof(*quotas));

	if (quotas)
		quotas->config = config;
	return quotas;
}

void quotas_free(struct quotas *quotas)
{
	free(quotas);
}

struct user *user_hold(struct quotas *quotas, uid_t uid)
{
	struct user *user;

	HASH_FIND(hh, quotas->users, &uid, sizeof(uid), user);
	if (!user) {
		user = calloc(1, sizeof(*user));
		if (!user)
			return NULL;
		user->quotas = quotas;
		user->uid = uid;
		HASH_ADD(hh, quotas->users, uid, sizeof(uid), user);
		if (!user->hh.tbl) {
			free(user);
			return NULL;
		}
	}
	user->references++;
	return user;
}

void user_drop(struct user *user)
{
	if (!user || --user->references)
		return;
	HASH_DEL(user->quotas->users, user);
	free(user);
}

void quota_charge(struct user *user, enum resource resource, int64_t amount)
{
	user->used[resource] += amount;
	user->quotas->used[resource] += amount;
}

uint64_t quota_limit(const struct user *user, enum resource resource)
{
	const struct config *config = user->quotas->config;

	switch (resource) {
	case RESOURCE_CONNECTIONS:
		return CONNECTIONS_PER_USER;
	case RESOURCE_ENDPOINTS:
		return config->quota.endpoints;
	case RESOURCE_SEND_BYTES:
	case RESOURCE_RECEIVE_BYTES:
		return config->quota.memory;
	default:
		return config->quota.flows;
	}
}

uint64_t quota_spare(const struct user *user, enum resource resource)
{
	uint64_t limit = quota_limit(user, resource);

	return limit - MIN(limit, user->used[resource]);
}

struct send_pool **user_reserves(struct user *user)
{
	return &user->reserves;
}

void quota_note_reserve(struct user *user, int64_t bytes)
{
	user->quotas->reserve_bytes += bytes;
}

void quota_note_refusal(struct user *user, enum resource resource)
{
	user->quotas->refusals[resource]++;
}

void quotas_visit_counters(const struct quotas *quotas, struct counter_visitor *visitor)
{
	const struct {
		QUOTA_COUNTERS(COUNTER_FIELD)
	} * counters, values = {
		.pool_refusals = quotas->refusals[RESOURCE_SEND_BYTES] +
				 quotas->refusals[RESOURCE_RECEIVE_BYTES],
		.endpoints = quotas->used[RESOURCE_ENDPOINTS],
		.flows_out = quotas->used[RESOURCE_OUT_FLOWS],
		.flows_in = quotas->used[RESOURCE_IN_FLOWS],
		.fast_boxes = quotas->used[RESOURCE_BOXES],
		.pool_send_bytes = quotas->used[RESOURCE_SEND_BYTES] - quotas->reserve_bytes,
		.pool_reserve_bytes = quotas->reserve_bytes,
		.pool_receive_bytes = quotas->used[RESOURCE_RECEIVE_BYTES],
	};

	counters = &values;
	QUOTA_COUNTERS(COUNTER_VISIT)
}
