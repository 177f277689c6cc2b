/* Decides what an offer is: a flow that resumes, a new one, a watch, one to refuse, or one that
 * must wait for its port to be bound or to have room. A waiting offer has no record, since its
 * sender offers it again after a restart. */
#pragma once

#include "daemon/flows/watcher.h"

/* A receiver's way through the offers that wait for its port, which it goes a slice at a time. */
struct admission {
	struct receiver *receiver;
	struct offer *next;
	bool is_thorough;
	TAILQ_ENTRY(admission) in_due;
};

struct offers {
	const struct runtime *runtime;
	struct inbounds *inbounds;
	struct watchers *watchers;
	TAILQ_HEAD(, admission) due;
	unsigned arrivals; /* in this turn */
	struct port_offers {
		struct admission *holder;
		struct offer *waiting;
	} ports[UINT16_MAX + 1];
};

/* @all starts zeroed. */
void offers_init(struct offers *all, const struct runtime *runtime, struct inbounds *inbounds,
		 struct watchers *watchers);
/* Sets the callbacks that end an incoming stream. */
void offers_fill_host(struct stream_host *host);
void offer_arrive(struct offers *all, struct in_stream *stream, const struct ip *from,
		  uint64_t node_id, const struct stream_offer *terms);
void offers_destroy(struct offers *all);

/* Answers some of those that are due another look. Returns whether there were any. */
bool offers_turn(struct offers *all);

static inline bool offers_are_idle(const struct offers *all)
{
	return TAILQ_EMPTY(&all->due);
}

/* The receiver's endpoint now holds its port, or no longer does. @admission starts zeroed. */
void offers_bind(struct offers *all, struct admission *admission, struct receiver *receiver);
void offers_unbind(struct offers *all, struct admission *admission);
/* Has those that wait for its port accepted, as far as there is room. That stops at the first which
 * must wait on, unless @thorough. Returns whether any wait. */
bool offers_admit(struct offers *all, struct admission *admission, bool thorough);
