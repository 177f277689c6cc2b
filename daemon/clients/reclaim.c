#include "daemon/clients/reclaim.h"

#include "daemon/clients/box_grant.h"
#include "daemon/clients/client.h"
#include "daemon/clients/inbound.h"
#include "daemon/clients/offer.h"
#include "daemon/clients/outbound.h"
#include "daemon/clients/polling.h"
#include "shm/wait_policy.h"

#define ROUND_NS SEC(1)
#define TRIM_PAUSE_NS MSEC(1)
#define TRIM_TIME_NS USEC(500)

void reclaim_schedule(struct clients *clients)
{
	if (!evtimer_pending(clients->round_timer, NULL))
		timer_start(clients->round_timer, ROUND_NS);
}

void client_serve_pool(struct client *client)
{
	if (client_has_exited(client))
		return;
	client->clients->counters.pool_refusals +=
		!lease_serve(&client->lease, client->clients->config);
	client_note_progress(client);
	client_mark_reclaimable(client);
}

/* Returns whether the client needs another round. */
static bool end_round(struct client *client)
{
	struct clients *clients = client->clients;
	bool quiet = !client->used_memory;
	struct outbound *outbound;

	client->used_memory = false;
	TAILQ_FOREACH(outbound, &client->outbounds, in_client)
		outbound_end_round(outbound);
	lease_plan_trim(&client->lease, quiet, clients->config);
	ENLIST(&clients->trimming, client, in_trimming);
	if (client_has_exited(client))
		return !quiet;
	inbox_plan_trim(&client->inbox, quiet);
	inbounds_retry_starved(client, true);
	offers_admit(client);
	client_note_progress(client);
	return !quiet || client->used_memory || !TAILQ_EMPTY(&client->starved) ||
	       clients->ports[client->record->port].waiting;
}

static void on_trim(evutil_socket_t unused, short what, void *argument)
{
	uint64_t deadline_ns = clock_now_ns() + TRIM_TIME_NS;
	struct clients *clients = argument;
	struct client *client;
	bool more = boxes_trim(clients);

	while (clock_now_ns() < deadline_ns && (client = TAILQ_FIRST(&clients->trimming))) {
		DELIST(&clients->trimming, client, in_trimming);
		lease_trim(&client->lease);
		if (inbox_trim(&client->inbox) || allotment_is_trimming(&client->lease.allotment))
			ENLIST(&clients->trimming, client, in_trimming);
		client_note_progress(client);
	}
	if (more || !TAILQ_EMPTY(&clients->trimming))
		timer_start(clients->trim_timer, TRIM_PAUSE_NS);
}

static void on_round(evutil_socket_t unused, short what, void *argument)
{
	struct clients *clients = argument;
	struct client *next;

	for (struct client *client = TAILQ_FIRST(&clients->reclaimable); client; client = next) {
		bool again = end_round(client);

		next = TAILQ_NEXT(client, in_reclaimable);
		if (!again)
			DELIST(&clients->reclaimable, client, in_reclaimable);
	}
	if (boxes_end_round(clients) || !TAILQ_EMPTY(&clients->reclaimable))
		reclaim_schedule(clients);
	on_trim(-1, 0, clients);
}

int reclaim_open(struct clients *clients)
{
	clients->round_timer = evtimer_new(clients->events, on_round, clients);
	clients->trim_timer = evtimer_new(clients->events, on_trim, clients);
	return clients->round_timer && clients->trim_timer ? 0 : -ENOMEM;
}

void reclaim_close(struct clients *clients)
{
	event_free_if_any(&clients->round_timer);
	event_free_if_any(&clients->trim_timer);
}
