/* All the flows of one loop. This is where the events of endpoints and of links come up to, and are
 * passed to the flow that they concern. */
#pragma once

#include "daemon/flows/offer.h"

struct flows;

/* The context of each endpoint. */
struct endpoint_flows {
	struct flows *all;
	struct sender sender;
	struct receiver receiver;
	struct watched watched;
	struct admission admission;
};

/* NULL: no memory. */
struct flows *flows_new(const struct runtime *runtime);
/* After the endpoints. */
int flows_restore(struct flows *flows, struct restore *restore);
void flows_start(struct flows *flows, struct net *net);
/* Frees this process's view alone, after the endpoints'. */
void flows_free(struct flows *flows);

struct endpoint_hooks *flows_endpoint_hooks(struct flows *flows);
struct stream_host *flows_stream_host(struct flows *flows);
void flows_visit_counters(const struct flows *flows, struct counter_visitor *visitor);

/* Takes in what senders have written, and moves local flows. Returns whether there was any. */
bool flows_poll(struct flows *flows);
/* Stops polling those that have been quiet, or @everyone. Returns whether all are at rest now. */
bool flows_cool(struct flows *flows, bool everyone);
