#include "daemon/flows/box.h"

#include "daemon/base/jobs.h"
#include "daemon/base/util.h"
#include "daemon/config/config.h"
#include "daemon/memory/reclaim.h"
#include "shm/clock.h"
#include "shm/wakeup.h"

#include <errno.h>
#include <sys/socket.h>

#define IDLE_NS MSEC(500)
#define SEARCH_EVERY_NS MSEC(100)
/* A box with more pages than this is trimmed before it is taken back. */
#define TAKE_BYTES_MAX MIB(8)

/* What a box can count on with no daemon to ask. It gets the rest of its size while it is busy. */
#define FLOOR_BYTES MIB(1)

struct fast_box {
	struct boxes *all;
	struct box_record *record;
	struct user *user;
	int fd;
	struct mapping mapping; /* its head alone */
	struct box *shared;
	struct send_pool pool;
	struct reclaimable reclaimable;
	struct box_end *sender, *receiver;
	uint64_t marked_ns;
};

static uint64_t floor_of(const struct box_record *record)
{
	return MIN(FLOOR_BYTES, record->arena_size);
}

static struct out_slot *slot_of(const struct box_end *sender)
{
	return &endpoint_slot(sender->endpoint, sender->at->slot)->out;
}

static bool is_taken(const struct fast_box *box)
{
	return load_relaxed(&box->shared->recall) == BOX_TAKEN;
}

static bool mark_live(struct send_pool *pool, struct pool *live)
{
	const struct fast_box *box = CONTAINER_OF(pool, struct fast_box, pool);

	return queue_mark_live(&box->shared->queue, box->record->arena_size, live);
}

static bool end_round(struct reclaimable *item, bool quiet)
{
	struct fast_box *box = CONTAINER_OF(item, struct fast_box, reclaimable);

	/* So that it runs on with no daemon at any size that it has carried. */
	if (box->sender)
		send_pool_keep(&box->pool,
			       record_size(load_relaxed(&slot_of(box->sender)->largest)) +
				       RECORD_HEADER);
	if (box->pool.grant.active <= floor_of(box->record) && !send_pool_is_starved(&box->pool))
		return false;
	send_pool_end_round(&box->pool, false);
	send_pool_serve(&box->pool);
	return true;
}

static bool trim(struct reclaimable *item)
{
	struct fast_box *box = CONTAINER_OF(item, struct fast_box, reclaimable);

	if (box->sender)
		channel_note_progress(endpoint_channel(box->sender->endpoint));
	return send_pool_trim(&box->pool);
}

static struct box_end *join(struct fast_box *box, struct box_end *end)
{
	if (!end)
		return NULL;
	end->box = box;
	end->set->count++;
	LIST_INSERT_HEAD(&end->set->ends, end, in_set);
	return end;
}

/* Takes @fd on success. */
static struct fast_box *box_open(struct boxes *all, struct box_record *record, int fd,
				 struct box_end *sender, struct box_end *receiver)
{
	static const struct reclaim_ops reclaim_ops = { end_round, trim };
	const struct runtime *runtime = all->runtime;
	struct fast_box *box = malloc(sizeof(*box));

	if (!box)
		return NULL;
	*box = (struct fast_box){ .all = all,
				  .record = record,
				  .user = user_hold(runtime->quotas, record->uid),
				  .fd = fd,
				  .reclaimable = { runtime->reclaim, &reclaim_ops },
				  .marked_ns = clock_now_ns() };
	if (!box->user || mapping_open(&box->mapping, fd, BOX_HEAD_BYTES, BOX_HEAD_BYTES) < 0) {
		user_drop(box->user);
		free(box);
		return NULL;
	}

	struct pool_place place = { .config = runtime->config,
				    .fd = fd,
				    .file_offset = BOX_HEAD_BYTES,
				    .whole.size = record->arena_size,
				    .granted = &record->granted,
				    .floor = floor_of(record),
				    .user = box->user,
				    .resource = RESOURCE_SEND_BYTES };
	box->shared = box->mapping.base;
	box->sender = join(box, sender);
	box->receiver = join(box, receiver);
	quota_charge(box->user, RESOURCE_BOXES, 1);
	send_pool_open(&box->pool, &place, sender ? &slot_of(sender)->box_grant : NULL, mark_live,
		       &box->reclaimable);
	if (receiver)
		send_pool_set_reader(
			&box->pool,
			&endpoint_slot(receiver->endpoint, receiver->at->slot)->in.box_granted);
	reclaim_mark(&box->reclaimable);
	return box;
}

