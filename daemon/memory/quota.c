#include "daemon/memory/quota.h"

#include "daemon/base/jobs.h"
#include "daemon/base/log.h"
#include "daemon/base/timer.h"
#include "daemon/config/config.h"
#include "daemon/memory/limits.h"
#include "shm/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/inotify.h>
#include <uthash.h>

enum { CONNECTIONS_PER_USER = 1024, CONNECTIONS_ASSURED = 2 };
#define REFRESH_NS SEC(1)
/* What a daemon and its keeper need with no clients. */
#define OWN_BYTES MIB(4)
enum { OWN_DESCRIPTORS = 64 };
#define LOG_PERIOD_NS SEC(60)
enum { LINES_PER_PERIOD = 20 };

#define QUOTA_COUNTERS(X)                                                                          \
	X(pool_refusals, TOTAL, "Times that a pool could not grow, for its ceiling or a quota")    \
	X(endpoints, GAUGE, "Endpoints, with those that have exited and are still sending")        \
	X(flows_out, GAUGE, "Flows that clients send on")                                          \
	X(flows_in, GAUGE, "Flows that clients receive")                                           \
	X(flows_waiting, GAUGE, "Flows that wait for a port here to be bound or to have room")     \
	X(fast_boxes, GAUGE, "Fast boxes in use")                                                  \
	X(pool_send_bytes, GAUGE, "Memory granted for sending, with fast boxes")                   \
	X(pool_reserve_bytes, GAUGE, "Quota held ready for sending, which has no memory yet")      \
	X(pool_receive_bytes, GAUGE, "Memory granted for receiving")                               \
	X(feed_logs, GAUGE, "Logs of feeds, with those of past publishers that are still read")    \
	X(feed_log_bytes, GAUGE, "Memory charged for those logs")

/* The two sixteenths that are left are for links, socket buffers and the kernel's rounding. */
static const unsigned sixteenths_of_memory[CAPACITY_COUNT] = {
	[CAPACITY_STATE] = 2, [CAPACITY_IN_STATE] = 2, [CAPACITY_SEND] = 4, [CAPACITY_RECEIVE] = 6
};

/* Costs in bytes include the kernel's page tables, inodes and sockets. That of an incoming flow is
 * high enough that the flows' allowances cannot take more than half the memory for receiving. */
static const struct {
	const char *name, *setting;
	int error; /* when the setting is the bound */
	uint32_t costs[CAPACITY_COUNT];
} resources[RESOURCE_COUNT] = {
	[RESOURCE_CONNECTIONS] = { "connections", NULL, EAGAIN, { 1, KIB(8) } },
	[RESOURCE_ENDPOINTS] = { "endpoints",
				 "quota.endpoints",
				 EUSERS,
				 { 1, KIB(32), [CAPACITY_MAPPINGS] = 2 } },
	[RESOURCE_SOCKETS] = { .costs = { 1, [CAPACITY_MAPPINGS] = 2 } },
	[RESOURCE_OUT_FLOWS] = { "outgoing flows", "quota.flows", ETOOMANYREFS, { 0, 1536 } },
	[RESOURCE_OFFERS] = { "waiting flows", NULL, ENOBUFS, { 0, 768 } },
	[RESOURCE_WATCHES] = { "watches", NULL, ENOBUFS, { 0, 512 } },
	[RESOURCE_IN_FLOWS] = { "incoming flows",
				"quota.flows",
				ETOOMANYREFS,
				{ [CAPACITY_IN_STATE] = KIB(8) } },
	[RESOURCE_IN_SLOTS] = { .costs = { [CAPACITY_IN_STATE] = KIB(3) } },
	[RESOURCE_BOXES] = { "fast boxes", NULL, ENOBUFS, { 1, KIB(16), [CAPACITY_MAPPINGS] = 1 } },
	[RESOURCE_LOGS] = { "logs of feeds",
			    NULL,
			    ENOBUFS,
			    { 1, KIB(16), [CAPACITY_MAPPINGS] = 2 } },
	[RESOURCE_SEND_BYTES] = { "memory for sending",
				  "quota.memory",
				  EDQUOT,
				  { [CAPACITY_SEND] = 1 } },
	[RESOURCE_RECEIVE_BYTES] = { "memory for receiving",
				     "quota.memory",
				     EDQUOT,
				     { [CAPACITY_RECEIVE] = 1 } },
};

