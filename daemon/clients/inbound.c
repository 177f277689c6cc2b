#include "daemon/clients/inbound.h"

#include "daemon/clients/box_grant.h"
#include "daemon/clients/client.h"
#include "daemon/clients/offer.h"
#include "daemon/clients/polling.h"
#include "daemon/clients/reclaim.h"

static enum inbound_state state_of(const struct inbound *inbound)
{
	return load_relaxed(&inbound->record->state);
}

struct inbound *inbound_find(const struct clients *clients, struct flow_key key)
{
	struct inbound *inbound;

	HASH_FIND(by_key, clients->inbounds_by_key, &key, sizeof(key), inbound);
	return inbound;
}

struct inbound *inbound_find_local(const struct clients *clients, uint64_t flow_id)
{
	struct inbound *inbound = inbound_find(
		clients, (struct flow_key){ ledger_node_id(&clients->ledger), flow_id });

	return inbound && inbound->client ? inbound : NULL;
}

static void leave_lane(struct inbound *inbound)
{
	if (inbound->in_lane)
		HASH_DELETE(by_lane, inbound->clients->inbounds_by_lane, inbound);
	inbound->in_lane = false;
}

static void stop_awaiting(struct inbound *inbound)
{
	DELIST(&inbound->clients->detached, inbound, in_detached);
	event_free_if_any(&inbound->detach_timer);
}

static void leave_client(struct inbound *inbound)
{
	struct client *client = inbound->client;

	if (!client)
		return;
	DELIST(&client->inbounds, inbound, in_client);
	DELIST(&client->starved, inbound, in_starved);
	client->in_slots.entries[inbound->record->slot] = NULL;
	client->in_slot_search = MIN(client->in_slot_search, inbound->record->slot);
	client->user->in_flows--;
	inbound->client = NULL;
}

void inbound_forget(struct inbound *inbound)
{
	leave_client(inbound);
	leave_lane(inbound);
	stop_awaiting(inbound);
	if (inbound->by_key.tbl)
		HASH_DELETE(by_key, inbound->clients->inbounds_by_key, inbound);
	free(inbound);
}

static void inbound_free(struct inbound *inbound)
{
	ledger_remove(&inbound->clients->ledger, TABLE_INBOUNDS, inbound->record);
	inbound_forget(inbound);
}

static void tell_reader(struct inbound *inbound)
{
	client_post(inbound->client, RING_IN_SLOT, inbound->record->slot);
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
	slot->from.incarnation = record->lane.from_incarnation;
	slot->from.port = record->from_port;
	slot->origin = record->origin;
	slot->order = record->order;
	store_relaxed(&slot->queue.consumed, record->origin);
	store_release(&slot->use.serial, record->serial);
}

static int join_client(struct inbound *inbound, struct client *client)
{
	struct inbound_record *record = inbound->record;

	if (slot_table_put(&client->in_slots, record->slot, NULL) < 0 ||
	    inbox_reclaim(&client->inbox, &record->sink) < 0)
		return -ENOMEM;
	client->in_slots.entries[record->slot] = inbound;
	client->in_slot_count = MAX(client->in_slot_count, record->slot + 1);
	client->user->in_flows++;
	ENLIST(&client->inbounds, inbound, in_client);
	inbound->client = client;
	inbound->slot = &client->segment->slots[record->slot].in;
	inbound->sink = (struct sink){
		.record = &record->sink,
		.queue = &inbound->slot->queue,
		.supply = &client->inbox.supply,
		.message_max = (uint32_t)MIN(client->record->message_max,
					     inbox_message_max(&client->inbox)),
		.grants_ahead = !ip_is_none(&record->from),
	};
	return 0;
}

struct inbound *inbound_adopt(struct clients *clients, struct client *client,
			      struct inbound_record *record)
{
	struct inbound *inbound = malloc(sizeof(*inbound));

