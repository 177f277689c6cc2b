#include "daemon/flows/inbound.h"

#include "daemon/flows/sink.h"
#include "shm/wakeup.h"

#include <errno.h>
#include <uthash.h>

struct inbound {
	enum in_flow_kind kind;
	struct inbounds *all;
	struct inbound_record *record;
	const struct stream_ops *ops;
	struct in_stream *stream;
	struct detached detached;
	bool has_route;
	UT_hash_handle by_key, by_route;

	struct receiver *receiver; /* NULL once the reader has left, and with it the rest */
	struct endpoint *endpoint;
	struct in_slot *slot;
	struct sink sink;
	struct box_end box;
	uint32_t told;
	struct inbound_queue *waits_in; /* for memory, if it does */
	TAILQ_ENTRY(inbound) in_queue;
};

static enum inbound_state state_of(const struct inbound *inbound)
{
	return load_relaxed(&inbound->record->state);
}

struct inbound *inbound_find(const struct inbounds *all, struct flow_key key)
{
	struct inbound *inbound;

	HASH_FIND(by_key, all->by_key, &key, sizeof(key), inbound);
	return inbound;
}

struct inbound *inbound_find_local(const struct inbounds *all, uint64_t flow_id)
{
	struct inbound *inbound = inbound_find(
		all, (struct flow_key){ ledger_node_id(all->runtime->ledger), flow_id });

	return inbound && inbound->receiver ? inbound : NULL;
}

struct box_end *inbound_box(struct inbound *inbound)
{
	return &inbound->box;
}

static void leave_route(struct inbound *inbound)
{
	if (inbound->has_route)
		HASH_DELETE(by_route, inbound->all->by_route, inbound);
	inbound->has_route = false;
}

static void wait_in(struct inbound *inbound, struct inbound_queue *queue)
{
	if (queue == inbound->waits_in)
		return;
	if (inbound->waits_in)
		TAILQ_REMOVE(inbound->waits_in, inbound, in_queue);
	else
		quota_note_starved(endpoint_user(inbound->endpoint));
	if (queue)
		TAILQ_INSERT_TAIL(queue, inbound, in_queue);
	inbound->waits_in = queue;
}

static void leave_receiver(struct inbound *inbound)
{
	struct receiver *receiver = inbound->receiver;

	if (!receiver)
		return;
	box_forget(&inbound->box);
	wait_in(inbound, NULL);
	share_charge(inbound->sink.share, RESOURCE_IN_FLOWS, -1);
	share_drop(inbound->sink.share);
	flow_table_remove(&receiver->flows, inbound->record->at.slot);
	inbound->receiver = NULL;
}

static void forget(struct inbound *inbound)
{
	leave_receiver(inbound);
	leave_route(inbound);
	detached_remove(&inbound->all->detached, &inbound->detached);
	if (inbound->by_key.tbl)
		HASH_DELETE(by_key, inbound->all->by_key, inbound);
	free(inbound);
}

static void inbound_free(struct inbound *inbound)
{
	ledger_remove(inbound->all->runtime->ledger, inbound->record);
	forget(inbound);
}

static void tell_reader(struct inbound *inbound)
{
	channel_post(endpoint_channel(inbound->endpoint), RING_IN_SLOT, inbound->record->at.slot);
}

static void mirror_ending(const struct inbound *inbound)
{
	if (state_of(inbound) != INBOUND_FINISHED)
		return;
	store_relaxed(&inbound->slot->error, inbound->record->ending_error);
	/* Pairs with the reader's acquire: having seen the end, it sees the last message. */
	store_release(&inbound->slot->state, inbound->record->ending);
}

static void open_slot(const struct inbound *inbound)
{
	const struct inbound_record *record = inbound->record;
	struct in_slot *slot = inbound->slot;

	slot_wipe(&slot->use, sizeof(*slot));
	memcpy(slot->from.node, &record->from, sizeof(slot->from.node));
	slot->from.incarnation = record->route.from_incarnation;
	slot->from.port = record->from_port;
	slot->from.user = user_tag(record->from_uid);
	slot->origin = record->origin;
	slot->order = record->order;
	store_relaxed(&slot->queue.consumed, record->origin);
	store_release(&slot->use.serial, record->at.serial);
}