struct account {
	uint64_t used[RESOURCE_COUNT], spent[CAPACITY_COUNT];
};

struct quotas {
	const struct config *config;
	struct user *users;
	struct account account;
	uint64_t capacities[CAPACITY_COUNT];
	struct job_queue *jobs;
	struct job refresh;
	uint64_t group_limit, mappings_limit; /* the job's */
	uint64_t refresh_ns;		      /* NEVER while it runs */
	int inotify;
	struct event on_change;
	bool group_is_bound; /* and not the node's memory */
	uint64_t starved, reserve_bytes;
	uint64_t log_period_end_ns;
	unsigned lines;
};

struct user {
	struct quotas *quotas;
	uid_t uid;
	bool is_trusted;
	struct account account;
	struct send_pool *reserves;
	uint64_t silent_until_ns[RESOURCE_COUNT];
	unsigned references;
	UT_hash_handle hh;
};

static void start_refresh(evutil_socket_t unused, short what, void *argument)
{
	struct quotas *quotas = argument;

	quotas->refresh_ns = NEVER;
	event_del(&quotas->on_change);
	job_queue_submit(quotas->jobs, &quotas->refresh);
}

void quotas_refresh(struct quotas *quotas)
{
	if (clock_now_ns() >= quotas->refresh_ns)
		start_refresh(-1, 0, quotas);
}

static void read_limits(struct job *job)
{
	struct quotas *quotas = CONTAINER_OF(job, struct quotas, refresh);
	struct inotify_event change;

	while (read(quotas->inotify, &change, sizeof(change)) > 0)
		;
	quotas->group_limit = limit_of_control_group(quotas->inotify) ?: quotas->group_limit;
	quotas->mappings_limit = limit_of_mappings() ?: quotas->mappings_limit;
}

static void apply_limits(struct job *job)
{
	struct quotas *quotas = CONTAINER_OF(job, struct quotas, refresh);
	uint64_t of_group = quotas->group_limit - MIN(quotas->group_limit / 2, OWN_BYTES);
	uint64_t of_node = limit_of_node_memory() / 8 * 7, descriptors = limit_of_descriptors();

	quotas->group_is_bound = of_group < of_node;
	for (enum capacity capacity = 0; capacity < CAPACITY_COUNT; capacity++)
		quotas->capacities[capacity] =
			MIN(of_group, of_node) / 16 * sixteenths_of_memory[capacity];
	quotas->capacities[CAPACITY_MAPPINGS] =
		quotas->mappings_limit - quotas->mappings_limit / 32;
	/* The rest are for the network, and for root to ask what is wrong. */
	quotas->capacities[CAPACITY_DESCRIPTORS] =
		descriptors - MIN(descriptors / 2, OWN_DESCRIPTORS + descriptors / 64);
	quotas->refresh_ns = clock_now_ns() + REFRESH_NS;
	event_add(&quotas->on_change, NULL);
}

struct quotas *quotas_new(const struct config *config, struct event_base *events,
			  struct job_queue *jobs)
{
	struct quotas *quotas = malloc(sizeof(*quotas));

	if (!quotas)
		return NULL;
	*quotas = (struct quotas){ .config = config,
				   .jobs = jobs,
				   .refresh = { read_limits, apply_limits },
				   .group_limit = UINT64_MAX,
				   .mappings_limit = UINT64_MAX,
				   .inotify = inotify_init1(IN_CLOEXEC | IN_NONBLOCK) };
	event_assign(&quotas->on_change, events, quotas->inotify, EV_READ, start_refresh, quotas);
	read_limits(&quotas->refresh);
	apply_limits(&quotas->refresh);
	if (quotas->group_is_bound)
		log_info("keeping within a memory limit of %" PRIu64 " MiB",
			 quotas->group_limit / MIB(1));
	return quotas;
}

