#include "daemon/flows/detached.h"

#include "daemon/config/config.h"
#include "shm/clock.h"

#include <errno.h>
#include <uthash.h>

enum { EXPIRIES_PER_TURN = 256 };

static unsigned bucket_of(const struct ip *ip)
{
	unsigned hash;

	HASH_VALUE(ip, sizeof(*ip), hash);
	return hash % DETACHED_BUCKETS;
}

static void give_up(struct detached_set *set, struct detached *flow, int error)
{
	detached_remove(set, flow);
	set->give_up(flow, error);
}

static void on_timer(evutil_socket_t unused, short what, void *argument)
{
	struct detached_set *set = argument;
	uint64_t now_ns = clock_now_ns(), timeout_ns = set->runtime->config->net.peer_timeout_ns;
	struct detached *oldest;

	for (int i = 0; (oldest = TAILQ_FIRST(&set->by_age)); i++) {
		uint64_t left_ns = timeout_ns - MIN(timeout_ns, now_ns - oldest->since_ns);

		if (left_ns || i == EXPIRIES_PER_TURN) {
			timer_start(&set->timer, MAX(left_ns, MSEC(1)));
			return;
		}
		give_up(set, oldest, EHOSTUNREACH);
	}
}

void detached_set_init(struct detached_set *set, const struct runtime *runtime,
		       void (*on_give_up)(struct detached *flow, int error))
{
	*set = (struct detached_set){ .runtime = runtime, .give_up = on_give_up };
	TAILQ_INIT(&set->by_age);
	evtimer_assign(&set->timer, runtime->events, on_timer, set);
}

void detached_add(struct detached_set *set, struct detached *flow,
		  const struct inbound_record *record)
{
	if (TAILQ_EMPTY(&set->by_age))
		timer_start(&set->timer, set->runtime->config->net.peer_timeout_ns);
	*flow = (struct detached){ record, clock_now_ns() };
	ENLIST(&set->by_age, flow, by_age);
	LIST_INSERT_HEAD(&set->by_address[bucket_of(&record->from)], flow, by_address);
}

void detached_remove(struct detached_set *set, struct detached *flow)
{
	if (!detached_is_waiting(flow))
		return;
	DELIST(&set->by_age, flow, by_age);
	LIST_REMOVE(flow, by_address);
	if (TAILQ_EMPTY(&set->by_age))
		evtimer_del(&set->timer);
}

void detached_meet_node(struct detached_set *set, const struct ip *ip, uint64_t node_id)
{
	for (struct detached *flow = LIST_FIRST(&set->by_address[bucket_of(ip)]), *next; flow;
	     flow = next) {
		next = LIST_NEXT(flow, by_address);
		if (ip_equal(&flow->record->from, ip) && flow->record->key.node_id != node_id)
			give_up(set, flow, ECONNRESET);
	}
}

void detached_dial(const struct detached_set *set, struct mesh *mesh)
{
	const struct detached *flow;

	TAILQ_FOREACH(flow, &set->by_age, by_age)
		if (!ip_is_none(&flow->record->from))
			mesh_dial(mesh, &flow->record->from);
}
