#include "daemon/clients.h"

#include "daemon/base/jobs.h"
#include "daemon/base/log.h"
#include "daemon/config/config.h"
#include "daemon/endpoints/ports.h"
#include "daemon/feeds/feeds.h"
#include "daemon/flows/flows.h"
#include "daemon/memory/reclaim.h"
#include "daemon/net/net.h"

#include <errno.h>

#define COOL_EVERY_NS USEC(500)

struct clients {
	struct runtime runtime;
	struct endpoints *endpoints;
	struct client_channels *channels;
	struct flows *flows;
	struct feeds *feeds;
	struct listener *listener;
	uint64_t cooled_ns;
	struct net *net;
	uint64_t addresses_version;
	struct node_addresses addresses;
	struct config config;
	struct ports ports;
};

/* Each layer from the bottom up. */
static int build(struct clients *clients, struct restore *restore)
{
	struct runtime *runtime = &clients->runtime;

	int r = job_queue_open(&runtime->closer, runtime->events);
	if (r < 0)
		return r;
	if (!(runtime->quotas = quotas_new(runtime->config, runtime->events, runtime->closer)) ||
	    !(runtime->reclaim = reclaim_new(runtime->events)) ||
	    !(clients->flows = flows_new(runtime)) ||
	    !(clients->endpoints = endpoints_new(runtime, flows_endpoint_hooks(clients->flows))) ||
	    !(clients->feeds =
		      feeds_new(runtime, clients->endpoints, flows_stream_host(clients->flows))))
		return -ENOMEM;
	clients->channels = endpoints_channels(clients->endpoints);
	return endpoints_restore(clients->endpoints, restore)
		       ?: flows_restore(clients->flows, restore) ?: feeds_restore(clients->feeds, restore);
}

int clients_open(struct clients **opened, const struct config *config, struct event_base *events,
		 struct store *store, const struct store_contents *contents)
{
	struct clients *clients = calloc(1, sizeof(*clients));
	struct restore restore;

	if (!clients)
		return -ENOMEM;
	clients->config = *config;
	clients->runtime = (struct runtime){ .config = &clients->config,
					     .events = events,
					     .ports = &clients->ports };

	int r = restore_begin(&restore, &clients->runtime.ledger, store, contents)
			?: build(clients, &restore);
	restore_end(&restore, !r);
	if (r < 0) {
		log_error("cannot set up the endpoints' state: %s", strerror(-r));
		clients_close(clients);
		return r;
	}
	*opened = clients;
	return 0;
}

static void show_addresses(struct clients *clients)
{
	clients->addresses_version = net_addresses_version(clients->net);
	clients->addresses = net_own_addresses(clients->net);
	clients->runtime.addresses = &clients->addresses;
	endpoints_show_settings(clients->endpoints);
}

int clients_start(struct clients *clients, struct net *net, int listener,
		  struct query_handler *queries)
{
	clients->net = net;
	show_addresses(clients);
	flows_start(clients->flows, net);
	feeds_start(clients->feeds, net);
	endpoints_resume(clients->endpoints);
	return listener_open(&clients->listener, &clients->runtime, clients->endpoints, listener,
			     queries);
}

void clients_close(struct clients *clients)
{
	if (!clients)
		return;
	listener_close(clients->listener);
	feeds_free(clients->feeds);
	endpoints_free(clients->endpoints);
	flows_free(clients->flows);
	reclaim_free(clients->runtime.reclaim);
	quotas_free(clients->runtime.quotas);
	job_queue_close(clients->runtime.closer);
	ledger_close(clients->runtime.ledger);
	free(clients);
}

void clients_reconfigure(struct clients *clients, const struct config *config)
{
	clients->config = *config;
	endpoints_reconfigure(clients->endpoints);
}

struct stream_host *clients_stream_host(struct clients *clients)
{
	return flows_stream_host(clients->flows);
}

uint64_t clients_node_id(const struct clients *clients)
{
	return ledger_node_id(clients->runtime.ledger);
}

const struct endpoints *clients_endpoints(const struct clients *clients)
{
	return clients->endpoints;
}

static void visit_counters(const void *context, struct counter_visitor *visitor)
{
	const struct clients *clients = context;
	const struct endpoint_counters *counters = endpoints_counters(clients->endpoints);

	ENDPOINT_COUNTERS(COUNTER_VISIT)
	flows_visit_counters(clients->flows, visitor);
	feeds_visit_counters(clients->feeds, visitor);
	quotas_visit_counters(clients->runtime.quotas, visitor);
}

struct report_sources clients_report_sources(const struct clients *clients, struct net *net)
{
	return (struct report_sources){ .config = &clients->config,
					.net = net,
					.endpoints = clients->endpoints,
					.feeds = clients->feeds,
					.quotas = clients->runtime.quotas,
					.visit_counters = visit_counters,
					.context = clients };
}

static bool cool(struct clients *clients, bool everyone)
{
	bool flows_rest = flows_cool(clients->flows, everyone);
	bool feeds_rest = feeds_cool(clients->feeds, everyone);

	clients->cooled_ns = clients->runtime.now_ns;
	if (clients->addresses_version != net_addresses_version(clients->net))
		show_addresses(clients);
	return channels_cool(clients->channels, everyone) && flows_rest && feeds_rest;
}

bool clients_poll(struct clients *clients, uint64_t now_ns)
{
	clients->runtime.now_ns = now_ns;

	bool worked = endpoints_poll(clients->endpoints);
	worked |= flows_poll(clients->flows);
	worked |= feeds_poll(clients->feeds);
	if (now_ns - clients->cooled_ns > COOL_EVERY_NS)
		cool(clients, false);
	return worked;
}

void clients_wake(struct clients *clients)
{
	channels_wake(clients->channels);
}

enum core_demand clients_want_core(struct clients *clients)
{
	return channels_want_core(clients->channels);
}

bool clients_are_ringing(const struct clients *clients)
{
	return endpoints_are_ringing(clients->endpoints);
}

bool clients_prepare_sleep(struct clients *clients)
{
	clients_wake(clients);
	return cool(clients, true);
}
