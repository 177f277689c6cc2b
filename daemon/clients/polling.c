#include "daemon/clients/polling.h"

#include "daemon/clients/client.h"
#include "daemon/clients/inbound.h"
#include "daemon/clients/out_slots.h"
#include "daemon/clients/outbound.h"
#include "daemon/clients/reclaim.h"
#include "shm/wait_policy.h"

enum { EVENTS_PER_TURN = 64, SLOTS_PER_TURN = 256 };
/* Only a long stream of small messages gains more from being hot than leaving it costs. */
enum { HOT_AFTER_BYTES = 64 << 10, HOT_MESSAGE_MAX = 4096 };
#define COOL_EVERY_NS USEC(500)
#define RINGING_NS USEC(500)

void client_poll_for_a_while(struct client *client)
{
	client->was_busy = true;
	ENLIST(&client->clients->awake, client, in_awake);
}

void outbound_poll_for_a_while(struct outbound *outbound)
{
	if (!LISTED(outbound, in_polled))
		outbound->polled_from = outbound->source.tail;
	outbound->was_busy = true;
	ENLIST(&outbound->client->clients->polled, outbound, in_polled);
	client_poll_for_a_while(outbound->client);
}

void client_look_at_everything(struct client *client)
{
	/* A look that is under way has passed some slots already. */
	client->scans_due = client->scan_at ? 2 : 1;
	client_poll_for_a_while(client);
}

void client_post(struct client *client, enum ring_event_kind kind, uint32_t slot)
{
	event_ring_post(&client->segment->to_client, kind, slot);
	client->was_posted_to = true;
	ENLIST(&client->clients->to_wake, client, in_to_wake);
}

void client_note_progress(struct client *client)
{
	client->progressed = true;
	ENLIST(&client->clients->to_wake, client, in_to_wake);
}

static void wake(struct client *client)
{
	struct clients *clients = client->clients;
	struct segment *segment = client->segment;
	bool progressed = client->progressed, was_posted_to = client->was_posted_to;

	client->progressed = client->was_posted_to = false;
	if (client->socket < 0)
		return;
	/* Pairs with the fence in waiting_arm(): it sees the progress or we see that it cares. */
	fence_full();
	if ((was_posted_to || (progressed && load_relaxed(&segment->wants_progress))) &&
	    wakeup_needed(&segment->to_client.need_wakeup, &client->told)) {
		store_if_changed(&segment->daemon_wants_coalescing, ringer_note(&clients->ringer));
		doorbell_ring(client->socket);
		clients->counters.client_wakeups++;
	}
	store_if_changed(&segment->daemon_cpu, clients->cpu);
	clients->core_handed_work |= load_relaxed(&segment->client_cpu) == clients->cpu;
	client_poll_for_a_while(client);
}

void clients_wake(struct clients *clients)
{
	struct client *client;

	while ((client = TAILQ_FIRST(&clients->to_wake))) {
		DELIST(&clients->to_wake, client, in_to_wake);
		wake(client);
	}
}

bool clients_want_core(struct clients *clients)
{
	bool wanted = clients->core_handed_work;
	const struct client *client;

	clients->core_handed_work = false;
	TAILQ_FOREACH(client, &clients->awake, in_awake) {
		if (wanted)
			break;
		wanted = client->socket >= 0 &&
			 load_relaxed(&client->segment->client_cpu) == clients->cpu &&
			 !load_relaxed(&client->segment->client_waits);
	}
	return wanted;
}

bool clients_are_ringing(const struct clients *clients)
{
	return clients->now_ns - clients->rung_ns < RINGING_NS;
}

static void scan_some(struct client *client)
{
	for (int i = 0; i < SLOTS_PER_TURN; i++) {
		uint32_t index = client->scan_at++;
		bool out_slot_used = outbound_take_event(client, index);

		inbound_take_event(client, index);
		if (!out_slot_used && index >= client->in_slots.capacity) {
			client->scan_at = 0;
			client->scans_due--;
			client_serve_pool(client);
			return;
		}
	}
}

static void take_event(struct client *client)
{
	struct ring_event item;

	for (int i = 0; i < EVENTS_PER_TURN && event_ring_take(&client->segment->to_daemon, &item);
	     i++) {
		if (item.kind == RING_OUT_SLOT)
			outbound_take_event(client, item.slot);
		else if (item.kind == RING_IN_SLOT)
			inbound_take_event(client, item.slot);
		else if (item.kind == RING_POOL)
			client_serve_pool(client);
		else
			client_look_at_everything(client);
	}
}

