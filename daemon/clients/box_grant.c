#include "daemon/clients/box_grant.h"

#include "daemon/clients/client.h"
#include "daemon/clients/inbound.h"
#include "daemon/clients/polling.h"
#include "daemon/clients/reclaim.h"
#include "daemon/state/store.h"

#define IDLE_NS MSEC(500)
#define SEARCH_EVERY_NS MSEC(100)
/* A box takes its three parties some 60 us to set up. The flows of an all-to-all exchange earn
 * theirs in the same round, which would stall for all of them. */
#define GRANT_EVERY_NS USEC(300)
enum { GRANTS_AT_ONCE = 2 };

/* What a box can count on with no daemon to ask. It gets the rest of its size while it is busy. */
#define FLOOR_BYTES MIB(1)

static uint64_t floor_of(const struct box_record *record)
{
	return MIN(FLOOR_BYTES, record->arena_size);
}

static struct stored_name name_of(const struct box_grant *box)
{
	return stored_name(BOX_PREFIX,
			   ledger_index(&box->clients->ledger, TABLE_BOXES, box->record));
}

static bool mark_live(struct lease *lease, struct pool *live)
{
	const struct box_grant *box = CONTAINER_OF(lease, struct box_grant, lease);

	return queue_mark_live(&box->shared->queue, box->record->arena_size, live);
}

static void join_ends(struct box_grant *box, struct outbound *outbound, struct inbound *inbound)
{
	box->outbound = outbound;
	box->inbound = inbound;
	if (outbound) {
		outbound->box = box;
		outbound->client->out_boxes++;
		box->lease.grant = &outbound->slot->box_grant;
	}
	if (inbound) {
		inbound->box = box;
		inbound->client->in_boxes++;
	}
}

struct box_grant *box_adopt(struct clients *clients, struct box_record *record, int fd,
			    struct outbound *outbound, struct inbound *inbound)
{
	struct box_grant *box = calloc(1, sizeof(*box));

	if (!box || mapping_open(&box->mapping, fd, BOX_HEAD_BYTES, BOX_HEAD_BYTES) < 0 ||
	    !(box->user = user_hold(&clients->users, record->uid))) {
		if (box)
			mapping_close(&box->mapping);
		free(box);
		return NULL;
	}
	box->clients = clients;
	box->record = record;
	box->shared = box->mapping.base;
	box->seen_ns = clients->now_ns;
	box->lease = (struct lease){ .allotment = { .fd = fd,
						    .file_offset = BOX_HEAD_BYTES,
						    .whole.size = record->arena_size,
						    .granted = &record->granted,
						    .account = &box->user->send_bytes,
						    .floor = floor_of(record) },
				     .mark_live = mark_live };
	join_ends(box, outbound, inbound);
	lease_start(&box->lease, clients->config);
	ENLIST(&clients->boxes, box, in_all);
	return box;
}

void box_forget(struct box_grant *box)
{
	DELIST(&box->clients->boxes, box, in_all);
	allotment_end(&box->lease.allotment);
	user_drop(&box->clients->users, box->user);
	mapping_close(&box->mapping);
	close(box->lease.allotment.fd);
	free(box);
}

static void collect(struct box_grant *box)
{
	if (box->outbound || box->inbound)
		return;
	ledger_remove(&box->clients->ledger, TABLE_BOXES, box->record);
	store_drop(box->clients->store, name_of(box).text);
	box_forget(box);
}

void box_lose_sender(struct outbound *outbound)
{
	struct box_grant *box = outbound->box;

	if (!box)
		return;
	outbound->client->out_boxes--;
	outbound->box = NULL;
	box->outbound = NULL;
	box->lease.grant = NULL;
	collect(box);
}

void box_lose_receiver(struct inbound *inbound)
{
	struct box_grant *box = inbound->box;

	if (!box)
		return;

	/* A receiver that was killed could not say so, and its sender may never leave the quick
	 * path. One that closed without having mapped the box leaves the verdict to the slot. */
	struct queue *queue = &box->shared->queue;
	if (load_relaxed(&queue->reader_need_wakeup) != WAKEUP_CLOSED) {
		store_relaxed(&queue->reader_error, ECONNRESET);
		store_release(&queue->reader_need_wakeup, WAKEUP_CLOSED);
	}
	inbound->client->in_boxes--;
	inbound->box = NULL;
	box->inbound = NULL;
	collect(box);
}

uint64_t box_backlog(const struct box_grant *box)
{
	uint64_t consumed = load_acquire(&box->shared->queue.consumed);
	uint64_t tail = load_acquire(&box->shared->queue.tail);

	return MIN(tail - MIN(tail, consumed), box->record->granted);
}

void box_serve(struct outbound *outbound)
{
	struct clients *clients = outbound->client->clients;

	if (!outbound->box)
		return;
	clients->counters.pool_refusals += !lease_serve(&outbound->box->lease, clients->config);
	client_note_progress(outbound->client);
	reclaim_schedule(clients);
}

static int offer_to(const struct box_grant *box, bool sender, int doorbell)
{
	Control__Notice notice = CONTROL__NOTICE__INIT;
	Control__BoxOffer offer = CONTROL__BOX_OFFER__INIT;
	int fds[] = { box->lease.allotment.fd, doorbell };

	offer.for_sending = sender;
	offer.slot = sender ? box->outbound->record->slot : box->inbound->record->slot;
	offer.serial = sender ? box->outbound->record->serial : box->inbound->record->serial;
	offer.arena_size = box->record->arena_size;
	offer.window = box->record->size;
	offer.receiver = box->inbound->record->receiver;
	notice.body_case = CONTROL__NOTICE__BODY_BOX_OFFER;
	notice.box_offer = &offer;
	return client_notify(sender ? box->outbound->client : box->inbound->client, &notice, fds,
			     COUNT_OF(fds));
}