	if (!inbound)
		return NULL;
	*inbound = (struct inbound){ .clients = clients, .record = record, .told = WAKEUP_UNSEEN };
	HASH_ADD_KEYPTR(by_key, clients->inbounds_by_key, &record->key, sizeof(record->key),
			inbound);
	if (!inbound->by_key.tbl || (client && join_client(inbound, client) < 0)) {
		inbound_forget(inbound);
		return NULL;
	}
	if (client && state_of(inbound) != INBOUND_FINISHED) {
		HASH_ADD_KEYPTR(by_lane, clients->inbounds_by_lane, &record->lane,
				sizeof(record->lane), inbound);
		inbound->in_lane = inbound->by_lane.tbl;
	}
	return inbound;
}

void inbound_show(struct inbound *inbound)
{
	struct client *client = inbound->client;

	if (load_relaxed(&inbound->slot->use.serial) != inbound->record->serial)
		open_slot(inbound);
	sink_start(&inbound->sink);
	mirror_ending(inbound);
	if (load_relaxed(&client->segment->in_slot_count) < client->in_slot_count)
		store_release(&client->segment->in_slot_count, client->in_slot_count);
	tell_reader(inbound);
}

static void grant_credit(struct inbound *inbound)
{
	struct client *client = inbound->client;
	const struct inbound *longest_waiting = TAILQ_FIRST(&client->starved);
	uint64_t credit =
		sink_grant(&inbound->sink, !longest_waiting || longest_waiting == inbound);

	if (!inbound->sink.starved)
		DELIST(&client->starved, inbound, in_starved);
	else if (!LISTED(inbound, in_starved))
		inbound->clients->counters.pool_refusals++;
	if (inbound->sink.starved)
		ENLIST(&client->starved, inbound, in_starved);
	if (inbound->stream)
		inbound->carrier->grant(inbound->stream, credit);
	client_mark_reclaimable(client);
}

void inbounds_retry_starved(struct client *client, bool all)
{
	struct inbound *next;

	for (struct inbound *inbound = TAILQ_FIRST(&client->starved); inbound; inbound = next) {
		next = TAILQ_NEXT(inbound, in_starved);
		grant_credit(inbound);
		if (inbound->sink.starved && !all)
			break;
	}
}

void inbound_finish(struct inbound *inbound, enum in_state ending, int error)
{
	if (inbound->stream)
		inbound->carrier->drop(inbound->stream);
	inbound->stream = NULL;
	if (!inbound->client) {
		inbound_free(inbound);
		return;
	}
	stop_awaiting(inbound);
	leave_lane(inbound);
	inbound->record->ending = ending;
	inbound->record->ending_error = error;
	store_release(&inbound->record->state, INBOUND_FINISHED);
	mirror_ending(inbound);
	sink_stop(&inbound->sink);
	DELIST(&inbound->client->starved, inbound, in_starved);
	tell_reader(inbound);
}

void inbound_lose_reader(struct inbound *inbound, int error)
{
	struct inbound_record *record = inbound->record;
	struct client *client = inbound->client;
	bool sender_waits = state_of(inbound) == INBOUND_OPEN;

	if (sender_waits) {
		record->verdict = (struct stream_verdict){ error, sink_published(&inbound->sink),
							   sink_consumed(&inbound->sink) };
		store_release(&record->state, INBOUND_TOMBSTONE);
	}
	box_lose_receiver(inbound);
	sink_destroy(&inbound->sink);
	leave_client(inbound);
	leave_lane(inbound);
	client_mark_reclaimable(client);
	if (!sender_waits)
		inbound_free(inbound);
	else if (inbound->stream)
		inbound->carrier->end(inbound->stream, &record->verdict);
}

void inbound_take_event(struct client *client, uint32_t index)
{
	struct inbound *inbound = slot_table_get(&client->in_slots, index);

	if (!inbound)
		return;
	if (load_acquire(&inbound->slot->use.freed) == inbound->record->serial) {
		uint32_t error = load_relaxed(&inbound->slot->queue.reader_error);

		inbound_lose_reader(inbound, error == EMSGSIZE ? EMSGSIZE : ECONNRESET);
		offers_admit(client);
	} else {
		grant_credit(inbound);
	}
	inbounds_retry_starved(client, false);
}