/* Makes the client's slot show what the live record says. */
static void show(struct inbound *inbound)
{
	struct segment *segment = endpoint_segment(inbound->endpoint);
	const struct slot_ref *at = &inbound->record->at;

	if (load_relaxed(&inbound->slot->use.serial) != at->serial)
		open_slot(inbound);
	sink_start(&inbound->sink);
	mirror_ending(inbound);
	if (load_relaxed(&segment->in_slot_count) <= at->slot)
		store_release(&segment->in_slot_count, at->slot + 1);
	tell_reader(inbound);
}

static int join_receiver(struct inbound *inbound, struct receiver *receiver)
{
	struct inbound_record *record = inbound->record;
	struct endpoint *endpoint = receiver->flows.endpoint;
	struct receive_pool *pool = &endpoint_memory(endpoint)->receive;
	struct slot_pair *slots = endpoint_slot(endpoint, record->at.slot);

	if (!slots || flow_table_put(&receiver->flows, &record->at, inbound, &inbound->box) < 0)
		return -ENOMEM;
	inbound->receiver = receiver;
	inbound->endpoint = endpoint;
	inbound->slot = &slots->in;
	inbound->sink = (struct sink){
		.record = &record->sink,
		.queue = &inbound->slot->queue,
		.allocator = &pool->allocator,
		.message_max = (uint32_t)MIN(endpoint_record(endpoint)->message_max,
					     receive_pool_message_max(pool)),
		.grants_ahead = !ip_is_none(&record->from),
	};
	if (share_hold(&inbound->all->shares, endpoint_user(endpoint), record->from_uid,
		       &inbound->sink.share) < 0)
		return -ENOMEM;
	share_charge(inbound->sink.share, RESOURCE_IN_FLOWS, 1);
	return sink_retake(&inbound->sink);
}

static struct inbound *inbound_open(struct inbounds *all, struct receiver *receiver,
				    struct inbound_record *record)
{
	struct inbound *inbound = malloc(sizeof(*inbound));

	if (!inbound)
		return NULL;
	*inbound = (struct inbound){
		.kind = IN_FLOW_INBOUND, .all = all, .record = record, .told = WAKEUP_UNSEEN
	};
	HASH_ADD_KEYPTR(by_key, all->by_key, &record->key, sizeof(record->key), inbound);
	if (!inbound->by_key.tbl || (receiver && join_receiver(inbound, receiver) < 0)) {
		forget(inbound);
		return NULL;
	}
	if (receiver && state_of(inbound) != INBOUND_FINISHED) {
		HASH_ADD_KEYPTR(by_route, all->by_route, &record->route, sizeof(record->route),
				inbound);
		inbound->has_route = inbound->by_route.tbl;
	}
	return inbound;
}

static bool may_add_flow(struct inbounds *all, struct user *user, uid_t sender)
{
	struct share *share;

	if (quota_check(user, RESOURCE_IN_FLOWS, 1) < 0 ||
	    share_hold(&all->shares, user, sender, &share) < 0)
		return false;

	bool allowed = share_allows(share, RESOURCE_IN_FLOWS, 1);
	share_drop(share);
	return allowed;
}

struct inbound *inbound_new(struct receiver *receiver, const struct inbound_record *wanted)
{
	struct endpoint *endpoint = receiver->flows.endpoint;
	struct ledger *ledger = receiver->all->runtime->ledger;
	uint32_t slot = flow_table_free_slot(&receiver->flows);
	bool has_room = may_add_flow(receiver->all, endpoint_user(endpoint), wanted->from_uid) &&
			endpoint_slot(endpoint, slot);
	struct inbound_record *record = has_room ? ledger_add(ledger, TABLE_INBOUNDS) : NULL;