static bool client_has_work(const struct client *client)
{
	return client->scans_due ||
	       (client->socket >= 0 && event_ring_pending(&client->segment->to_daemon));
}

static bool poll_clients(struct clients *clients)
{
	struct client *next;
	bool worked = false;

	for (struct client *client = TAILQ_FIRST(&clients->awake); client; client = next) {
		client_notice_close(client);

		bool has_work = client_has_work(client);

		if (has_work && client->socket >= 0) {
			store_if_changed(&client->segment->daemon_cpu, clients->cpu);
			take_event(client);
		}
		if (client->scans_due)
			scan_some(client);
		client->was_busy |= has_work;
		worked |= has_work;
		next = TAILQ_NEXT(client, in_awake);
		if (has_work)
			client_collect(client);
	}
	return worked;
}

static bool outbound_has_work(const struct outbound *outbound)
{
	return outbound->clearing ||
	       (outbound_takes_messages(outbound) && source_has_grown(&outbound->source));
}

static void consider_heating(struct outbound *outbound)
{
	if (outbound->hot || outbound->source.tail - outbound->polled_from < HOT_AFTER_BYTES ||
	    load_relaxed(&outbound->slot->largest) > HOT_MESSAGE_MAX || !barriers_work() ||
	    !outbound_takes_messages(outbound))
		return;
	outbound->hot = true;
	store_relaxed(&outbound->slot->queue.reader_need_wakeup, WAKEUP_HOT);
}

static bool poll_outbounds(struct clients *clients)
{
	struct outbound *next;
	bool worked = false;

	for (struct outbound *outbound = TAILQ_FIRST(&clients->polled); outbound; outbound = next) {
		next = TAILQ_NEXT(outbound, in_polled);
		if (!outbound_has_work(outbound))
			continue;
		worked = outbound->was_busy = outbound->client->was_busy = true;
		consider_heating(outbound);
		outbound_review(outbound);
	}
	return worked;
}

/* Asks those that have been quiet, or @all, to ring. Returns whether a flow among them was hot. */
static bool renew_watches(struct clients *clients, bool all)
{
	struct outbound *outbound;
	struct client *client;
	bool was_hot = false;

	TAILQ_FOREACH(outbound, &clients->polled, in_polled) {
		if (all || !outbound->was_busy) {
			was_hot |= outbound->hot;
			outbound->hot = outbound->was_busy = false;
			if (outbound_takes_messages(outbound))
				wakeup_request(&outbound->slot->queue.reader_need_wakeup,
					       &clients->epoch);
		}
	}
	TAILQ_FOREACH(client, &clients->awake, in_awake) {
		if (all || !client->was_busy) {
			client->was_busy = false;
			wakeup_request(&client->segment->to_daemon.need_wakeup, &clients->epoch);
		}
	}
	return was_hot;
}

static void cool(struct clients *clients, bool all)
{
	if (renew_watches(clients, all))
		barrier_everywhere();
	else
		fence_full();
	for (struct outbound *out = TAILQ_FIRST(&clients->polled), *next; out; out = next) {
		next = TAILQ_NEXT(out, in_polled);
		if (!out->was_busy && !outbound_has_work(out))
			DELIST(&clients->polled, out, in_polled);
		out->was_busy = false;
	}
	for (struct client *client = TAILQ_FIRST(&clients->awake), *next; client; client = next) {
		next = TAILQ_NEXT(client, in_awake);
		if (!client->was_busy && !client_has_work(client))
			DELIST(&clients->awake, client, in_awake);
		client->was_busy = false;
	}
	clients->cooled_ns = clients->now_ns;
}

bool clients_poll(struct clients *clients, uint64_t now_ns)
{
	clients->now_ns = now_ns;
	clients->cpu = current_cpu();

	bool worked = poll_clients(clients);
	worked |= poll_outbounds(clients);
	worked |= relay_turn(&clients->relay);
	if (now_ns - clients->cooled_ns > COOL_EVERY_NS)
		cool(clients, false);
	return worked;
}

bool clients_prepare_sleep(struct clients *clients)
{
	clients_wake(clients);
	cool(clients, true);
	return TAILQ_EMPTY(&clients->awake) && TAILQ_EMPTY(&clients->polled) &&
	       TAILQ_EMPTY(&clients->relay.busy);
}