void quotas_free(struct quotas *quotas)
{
	if (!quotas)
		return;
	job_queue_drain(quotas->jobs);
	event_del(&quotas->on_change);
	close_if_valid(&quotas->inotify);
	free(quotas);
}

struct user *user_hold(struct quotas *quotas, uid_t uid)
{
	struct user *user;

	HASH_FIND(hh, quotas->users, &uid, sizeof(uid), user);
	if (!user) {
		user = malloc(sizeof(*user));
		if (!user)
			return NULL;
		*user = (struct user){ quotas, uid, !uid || uid == geteuid() };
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

struct user *quotas_next_user(const struct quotas *quotas, const struct user *user)
{
	return user ? user->hh.next : quotas->users;
}

struct quotas *user_quotas(const struct user *user)
{
	return user->quotas;
}

uid_t user_uid(const struct user *user)
{
	return user->uid;
}

static void account_add(struct account *account, enum resource resource, int64_t amount)
{
	account->used[resource] += amount;
	for (enum capacity capacity = 0; capacity < CAPACITY_COUNT; capacity++)
		account->spent[capacity] += amount * resources[resource].costs[capacity];
}

void quota_charge(struct user *user, enum resource resource, int64_t amount)
{
	account_add(&user->account, resource, amount);
	account_add(&user->quotas->account, resource, amount);
}

uint64_t quota_used(const struct user *user, enum resource resource)
{
	return user->account.used[resource];
}

struct usage quotas_usage(const struct quotas *quotas, enum capacity capacity)
{
	return (struct usage){ quotas->account.spent[capacity], quotas->capacities[capacity] };
}

static uint64_t largest_part(const struct quotas *quotas, enum capacity capacity)
{
	return quotas->capacities[capacity] / 4 * 3;
}

struct usage user_usage(const struct user *user, enum capacity capacity)
{
	struct usage all = quotas_usage(user->quotas, capacity);
	uint64_t used = user->account.spent[capacity],
		 left = all.limit - MIN(all.limit, all.used - used);

	return (struct usage){ used, MIN(largest_part(user->quotas, capacity), left / 8 * 7) };
}

static uint64_t setting_of(const struct config *config, enum resource resource)
{
	switch (resource) {
	case RESOURCE_CONNECTIONS:
		return CONNECTIONS_PER_USER;
	case RESOURCE_ENDPOINTS:
		return config->quota.endpoints;
	case RESOURCE_OUT_FLOWS:
	case RESOURCE_IN_FLOWS:
		return config->quota.flows;
	case RESOURCE_SEND_BYTES:
	case RESOURCE_RECEIVE_BYTES:
		return config->quota.memory;
	default:
		return UINT32_MAX;
	}
}

uint64_t quota_limit(const struct user *user, enum resource resource)
{
	uint64_t limit = setting_of(user->quotas->config, resource);

	for (enum capacity capacity = 0; capacity < CAPACITY_COUNT; capacity++)
		if (resources[resource].costs[capacity])
			limit = MIN(limit, largest_part(user->quotas, capacity) /
						   resources[resource].costs[capacity]);
	return limit;
}

/* Leaves in *@bound the capacity that allows the least, or CAPACITY_COUNT for the setting. */
static uint64_t find_spare(const struct user *user, enum resource resource, enum capacity *bound)
{
	uint64_t setting = setting_of(user->quotas->config, resource),
		 used = quota_used(user, resource);
	uint64_t spare = setting - MIN(setting, used);

	*bound = CAPACITY_COUNT;
	/* So that root can always ask for a report, and any user is told why it is refused. */
	if (resource == RESOURCE_CONNECTIONS && (user->is_trusted || used < CONNECTIONS_ASSURED))
		return spare;
	for (enum capacity capacity = 0; capacity < CAPACITY_COUNT; capacity++) {
		if (!resources[resource].costs[capacity])
			continue;

		struct usage usage = user_usage(user, capacity);
		uint64_t fits = (usage.limit - MIN(usage.limit, usage.used)) /
				resources[resource].costs[capacity];
		if (fits < spare) {
			spare = fits;
			*bound = capacity;
		}
	}
	return spare;
}

uint64_t quota_spare(const struct user *user, enum resource resource)
{
	enum capacity bound;

	return find_spare(user, resource, &bound);
}

bool quota_may_log(struct user *user, enum resource resource)
{
	struct quotas *quotas = user->quotas;
	uint64_t now_ns = clock_now_ns();

	if (now_ns >= quotas->log_period_end_ns) {
		quotas->log_period_end_ns = now_ns + LOG_PERIOD_NS;
		quotas->lines = 0;
	}
	if (now_ns < user->silent_until_ns[resource] || quotas->lines == LINES_PER_PERIOD)
		return false;
	user->silent_until_ns[resource] = now_ns + LOG_PERIOD_NS;
	quotas->lines++;
	return true;
}

const char *resource_name(enum resource resource)
{
	return resources[resource].name;
}

static const char *bound_name(const struct quotas *quotas, enum resource resource,
			      enum capacity bound)
{
	if (bound == CAPACITY_COUNT)
		return resources[resource].setting ?: "the daemon";
	if (bound == CAPACITY_DESCRIPTORS)
		return "its part of the daemon's limit on open files";
	if (bound == CAPACITY_MAPPINGS)
		return "its part of vm.max_map_count";
	return quotas->group_is_bound ? "its part of the daemon's memory limit"
				      : "its part of the node's memory";
}

int quota_refuse(struct user *user, enum resource resource)
{
	bool is_bytes = resource == RESOURCE_SEND_BYTES || resource == RESOURCE_RECEIVE_BYTES;
	uint64_t used = quota_used(user, resource), unit = is_bytes ? KIB(1) : 1;
	enum capacity bound;
	uint64_t spare = find_spare(user, resource, &bound);

	if (quota_may_log(user, resource))
		log_warning("user %u is short of %s: it holds %" PRIu64 "%s, and %s allows %" PRIu64
			    " more",
			    user->uid, resource_name(resource), used / unit, is_bytes ? " KiB" : "",
			    bound_name(user->quotas, resource, bound), spare / unit);
	if (bound == CAPACITY_COUNT || is_bytes)
		return -resources[resource].error;
	return bound == CAPACITY_DESCRIPTORS ? -ENFILE : -ENOMEM;
}

int quota_check(struct user *user, enum resource resource, uint64_t amount)
{
	return quota_spare(user, resource) >= amount ? 0 : quota_refuse(user, resource);
}

struct send_pool **user_reserves(struct user *user)
{
	return &user->reserves;
}

void quota_note_reserve(struct user *user, int64_t bytes)
{
	user->quotas->reserve_bytes += bytes;
}

void quota_note_starved(struct user *user)
{
	user->quotas->starved++;
}

void quotas_visit_counters(const struct quotas *quotas, struct counter_visitor *visitor)
{
	const uint64_t *used = quotas->account.used;
	const struct quota_counters {
		QUOTA_COUNTERS(COUNTER_FIELD)
	} *counters = &(struct quota_counters){
		.pool_refusals = quotas->starved,
		.endpoints = used[RESOURCE_ENDPOINTS],
		.flows_out = used[RESOURCE_OUT_FLOWS],
		.flows_in = used[RESOURCE_IN_FLOWS],
		.flows_waiting = used[RESOURCE_OFFERS],
		.fast_boxes = used[RESOURCE_BOXES],
		.pool_send_bytes = used[RESOURCE_SEND_BYTES] - quotas->reserve_bytes,
		.pool_reserve_bytes = quotas->reserve_bytes,
		.pool_receive_bytes = used[RESOURCE_RECEIVE_BYTES],
		.feed_logs = used[RESOURCE_LOGS],
		.feed_log_bytes = used[RESOURCE_LOG_BYTES],
	};

	QUOTA_COUNTERS(COUNTER_VISIT)
}
