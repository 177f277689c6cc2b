#include "daemon/link/streams/scheduler.h"

#include "daemon/base/util.h"

/* How far a user who was idle may get ahead of other users, and a user's light streams ahead of
 * that user's heavy ones. Beyond it they alternate. */
#define HEAD_START_BYTES KIB(64)

struct share {
	struct scheduler *scheduler;
	TAILQ_ENTRY(share) backlog_entry;
	struct scheduler_queue light, heavy;
	uint64_t served;     /* on the scheduler's virtual clock */
	uint64_t light_lead; /* bytes by which light streams have passed waiting heavy ones */
	uint64_t turn_bytes; /* sent by the first heavy stream */
	LIST_ENTRY(share) entry;
	uid_t user;
	uint32_t members;
};

void scheduler_init(struct scheduler *scheduler)
{
	*scheduler = (struct scheduler){ .virtual_time = HEAD_START_BYTES };
	TAILQ_INIT(&scheduler->backlogged);
}

static struct share *share_for(struct scheduler *scheduler, uid_t user)
{
	struct share *share;

	LIST_FOREACH(share, &scheduler->shares, entry)
		if (share->user == user)
			return share;
	share = malloc(sizeof(*share));
	if (!share)
		return NULL;
	/* With no head start, or closing and reopening a flow would earn one each time. */
	*share = (struct share){ .scheduler = scheduler,
				 .served = scheduler->virtual_time,
				 .user = user };
	TAILQ_INIT(&share->light);
	TAILQ_INIT(&share->heavy);
	LIST_INSERT_HEAD(&scheduler->shares, share, entry);
	return share;
}

bool scheduler_join(struct scheduler *scheduler, struct scheduler_entry *entry, uid_t user)
{
	*entry = (struct scheduler_entry){ .share = share_for(scheduler, user) };
	if (entry->share)
		entry->share->members++;
	return entry->share;
}

void scheduler_leave(struct scheduler_entry *entry)
{
	struct share *share = entry->share;

	if (!share)
		return;
	scheduler_set_demand(entry, DEMAND_NONE);
	entry->share = NULL;
	if (--share->members)
		return;
	LIST_REMOVE(share, entry);
	free(share);
}

static bool is_backlogged(const struct share *share)
{
	return !TAILQ_EMPTY(&share->light) || !TAILQ_EMPTY(&share->heavy);
}

static void insert_in_order(struct share *share)
{
	struct share_queue *queue = &share->scheduler->backlogged;
	struct share *ahead = TAILQ_LAST(queue, share_queue);

	while (ahead && ahead->served > share->served)
		ahead = TAILQ_PREV(ahead, share_queue, backlog_entry);
	if (ahead)
		TAILQ_INSERT_AFTER(queue, ahead, share, backlog_entry);
	else
		TAILQ_INSERT_HEAD(queue, share, backlog_entry);
}

void scheduler_set_demand(struct scheduler_entry *entry, enum demand demand)
{
	struct share *share = entry->share;
	struct scheduler_queue *queues[] = { NULL, &share->light, &share->heavy };

	if (queues[demand] == entry->queue)
		return;
	if (!is_backlogged(share)) {
		share->served =
			MAX(share->served, share->scheduler->virtual_time - HEAD_START_BYTES);
		insert_in_order(share);
	}
	if (entry->queue)
		TAILQ_REMOVE(entry->queue, entry, entry);
	entry->queue = queues[demand];
	if (entry->queue)
		TAILQ_INSERT_TAIL(entry->queue, entry, entry);
	else if (!is_backlogged(share))
		TAILQ_REMOVE(&share->scheduler->backlogged, share, backlog_entry);
}

struct scheduler_entry *scheduler_next(const struct scheduler *scheduler)
{
	const struct share *share = TAILQ_FIRST(&scheduler->backlogged);

	if (!share)
		return NULL;
	struct scheduler_entry *light = TAILQ_FIRST(&share->light);
	struct scheduler_entry *heavy = TAILQ_FIRST(&share->heavy);

	return light && (!heavy || share->light_lead < HEAD_START_BYTES) ? light : heavy;
}

static void charge_heavy(struct scheduler_entry *entry, uint64_t bytes, uint64_t quantum)
{
	struct share *share = entry->share;

	share->light_lead -= MIN(share->light_lead, bytes);
	share->turn_bytes += bytes;
	if (share->turn_bytes < quantum)
		return;
	share->turn_bytes = 0;
	TAILQ_REMOVE(&share->heavy, entry, entry);
	TAILQ_INSERT_TAIL(&share->heavy, entry, entry);
}

void scheduler_charge(struct scheduler_entry *entry, uint64_t bytes, uint64_t quantum)
{
	struct share *share = entry->share;
	struct scheduler *scheduler = share->scheduler;

	/* The host may have changed the stream while it lent the bytes. */
	if (!entry->queue)
		return;
	if (entry->queue == &share->heavy)
		charge_heavy(entry, bytes, quantum);
	else if (!TAILQ_EMPTY(&share->heavy))
		share->light_lead += bytes;
	scheduler->virtual_time = MAX(scheduler->virtual_time, share->served);
	share->served += bytes;
	if (TAILQ_NEXT(share, backlog_entry)) {
		TAILQ_REMOVE(&scheduler->backlogged, share, backlog_entry);
		insert_in_order(share);
	}
}