int box_restore(struct boxes *all, struct restore *restore, struct box_record *record,
		struct box_end *sender, struct box_end *receiver)
{
	int *fd = restore_fd(restore, record, BOX_PREFIX);

	if (*fd < 0 || (!sender && !receiver))
		return -ENOENT;
	if (!box_open(all, record, *fd, sender, receiver))
		return -ENOMEM;
	*fd = -1;
	return 0;
}

void box_forget(struct box_end *end)
{
	struct fast_box *box = end->box;

	if (!box)
		return;
	end->box = NULL;
	end->set->count--;
	LIST_REMOVE(end, in_set);
	if (end == box->sender) {
		box->sender = NULL;
		send_pool_lose_writer(&box->pool);
	} else {
		box->receiver = NULL;
		send_pool_set_reader(&box->pool, NULL);
	}
	if (box->sender || box->receiver)
		return;
	reclaim_forget(&box->reclaimable);
	send_pool_close(&box->pool);
	quota_charge(box->user, RESOURCE_BOXES, -1);
	user_drop(box->user);
	mapping_close(&box->mapping);
	job_queue_close_fd(box->all->runtime->closer, box->fd);
	free(box);
}

void box_leave(struct box_end *end)
{
	struct fast_box *box = end->box;

	if (!box)
		return;

	/* A receiver that was killed could not say so, and its sender may never leave the quick
	 * path. One that closed without having mapped the box leaves the verdict to the slot. */
	struct queue *queue = &box->shared->queue;
	if (end == box->receiver && !is_taken(box) &&
	    load_relaxed(&queue->reader_need_wakeup) != WAKEUP_CLOSED) {
		store_relaxed(&queue->reader_error, ECONNRESET);
		store_release(&queue->reader_need_wakeup, WAKEUP_CLOSED);
	}
	if (!box->sender || !box->receiver) {
		ledger_remove(box->all->runtime->ledger, box->record);
		ledger_drop_fd(box->all->runtime->ledger, box->record, BOX_PREFIX);
	}
	box_forget(end);
}

uint64_t box_backlog(const struct box_end *end)
{
	if (!end->box)
		return 0;

	uint64_t consumed = load_acquire(&end->box->shared->queue.consumed);
	uint64_t tail = load_acquire(&end->box->shared->queue.tail);
	return MIN(tail - MIN(tail, consumed), end->box->record->granted);
}

uint64_t box_size(const struct box_end *end)
{
	return end->box ? end->box->pool.grant.active : 0;
}

bool box_has_receiver(const struct box_end *end)
{
	return end->box && end->box->receiver;
}

bool box_is_starved(const struct box_end *end)
{
	return end->box && send_pool_is_starved(&end->box->pool);
}

/* For one that has been taken. Its sender may keep it mapped for ever, so its pages go now. */
static void dissolve(struct fast_box *box)
{
	struct box_end *sender = box->sender, *receiver = box->receiver;
	uint64_t from = 0;

	while (pool_grant_shed(&box->pool.grant, &from, MIN(box->record->granted, TAKE_BYTES_MAX)))
		;
	if (receiver) {
		channel_post(endpoint_channel(receiver->endpoint), RING_IN_SLOT,
			     receiver->at->slot);
		box_leave(receiver);
	}
	channel_post(endpoint_channel(sender->endpoint), RING_OUT_SLOT, sender->at->slot);
	box_leave(sender);
}

void box_serve(struct box_end *sender)
{
	if (sender->box && is_taken(sender->box))
		dissolve(sender->box); /* the last daemon died as it took it */
	if (!sender->box)
		return;
	send_pool_serve(&sender->box->pool);
	channel_note_progress(endpoint_channel(sender->endpoint));
	reclaim_mark(&sender->box->reclaimable);
}

static int offer_to(const struct fast_box *box, const struct box_end *end, int doorbell)
{
	Control__Notice notice = CONTROL__NOTICE__INIT;
	Control__BoxOffer offer = CONTROL__BOX_OFFER__INIT;
	int fds[] = { box->fd, doorbell };

	offer.for_sending = end == box->sender;
	offer.slot = end->at->slot;
	offer.serial = end->at->serial;
	offer.arena_size = box->record->arena_size;
	offer.window = box->record->size;
	offer.receiver = box->receiver->at->incarnation;
	notice.body_case = CONTROL__NOTICE__BODY_BOX_OFFER;
	notice.box_offer = &offer;
	return endpoint_notify(end->endpoint, &notice, fds, COUNT_OF(fds));
}

