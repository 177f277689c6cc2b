/* Puts together the side of the loop that faces clients: the ledger, memory, endpoints and flows.
 */
#pragma once

#include "daemon/endpoints/listener.h"
#include "daemon/link/stream.h"
#include "daemon/report/report.h"
#include "shm/wait_policy.h"

struct clients;
struct config;
struct event_base;
struct net;
struct store;
struct store_contents;

/* Takes over the endpoints that @contents holds. No flow moves until clients_start(). */
int clients_open(struct clients **clients, const struct config *config, struct event_base *events,
		 struct store *store, const struct store_contents *contents);
int clients_start(struct clients *clients, struct net *net, int listener,
		  struct query_handler *queries);
/* Frees this process's view alone. The mesh must be gone, or never run again. */
void clients_close(struct clients *clients);
void clients_reconfigure(struct clients *clients, const struct config *config);

struct stream_host *clients_stream_host(struct clients *clients);
uint64_t clients_node_id(const struct clients *clients);
const struct endpoints *clients_endpoints(const struct clients *clients);
struct report_sources clients_report_sources(const struct clients *clients, struct net *net);

/* Takes in what clients have written and moves local flows. Returns whether there was any. */
bool clients_poll(struct clients *clients, uint64_t now_ns);
/* Wakes the clients that have been given something. */
void clients_wake(struct clients *clients);
/* Asking counts as handing the core over. */
enum core_demand clients_want_core(struct clients *clients);
/* Whether a doorbell has been heard lately, so that more may well follow. */
bool clients_are_ringing(const struct clients *clients);
/* Asks all clients to ring. False: one had work, so do not sleep. */
bool clients_prepare_sleep(struct clients *clients);