static void on_sender_silent(evutil_socket_t unused, short what, void *argument)
{
	inbound_finish(argument, IN_SENDER_GONE, EHOSTUNREACH);
}

void inbound_await_sender(struct inbound *inbound)
{
	struct clients *clients = inbound->clients;

	inbound->stream = NULL;
	inbound->detach_timer = evtimer_new(clients->events, on_sender_silent, inbound);
	if (!inbound->detach_timer) {
		inbound_finish(inbound, IN_SENDER_GONE, ENOMEM);
		return;
	}
	timer_start(inbound->detach_timer, clients->config->net.peer_timeout_ns);
	ENLIST(&clients->detached, inbound, in_detached);
}

void inbound_connect(struct inbound *inbound, const struct carrier *carrier,
		     struct in_stream *stream, uint64_t sender_confirmed)
{
	if (inbound->stream)
		inbound->carrier->drop(inbound->stream);
	stop_awaiting(inbound);
	inbound->carrier = carrier;
	inbound->stream = stream;
	if (!inbound->client) {
		carrier->hold(stream, inbound);
		carrier->end(stream, &inbound->record->verdict);
		return;
	}

	struct stream_accept accept = { inbound->record->receiver, inbound->sink.message_max,
					sink_published(&inbound->sink) };
	if (sender_confirmed == accept.position) {
		sink_rewind(&inbound->sink);
		tell_reader(inbound); /* so that it lets go of the emptied fragments */
	}
	carrier->accept(stream, &accept, inbound);
	grant_credit(inbound);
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
		client_note_progress(inbound->client); /* it may want this core */
}

static void on_arrived(void *flow, uint64_t position)
{
	struct inbound *inbound = flow;

	inbound->clients->counters.flow_delivered_bytes +=
		position - sink_published(&inbound->sink);
	sink_publish(&inbound->sink, position);
	/* A false length may never be reached, and the reader must then find that out. */
	if (position >= MIN(load_relaxed(&inbound->slot->queue.awaited), inbound->sink.credit))
		announce_arrival(inbound);
	grant_credit(inbound);
}

static void on_needed(void *flow, const struct stream_need *need)
{
	struct inbound *inbound = flow;

	sink_note_need(&inbound->sink, need);
	grant_credit(inbound);
}

static void on_closed(void *flow, enum stream_ending ending)
{
	struct inbound *inbound = flow;
	bool sender_is_gone = ending == ENDING_CLOSED || ending == ENDING_DIED;

	inbound->stream = NULL;
	if (!inbound->record)
		offer_withdraw(inbound);
	else
		inbound_finish(inbound, sender_is_gone ? IN_SENDER_GONE : IN_ENDED,
			       ending == ENDING_DIED ? ECONNRESET : 0);
}

static void on_lost(void *flow, int error)
{
	struct inbound *inbound = flow;

	inbound->stream = NULL;
	if (!inbound->record)
		offer_withdraw(inbound);
	else if (error)
		inbound_finish(inbound, IN_SENDER_GONE, error);
	else
		inbound_await_sender(inbound);
}

static void on_node_met(struct stream_host *host, const struct ip *ip, uint64_t node_id)
{
	const struct clients *clients = CONTAINER_OF(host, struct clients, host);
	struct inbound *next;

	for (struct inbound *inbound = TAILQ_FIRST(&clients->detached); inbound; inbound = next) {
		next = TAILQ_NEXT(inbound, in_detached);
		if (ip_equal(&inbound->record->from, ip) && inbound->record->key.node_id != node_id)
			inbound_finish(inbound, IN_SENDER_GONE, ECONNRESET);
	}
}

void inbounds_fill_host(struct stream_host *host)
{
	host->in_offered = offer_arrive;
	host->in_room = on_room;
	host->in_arrived = on_arrived;
	host->in_needed = on_needed;
	host->in_closed = on_closed;
	host->in_lost = on_lost;
	host->node_met = on_node_met;
}