/* The receiver first: until the sender has it too, nothing depends on the box. */
static bool hand_out(struct fast_box *box)
{
	int doorbells[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, doorbells))
		return false;
	control_refuse_fds(doorbells[0]);
	control_refuse_fds(doorbells[1]);

	bool done = !ledger_put_fd(box->all->runtime->ledger, box->record, BOX_PREFIX, box->fd);
	if (done) {
		store_release(&box->record->state, BOX_LIVE);
		/* Half handed out, it stays with the flow unused: the receiver takes no second. */
		done = !offer_to(box, box->receiver, doorbells[0]);
		if (done)
			offer_to(box, box->sender, doorbells[1]);
	}
	close(doorbells[0]);
	close(doorbells[1]);
	return done;
}

static bool box_new(struct boxes *all, const struct outbound_record *flow, struct box_end *sender,
		    struct box_end *receiver)
{
	const struct runtime *runtime = all->runtime;
	struct box_record *record = ledger_add(runtime->ledger, TABLE_BOXES);

	if (!record)
		return false;
	record->uid = endpoint_record(sender->endpoint)->uid;
	record->outbound = ledger_index(runtime->ledger, flow);
	record->flow_id = flow->flow_id;
	record->arena_size = endpoint_record(sender->endpoint)->arena_size;
	record->size =
		MIN(round_up_to(runtime->config->shm.fbox_size, BLOCK_BYTES), record->arena_size);
	record->granted = floor_of(record);

	int fd = shared_file_create("xport-box", BOX_HEAD_BYTES + record->arena_size);
	struct fast_box *box = fd < 0 ? NULL : box_open(all, record, fd, sender, receiver);
	if (!box) {
		close_if_valid(&fd);
		ledger_remove(runtime->ledger, record);
		return false;
	}
	if (!hand_out(box)) {
		box_leave(sender);
		box_leave(receiver);
		return false;
	}
	all->counters->fast_boxes_granted++;
	return true;
}

/* See enum box_recall. Returns whether it is gone. */
static bool take_if_idle(struct fast_box *box)
{
	struct boxes *all = box->all;
	struct box *shared = box->shared;
	uint32_t recall = BOX_IN_USE;

	if (!box->sender || !load_relaxed(&shared->accepted))
		return false;
	if (atomic_compare_exchange_strong(&shared->recall, &recall, BOX_MARKED)) {
		box->marked_ns = clock_now_ns();
		/* The flow must earn its next box. */
		store_relaxed(&slot_of(box->sender)->wants_box, 0);
	}
	if (clock_now_ns() - box->marked_ns < IDLE_NS || box->pool.grant.active > TAKE_BYTES_MAX ||
	    load_acquire(&shared->claimed) > load_acquire(&shared->queue.tail) ||
	    box_backlog(box->sender) ||
	    !atomic_compare_exchange_strong(&shared->recall, &recall, BOX_TAKEN))
		return false;
	dissolve(box);
	all->counters->fast_boxes_recalled++;
	return true;
}

/* Searches are spaced out, since many flows may want a box and find none idle. */
static void recall_one(struct box_set *set, uint64_t now_ns)
{
	const struct box_end *end;

	if (now_ns - set->searched_ns < SEARCH_EVERY_NS)
		return;
	set->searched_ns = now_ns;
	LIST_FOREACH(end, &set->ends, in_set)
		if (take_if_idle(end->box))
			return;
}

bool box_may_request(const struct boxes *all, const struct box_end *sender)
{
	struct user *user = endpoint_user(sender->endpoint);

	if (sender->box || all->runtime->now_ns < sender->retry_ns ||
	    endpoint_has_exited(sender->endpoint) || quota_is_tight(user, RESOURCE_BOXES))
		return false;
	if (quota_spare(user, RESOURCE_SEND_BYTES) >=
	    quota_limit(user, RESOURCE_SEND_BYTES) / 2 + FLOOR_BYTES)
		return true;
	send_pools_give_back(user);
	return false;
}

void box_request(struct boxes *all, const struct outbound_record *flow, struct box_end *sender,
		 struct box_end *receiver)
{
	uint64_t most = all->runtime->config->shm.fbox_max;
	struct box_set *fuller = sender->set->count >= most ? sender->set : receiver->set;

	if (receiver->box || (fuller->count < most && box_new(all, flow, sender, receiver)))
		return;
	sender->retry_ns = all->runtime->now_ns + SEARCH_EVERY_NS;
	recall_one(fuller, all->runtime->now_ns);
}
