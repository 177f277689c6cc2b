/* Incoming flows that have lost their stream, as after a restart. Each waits for its sender to
 * offer it again, and for no longer than net.peer_timeout. */
#pragma once

#include "daemon/base/list.h"
#include "daemon/base/timer.h"
#include "daemon/endpoints/runtime.h"
#include "daemon/state/records.h"

enum { DETACHED_BUCKETS = 1024 };

/* Part of each incoming flow. Starts zeroed. */
struct detached {
	const struct inbound_record *record;
	uint64_t since_ns;
	TAILQ_ENTRY(detached) by_age;
	LIST_ENTRY(detached) by_address;
};

struct detached_set {
	const struct runtime *runtime;
	/* Its sender will not come back. It has been removed. */
	void (*give_up)(struct detached *flow, int error);
	TAILQ_HEAD(, detached) by_age;
	LIST_HEAD(, detached) by_address[DETACHED_BUCKETS];
	struct event timer;
};

void detached_set_init(struct detached_set *set, const struct runtime *runtime,
		       void (*give_up)(struct detached *flow, int error));
void detached_add(struct detached_set *set, struct detached *flow,
		  const struct inbound_record *record);
/* Also for one that is not in the set. */
void detached_remove(struct detached_set *set, struct detached *flow);
/* Gives up those from @ip whose node has lost its state since. */
void detached_meet_node(struct detached_set *set, const struct ip *ip, uint64_t node_id);
/* Shakes hands with each sender's node, so that it offers its flows again. */
void detached_dial(const struct detached_set *set, struct mesh *mesh);

static inline bool detached_is_waiting(const struct detached *flow)
{
	return LISTED(flow, by_age);
}
