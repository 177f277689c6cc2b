#include "daemon/base/log.h"
#include "daemon/clients/box_grant.h"
#include "daemon/clients/client.h"
#include "daemon/clients/inbound.h"
#include "daemon/clients/listener.h"
#include "daemon/clients/offer.h"
#include "daemon/clients/out_slots.h"
#include "daemon/clients/outbound.h"
#include "daemon/clients/reclaim.h"
#include "daemon/clients/restore.h"

static struct clients *clients_new(const struct config *config, struct event_base *events,
				   struct store *store)
{
	struct clients *clients = malloc(sizeof(*clients));

	if (!clients)
		return NULL;
	/* A random epoch, or a client could take it for one that it has already told. */
	*clients = (struct clients){ .config = config,
				     .events = events,
				     .store = store,
				     .ledger.fd = -1,
				     .epoch = arc4random() & ~UINT32_C(1) };
	outbounds_fill_host(&clients->host);
	inbounds_fill_host(&clients->host);
	TAILQ_INIT(&clients->all);
	TAILQ_INIT(&clients->awake);
	TAILQ_INIT(&clients->to_wake);
	TAILQ_INIT(&clients->reclaimable);
	TAILQ_INIT(&clients->trimming);
	TAILQ_INIT(&clients->polled);
	TAILQ_INIT(&clients->detached);
	TAILQ_INIT(&clients->boxes);
	return clients;
}

int clients_open(struct clients **opened, const struct config *config, struct event_base *events,
		 struct store *store, const struct store_contents *contents)
{
	struct clients *clients = clients_new(config, events, store);

	if (clients)
		clients->ports = calloc(UINT16_MAX + 1, sizeof(*clients->ports));

	int r = clients && clients->ports ? reclaim_open(clients) : -ENOMEM;
	if (!r)
		r = restore(clients, contents);
	if (r < 0) {
		log_error("cannot set up the endpoints' state: %s", strerror(-r));
		clients_close(clients);
		return r;
	}
	relay_init(&clients->relay, &clients->host, ledger_node_id(&clients->ledger));
	*opened = clients;
	return 0;
}

int clients_start(struct clients *clients, struct net *net, int listener,
		  struct query_handler *queries)
{
	clients->net = net;
	restore_resume(clients);
	return listener_open(clients, listener, queries);
}

void clients_close(struct clients *clients)
{
	struct client *client;

	if (!clients)
		return;
	listener_close(clients);
	relay_destroy(&clients->relay);
	while (!TAILQ_EMPTY(&clients->boxes))
		box_forget(TAILQ_FIRST(&clients->boxes));
	while (clients->inbounds_by_key)
		inbound_forget(clients->inbounds_by_key);
	while ((client = TAILQ_FIRST(&clients->all))) {
		while (!TAILQ_EMPTY(&client->outbounds))
			outbound_forget(TAILQ_FIRST(&client->outbounds));
		client_forget(client);
	}
	if (clients->ports)
		offers_forget(clients);
	reclaim_close(clients);
	ledger_close(&clients->ledger);
	free(clients->ports);
	free(clients);
}

void clients_reconfigure(struct clients *clients, const struct config *config)
{
	struct client *client;

	clients->config = config;
	TAILQ_FOREACH(client, &clients->all, in_all) {
		store_relaxed(&client->segment->fbox_threshold,
			      (uint32_t)config->shm.fbox_threshold);
		client_serve_pool(client);
	}
}

struct stream_host *clients_stream_host(struct clients *clients)
{
	return &clients->host;
}

uint64_t clients_node_id(const struct clients *clients)
{
	return ledger_node_id(&clients->ledger);
}