	if (!record)
		return NULL;
	*record = *wanted;
	record->at = endpoint_slot_ref(
		endpoint, slot, load_relaxed(&endpoint_slot(endpoint, slot)->in.use.serial) + 1);
	record->order = ledger_next_id(ledger);
	store_relaxed(&record->sink.published, record->origin);

	struct inbound *inbound = inbound_open(receiver->all, receiver, record);
	if (!inbound) {
		ledger_remove(ledger, record);
		return NULL;
	}
	store_release(&record->state, INBOUND_OPEN);
	show(inbound);
	receiver->all->counters->flows_accepted++;
	return inbound;
}

int inbound_restore(struct inbounds *all, struct receiver *receiver, struct inbound_record *record)
{
	if (load_relaxed(&record->state) == INBOUND_TOMBSTONE)
		receiver = NULL;
	else if (!receiver)
		return -ENOENT;

	struct inbound *inbound = inbound_open(all, receiver, record);
	if (!inbound)
		return -ENOMEM;
	if (receiver)
		show(inbound);
	if (state_of(inbound) != INBOUND_FINISHED)
		detached_add(&all->detached, &inbound->detached, record);
	return 0;
}

static void grant_credit(struct inbound *inbound)
{
	struct receiver *receiver = inbound->receiver;
	const struct inbound *longest_waiting = TAILQ_FIRST(&receiver->starved);
	uint64_t credit = sink_grant(&inbound->sink, !longest_waiting || longest_waiting == inbound,
				     inbound->all->runtime->now_ns);

	if (!inbound->sink.starved)
		wait_in(inbound, NULL);
	else
		wait_in(inbound,
			inbound->sink.is_over_share ? &receiver->over_share : &receiver->starved);
	if (inbound->stream)
		inbound->ops->grant(inbound->stream, credit);
	endpoint_mark(inbound->endpoint);
}

/* Stops at the first refusal unless @every_one. */
static void retry(struct inbound_queue *queue, bool every_one)
{
	for (struct inbound *inbound = TAILQ_FIRST(queue), *next; inbound; inbound = next) {
		next = TAILQ_NEXT(inbound, in_queue);
		grant_credit(inbound);
		if (inbound->waits_in == queue && !every_one)
			break;
	}
}

/* The sender is gone, and so cannot be told. */
static void log_unread(const struct inbound *inbound, uint64_t bytes, int error)
{
	const struct inbound_record *record = inbound->record;

	loss_log_add(inbound->all->losses,
		     &(struct loss){ .bytes = bytes,
				     .from_uid = record->from_uid,
				     .from = record->from,
				     .from_port = record->from_port,
				     .to_port = (uint16_t)record->route.to_port,
				     .error = error });
}

/* No more will arrive. What has is still read, and then the reader sees @ending. */
static void finish(struct inbound *inbound, enum in_state ending, int error)
{
	if (inbound->stream)
		inbound->ops->drop(inbound->stream);
	inbound->stream = NULL;
	if (!inbound->receiver) {
		const struct stream_verdict *verdict = &inbound->record->verdict;

		if (ending == IN_SENDER_GONE)
			log_unread(inbound, verdict->position - verdict->consumed, verdict->error);
		inbound_free(inbound);
		return;
	}
	detached_remove(&inbound->all->detached, &inbound->detached);
	leave_route(inbound);
	inbound->record->ending = ending;
	inbound->record->ending_error = error;
	store_release(&inbound->record->state, INBOUND_FINISHED);
	mirror_ending(inbound);
	sink_stop(&inbound->sink);
	wait_in(inbound, NULL);
	tell_reader(inbound);
}

