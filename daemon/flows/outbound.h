/* A flow as its sender's daemon sees it: from the client's slot to a stream.
 *
 * Every event only changes a fact and has the flow *reviewed*, which works out from the facts what
 * is to be done. A daemon that takes over therefore has nothing to replay. */
#pragma once

#include "daemon/flows/inbound.h"
#include "daemon/flows/source_poll.h"

struct net;
struct outbound;

/* No field leaves padding. The node is none for this one. */
struct node_port {
	struct ip node;
	uint16_t port;
};

/* What every outgoing flow uses. Its owner fills it in. */
struct outbounds {
	const struct runtime *runtime;
	struct flow_counters *counters;
	struct relay *relay;
	struct boxes *boxes;
	struct inbounds *inbounds; /* for the other ends of local flows */
	struct source_polls *polls;
	struct loss_log *losses;
	struct net *net;
};

void outbounds_fill_host(struct stream_host *host);
/* Takes in what has been written to the polled queues. Returns whether there was any. */
bool outbounds_poll(struct outbounds *all);

/* For a slot that has just come into use. NULL: no memory. */
struct outbound *outbound_new(struct outbounds *all, struct flow_table *table, uint32_t slot,
			      uint32_t serial);
int outbound_restore(struct outbounds *all, struct flow_table *table,
		     struct outbound_record *record, void **restored);
/* Frees this process's view of it. */
void outbound_forget(struct outbound *outbound);

/* Its slot may have changed. May free the flow, but never its endpoint. */
void outbound_take_event(struct outbound *outbound);
/* Gives up the credit of a flow that has been idle for a round. */
void outbound_end_round(struct outbound *outbound);

/* NULL unless it is still the flow @flow_id. */
struct box_end *outbound_box(struct outbound *outbound, uint64_t flow_id);
/* Where a flow to @to would lead. */
struct node_port outbounds_destination(const struct outbounds *all, struct peer_address to);
/* Whether it is a flow that no receiver has accepted yet. Gives where it leads in any case. */
bool outbound_is_unaccepted(const struct outbound *outbound, struct node_port *to);
/* False if its client has let go of it. */
bool outbound_view(const struct outbound *outbound, struct flow_view *view);
