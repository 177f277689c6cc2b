/* A flow as its receiver's daemon sees it: from a stream to the client's slot.
 * It lasts until the sender has finished and the reader has left, in either order. */
#pragma once

#include "daemon/flows/detached.h"
#include "daemon/flows/flow_table.h"
#include "daemon/flows/flow_view.h"
#include "daemon/flows/loss.h"
#include "daemon/flows/relay.h"
#include "daemon/memory/share.h"

struct inbound;

/* Starts whatever an incoming stream is given as its flow: an inbound, an offer that waits, or a
 * watcher. */
enum in_flow_kind { IN_FLOW_INBOUND, IN_FLOW_OFFER, IN_FLOW_WATCHER };

struct inbounds {
	const struct runtime *runtime;
	struct flow_counters *counters;
	struct loss_log *losses;
	struct shares shares;
	struct inbound *by_key, *by_route;
	struct detached_set detached;
};

/* The incoming side of one endpoint. */
struct receiver {
	struct inbounds *all;
	struct flow_table flows;
	/* Memory goes to starved flows in the order that they asked. Those whose sender holds its
	 * share wait apart, so that they keep nobody else waiting. */
	TAILQ_HEAD(inbound_queue, inbound) starved, over_share;
};

void inbounds_init(struct inbounds *all, const struct runtime *runtime,
		   struct flow_counters *counters, struct loss_log *losses);
/* Sets the callbacks that carry data. Those that open and end a stream go through the offers. */
void inbounds_fill_host(struct stream_host *host);
void inbounds_meet_node(struct inbounds *all, const struct ip *ip, uint64_t node_id);
void inbounds_dial(const struct inbounds *all, struct mesh *mesh);
/* Frees this process's view of those that have no reader. */
void inbounds_destroy(struct inbounds *all);

void receiver_init(struct receiver *receiver, struct inbounds *all, struct endpoint *endpoint);
/* Ends the flow if its endpoint has exited. Returns whether a slot has come free for another. */
bool receiver_take_event(struct receiver *receiver, uint32_t slot);
/* Returns whether a flow still waits for memory. */
bool receiver_end_round(struct receiver *receiver);
/* Frees this process's view of it and its flows. */
void receiver_destroy(struct receiver *receiver);

/* @wanted gives the key, route, sender and origin. NULL: there is no room for now. */
struct inbound *inbound_new(struct receiver *receiver, const struct inbound_record *wanted);
/* @receiver is NULL if the record's endpoint is gone. */
int inbound_restore(struct inbounds *all, struct receiver *receiver, struct inbound_record *record);
struct inbound *inbound_find(const struct inbounds *all, struct flow_key key);
/* The receiving end of a flow within this node, while it has a reader. */
struct inbound *inbound_find_local(const struct inbounds *all, uint64_t flow_id);
/* For one that still has a reader: whether that has gone, so that the flow is about to end. */
bool inbound_reader_has_exited(const struct inbound *inbound);
/* Ends the flow that has @route, of which nothing may arrive later. False: it is newer than
 * @flow_id, and stays. */
bool inbound_supersede(struct inbounds *all, const struct route_key *route, uint64_t flow_id);
/* Answers an offer of this flow, whose @stream replaces any that it had. False: it has finished. */
bool inbound_connect(struct inbound *inbound, const struct stream_ops *ops,
		     struct in_stream *stream, uint64_t sender_confirmed);
/* Its stream has been freed. */
void inbound_on_closed(struct inbound *inbound, enum stream_ending ending);
void inbound_on_lost(struct inbound *inbound, int error);

struct box_end *inbound_box(struct inbound *inbound);
struct flow_view inbound_view(const struct inbound *inbound);