/* The receiver first: until the sender has it too, nothing depends on the box. */
static bool hand_out(struct box_grant *box)
{
	int doorbells[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, doorbells))
		return false;
	control_refuse_fds(doorbells[0]);
	control_refuse_fds(doorbells[1]);

	bool done = !store_put(box->clients->store, name_of(box).text, box->lease.allotment.fd);
	if (done) {
		store_release(&box->record->state, BOX_LIVE);
		/* Half handed out, it stays with the flow unused: the receiver takes no second. */
		done = !offer_to(box, false, doorbells[0]);
		if (done)
			offer_to(box, true, doorbells[1]);
	}
	close(doorbells[0]);
	close(doorbells[1]);
	return done;
}

static bool box_new(struct outbound *outbound, struct inbound *inbound)
{
	struct clients *clients = inbound->clients;
	struct box_record *record = ledger_add(&clients->ledger, TABLE_BOXES);

	if (!record)
		return false;
	record->uid = outbound->client->record->uid;
	record->flow_id = outbound->record->flow_id;
	record->arena_size = outbound->client->record->arena_size;
	record->size =
		MIN(round_up_to(clients->config->shm.fbox_size, BLOCK_BYTES), record->arena_size);
	record->granted = floor_of(record);

	int fd = shared_file_create("xport-box", BOX_HEAD_BYTES + record->arena_size);
	struct box_grant *box = fd < 0 ? NULL : box_adopt(clients, record, fd, outbound, inbound);
	if (!box) {
		close_if_valid(&fd);
		ledger_remove(&clients->ledger, TABLE_BOXES, record);
		return false;
	}
	if (!hand_out(box)) {
		box_lose_sender(outbound);
		box_lose_receiver(inbound);
		return false;
	}
	clients->counters.fast_boxes_granted++;
	box->user->next_box_ns = MAX(box->user->next_box_ns,
				     clients->now_ns - (GRANTS_AT_ONCE - 1) * GRANT_EVERY_NS) +
				 GRANT_EVERY_NS;
	return true;
}

/* Returns whether its sender has now been asked to give it up. */
static bool recall_if_idle(struct box_grant *box)
{
	uint64_t now_ns = box->clients->now_ns, tail = load_relaxed(&box->shared->queue.tail);

	if (tail != box->seen_tail) {
		box->seen_tail = tail;
		box->seen_ns = now_ns;
	}
	if (now_ns - box->seen_ns < IDLE_NS || !box->outbound || box_backlog(box) ||
	    load_relaxed(&box->outbound->slot->give_up_box))
		return false;
	store_relaxed(&box->outbound->slot->give_up_box, 1);
	client_post(box->outbound->client, RING_OUT_SLOT, box->outbound->record->slot);
	box->clients->counters.fast_boxes_recalled++;
	return true;
}

static void recall_one(struct client *client, bool that_it_sends_on)
{
	struct outbound *outbound;
	struct inbound *inbound;

	if (that_it_sends_on) {
		TAILQ_FOREACH(outbound, &client->outbounds, in_client)
			if (outbound->box && recall_if_idle(outbound->box))
				return;
	} else {
		TAILQ_FOREACH(inbound, &client->inbounds, in_client)
			if (inbound->box && recall_if_idle(inbound->box))
				return;
	}
}

/* Searches that find nothing are spaced out, since every turn of a busy flow comes here. */
static bool may_search(struct client *client)
{
	if (client->clients->now_ns - client->boxes_searched_ns < SEARCH_EVERY_NS)
		return false;
	client->boxes_searched_ns = client->clients->now_ns;
	return true;
}

void box_consider(struct outbound *outbound)
{
	struct client *sender = outbound->client;
	struct clients *clients = sender->clients;
	const struct config *config = clients->config;

	if (outbound->box || client_has_exited(sender) ||
	    clients->now_ns < MAX(outbound->box_retry_ns, sender->user->next_box_ns) ||
	    sender->user->send_bytes + FLOOR_BYTES > config->quota.memory / 2)
		return;

	struct inbound *inbound = inbound_find_local(clients, outbound->record->flow_id);
	if (!inbound || inbound->box)
		return;

	bool sender_is_full = sender->out_boxes >= config->shm.fbox_max;
	if (!sender_is_full && inbound->client->in_boxes < config->shm.fbox_max &&
	    box_new(outbound, inbound))
		return;
	outbound->box_retry_ns = clients->now_ns + SEARCH_EVERY_NS;
	if (may_search(sender_is_full ? sender : inbound->client))
		recall_one(sender_is_full ? sender : inbound->client, sender_is_full);
}

bool boxes_end_round(struct clients *clients)
{
	struct box_grant *box;
	bool more = false;

	TAILQ_FOREACH(box, &clients->boxes, in_all) {
		const struct grant *grant = box->lease.grant;

		if (box->record->granted <= floor_of(box->record) &&
		    !(grant && load_relaxed(&grant->starved)))
			continue;
		more = true;
		lease_plan_trim(&box->lease, false, clients->config);
		if (box->outbound)
			box_serve(box->outbound);
	}
	return more;
}

bool boxes_trim(struct clients *clients)
{
	struct box_grant *box;
	bool more = false;

	TAILQ_FOREACH(box, &clients->boxes, in_all) {
		if (!allotment_is_trimming(&box->lease.allotment))
			continue;
		lease_trim(&box->lease);
		more |= allotment_is_trimming(&box->lease.allotment);
		if (box->outbound)
			client_note_progress(box->outbound->client);
	}
	return more;
}