/* The reader has closed, died or refused the flow. */
static void lose_reader(struct inbound *inbound, int error)
{
	struct inbound_record *record = inbound->record;
	bool sender_waits = state_of(inbound) == INBOUND_OPEN;

	if (sender_waits) {
		record->verdict = (struct stream_verdict){ error, sink_published(&inbound->sink),
							   sink_consumed(&inbound->sink) };
		store_release(&record->state, INBOUND_TOMBSTONE);
	} else if (record->ending == IN_SENDER_GONE) {
		log_unread(inbound, inbound_view(inbound).backlog,
			   record->ending_error == EHOSTUNREACH ? EHOSTUNREACH : error);
	}
	box_leave(&inbound->box);
	sink_destroy(&inbound->sink);
	endpoint_mark(inbound->endpoint);
	leave_receiver(inbound);
	leave_route(inbound);
	if (!sender_waits)
		inbound_free(inbound);
	else if (inbound->stream)
		inbound->ops->end(inbound->stream, &record->verdict, inbound);
}

bool inbound_reader_has_exited(const struct inbound *inbound)
{
	return endpoint_has_exited(inbound->endpoint);
}

/* The scan that follows an endpoint's exit ends its flows a slice at a time. One that gets data
 * meanwhile ends at once, so that the data can go to the port's next holder. */
static bool end_if_exited(struct inbound *inbound)
{
	if (!inbound_reader_has_exited(inbound))
		return false;
	lose_reader(inbound, endpoint_has_closed(inbound->endpoint) ? 0 : ECONNRESET);
	return true;
}

bool inbound_supersede(struct inbounds *all, const struct route_key *route, uint64_t flow_id)
{
	struct inbound *holder;

	HASH_FIND(by_route, all->by_route, route, sizeof(*route), holder);
	if (holder && holder->record->key.flow_id > flow_id)
		return false;
	if (holder && !end_if_exited(holder))
		finish(holder, IN_ENDED, 0);
	return true;
}

bool inbound_connect(struct inbound *inbound, const struct stream_ops *ops,
		     struct in_stream *stream, uint64_t sender_confirmed)
{
	if (state_of(inbound) == INBOUND_FINISHED)
		return false;
	if (inbound->stream)
		inbound->ops->drop(inbound->stream);
	detached_remove(&inbound->all->detached, &inbound->detached);
	inbound->ops = ops;
	inbound->stream = stream;
	if (!inbound->receiver) {
		ops->end(stream, &inbound->record->verdict, inbound);
		return true;
	}

	struct stream_accept accept = { .incarnation = inbound->record->at.incarnation,
					.message_max = inbound->sink.message_max,
					.position = sink_published(&inbound->sink),
					.uid = endpoint_record(inbound->endpoint)->uid };
	if (sender_confirmed == accept.position) {
		sink_rewind(&inbound->sink);
		tell_reader(inbound); /* so that it lets go of the emptied fragments */
	}
	ops->accept(stream, &accept, inbound);
	grant_credit(inbound);
	return true;
}

static struct span on_room(void *flow, uint64_t position)
{
	return sink_room(&((struct inbound *)flow)->sink, position);
}

static void announce_arrival(struct inbound *inbound)
{
	if (wakeup_needed(&inbound->slot->queue.reader_need_wakeup, &inbound->told))
		tell_reader(inbound);
	else
		channel_note_progress(
			endpoint_channel(inbound->endpoint)); /* it may want this core */
}

static void on_arrived(void *flow, uint64_t position)
{
	struct inbound *inbound = flow;

	if (end_if_exited(inbound))
		return;
	inbound->all->counters->flow_delivered_bytes += position - sink_published(&inbound->sink);
	sink_publish(&inbound->sink, position);
	/* Wake the reader at the end of the credit too: a corrupt header may make it await a
	 * position that never comes. */
	if (position >= MIN(load_relaxed(&inbound->slot->queue.awaited), inbound->sink.credit))
		announce_arrival(inbound);
	grant_credit(inbound);
}

static void on_needed(void *flow, const struct stream_need *need)
{
	struct inbound *inbound = flow;

	if (inbound->kind != IN_FLOW_INBOUND)
		return;
	sink_note_need(&inbound->sink, need);
	grant_credit(inbound);
}

