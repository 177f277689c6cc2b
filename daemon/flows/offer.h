/* Decides what an offer is: a flow that resumes, a new one, a watch, one to refuse, or one that
 * must wait for its port. A waiting offer has no record, since its sender offers it again after a
 * restart. */
#pragma once

#include "daemon/flows/watcher.h"

/* Its owner sets the first three fields, and zeroes the rest. */
struct offers {
	const struct runtime *runtime;
	struct inbounds *inbounds;
	struct watchers *watchers;
	struct port_offers {
		struct receiver *receiver;
		struct offer *waiting;
	} ports[UINT16_MAX + 1];
};

/* Sets the callbacks that end an incoming stream. */
void offers_fill_host(struct stream_host *host);
void offer_arrive(struct offers *all, struct in_stream *stream, const struct ip *from,
		  uint64_t node_id, const struct stream_offer *terms);
void offers_destroy(struct offers *all);

/* The receiver's endpoint now holds its port, or no longer does. */
void offers_bind(struct offers *all, struct receiver *receiver);
void offers_unbind(struct offers *all, const struct receiver *receiver);
/* Accepts those that wait for its port, as far as there is room. Returns whether any still wait. */
bool offers_admit(struct offers *all, const struct receiver *receiver);
