#include "daemon/memory/reclaim.h"

#include "daemon/base/timer.h"
#include "shm/clock.h"

#define ROUND_NS SEC(1)
#define SLICE_NS USEC(500)
#define PAUSE_NS MSEC(1)

struct reclaim {
	TAILQ_HEAD(, reclaimable) marked, due;
	struct event round_timer, slice_timer;
};

void reclaim_mark(struct reclaimable *item)
{
	item->used = true;
	if (LISTED(item, in_marked))
		return;
	ENLIST(&item->reclaim->marked, item, in_marked);
	if (!evtimer_pending(&item->reclaim->round_timer, NULL))
		timer_start(&item->reclaim->round_timer, ROUND_NS);
}

void reclaim_forget(struct reclaimable *item)
{
	DELIST(&item->reclaim->marked, item, in_marked);
	DELIST(&item->reclaim->due, item, in_due);
}

static void end_round(struct reclaimable *item)
{
	bool quiet = !item->used;

	item->used = item->round_is_over = false;
	if (!item->ops->end_round(item, quiet) && quiet && !item->used)
		DELIST(&item->reclaim->marked, item, in_marked);
}

static void on_slice(evutil_socket_t unused, short what, void *argument)
{
	uint64_t deadline_ns = clock_now_ns() + SLICE_NS;
	struct reclaim *reclaim = argument;
	struct reclaimable *item;

	while (clock_now_ns() < deadline_ns && (item = TAILQ_FIRST(&reclaim->due))) {
		DELIST(&reclaim->due, item, in_due);
		if (item->round_is_over)
			end_round(item);
		if (item->ops->trim(item))
			ENLIST(&reclaim->due, item, in_due);
	}
	if (!TAILQ_EMPTY(&reclaim->due))
		timer_start(&reclaim->slice_timer, PAUSE_NS);
	if (TAILQ_EMPTY(&reclaim->marked))
		evtimer_del(&reclaim->round_timer);
}

static void on_round(evutil_socket_t unused, short what, void *argument)
{
	struct reclaim *reclaim = argument;
	struct reclaimable *item;

	TAILQ_FOREACH(item, &reclaim->marked, in_marked) {
		item->round_is_over = true;
		ENLIST(&reclaim->due, item, in_due);
	}
	timer_start(&reclaim->round_timer, ROUND_NS);
	on_slice(-1, 0, reclaim);
}

struct reclaim *reclaim_new(struct event_base *events)
{
	struct reclaim *reclaim = malloc(sizeof(*reclaim));

	if (!reclaim)
		return NULL;
	TAILQ_INIT(&reclaim->marked);
	TAILQ_INIT(&reclaim->due);
	evtimer_assign(&reclaim->round_timer, events, on_round, reclaim);
	evtimer_assign(&reclaim->slice_timer, events, on_slice, reclaim);
	return reclaim;
}

void reclaim_free(struct reclaim *reclaim)
{
	if (!reclaim)
		return;
	evtimer_del(&reclaim->round_timer);
	evtimer_del(&reclaim->slice_timer);
	free(reclaim);
}