void inbound_on_closed(struct inbound *inbound, enum stream_ending ending)
{
	bool sender_is_gone = ending == ENDING_CLOSED || ending == ENDING_DIED;

	inbound->stream = NULL;
	finish(inbound, sender_is_gone ? IN_SENDER_GONE : IN_ENDED,
	       ending == ENDING_DIED ? ECONNRESET : 0);
}

void inbound_on_lost(struct inbound *inbound, int error)
{
	inbound->stream = NULL;
	if (error)
		finish(inbound, IN_SENDER_GONE, error);
	else
		detached_add(&inbound->all->detached, &inbound->detached, inbound->record);
}

static void on_sender_gone(struct detached *detached, int error)
{
	finish(CONTAINER_OF(detached, struct inbound, detached), IN_SENDER_GONE, error);
}

struct flow_view inbound_view(const struct inbound *inbound)
{
	const struct sink *sink = &inbound->sink;
	struct flow_view view = { .node = inbound->record->from,
				  .port = inbound->record->from_port,
				  .sender_uid = inbound->record->from_uid,
				  .box_bytes = box_size(&inbound->box),
				  .backlog = sink_published(sink) - sink_consumed(sink) +
					     box_backlog(&inbound->box) };

	if (sink->starved)
		view.wait = FLOW_WAITS_FOR_QUOTA;
	else if (view.backlog >= FLOW_STALL_BYTES)
		view.wait = FLOW_WAITS_FOR_RECEIVER;
	else if (detached_is_waiting(&inbound->detached))
		view.wait = FLOW_WAITS_FOR_NODE;
	else
		view.wait = view.backlog ? FLOW_MOVING : FLOW_IDLE;
	return view;
}

void receiver_init(struct receiver *receiver, struct inbounds *all, struct endpoint *endpoint)
{
	*receiver = (struct receiver){ .all = all, .flows = { endpoint, RESOURCE_IN_FLOWS } };
	TAILQ_INIT(&receiver->starved);
	TAILQ_INIT(&receiver->over_share);
}

bool receiver_take_event(struct receiver *receiver, uint32_t slot)
{
	struct inbound *inbound = flow_table_get(&receiver->flows, slot);

	if (!inbound || end_if_exited(inbound))
		return false;

	bool freed = load_acquire(&inbound->slot->use.freed) == inbound->record->at.serial;
	if (freed)
		lose_reader(inbound, load_relaxed(&inbound->slot->queue.reader_error) == EMSGSIZE
					     ? EMSGSIZE
					     : ECONNRESET);
	else
		grant_credit(inbound);
	retry(&receiver->starved, false);
	retry(&receiver->over_share, false);
	return freed;
}

bool receiver_end_round(struct receiver *receiver)
{
	retry(&receiver->starved, true);
	retry(&receiver->over_share, true);
	return !TAILQ_EMPTY(&receiver->starved) || !TAILQ_EMPTY(&receiver->over_share);
}

void receiver_destroy(struct receiver *receiver)
{
	struct inbound *inbound;

	FLOW_TABLE_FOREACH(inbound, &receiver->flows)
		forget(inbound);
	flow_table_destroy(&receiver->flows);
}

void inbounds_init(struct inbounds *all, const struct runtime *runtime,
		   struct flow_counters *counters, struct loss_log *losses)
{
	*all = (struct inbounds){ .runtime = runtime, .counters = counters, .losses = losses };
	detached_set_init(&all->detached, runtime, on_sender_gone);
}

void inbounds_fill_host(struct stream_host *host)
{
	host->in_room = on_room;
	host->in_arrived = on_arrived;
	host->in_needed = on_needed;
}

void inbounds_meet_node(struct inbounds *all, const struct ip *ip, uint64_t node_id)
{
	detached_meet_node(&all->detached, ip, node_id);
}

void inbounds_dial(const struct inbounds *all, struct mesh *mesh)
{
	detached_dial(&all->detached, mesh);
}

void inbounds_destroy(struct inbounds *all)
{
	while (all->by_key)
		forget(all->by_key);
}
