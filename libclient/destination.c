#include "libclient/destination.h"

#include "libclient/outflow.h"

#include <stdlib.h>
#include <utlist.h>

struct destination {
	struct place place;
	struct outflow *flows; /* newest first */
	struct outflow *by_default;
	UT_hash_handle hh;
};

static struct destination *lookup(struct xport *ep, const struct xport_addr *to)
{
	struct place place = place_of(to);
	struct destination *destination;

	HASH_FIND(hh, ep->sending.destinations, &place, sizeof(place), destination);
	return destination;
}

static struct outflow *choose(struct destination *destination, uint64_t incarnation)
{
	struct outflow *flow;

	if (!destination)
		return NULL;
	if (!incarnation && destination->by_default)
		return destination->by_default;
	DL_FOREACH(destination->flows, flow) {
		/* A plain address joins a flow of replies, unless that one's holder has gone. */
		if (incarnation ? flow->receiver == incarnation : flow->error != -ECONNRESET)
			return flow;
	}
	return NULL;
}

struct outflow *destination_find(struct xport *ep, const struct xport_addr *to)
{
	for (;;) {
		struct destination *destination = lookup(ep, to);

		/* The default flow may have learnt by now that it reaches this very holder. */
		if (destination && to->incarnation && destination->by_default &&
		    !outflow_review(ep, destination->by_default))
			continue;

		struct outflow *flow = choose(destination, to->incarnation);
		if (!flow || outflow_review(ep, flow))
			return flow;
	}
}

static int add(struct xport *ep, struct destination *destination, struct outflow *flow)
{
	if (!destination) {
		destination = calloc(1, sizeof(*destination));
		if (!destination)
			return -ENOMEM;
		destination->place = place_of(&flow->to);
		HASH_ADD(hh, ep->sending.destinations, place, sizeof(struct place), destination);
		if (!destination->hh.tbl) {
			free(destination);
			return -ENOMEM;
		}
	}
	DL_PREPEND(destination->flows, flow);
	flow->destination = destination;
	return 0;
}

static int start(struct xport *ep, const struct xport_addr *to, struct outflow **flow)
{
	struct destination *destination = lookup(ep, to);
	struct outflow *by_default = destination ? destination->by_default : NULL;

	if (!ep->attachment)
		return -EAGAIN;
	/* Two flows to one holder would have no order between them. So wait to see whom the default
	 * flow reaches, and keep it from moving on to this holder. */
	if (by_default &&
	    (outflow_is_unresolved(by_default) || (!by_default->closed && !by_default->receiver)))
		return -EAGAIN;
	if (by_default)
		outflow_pin(by_default, by_default->receiver);

	int r = outflow_open(ep, to, flow);
	if (!r && add(ep, destination, *flow) < 0) {
		outflow_abandon(ep, *flow);
		return -ENOMEM;
	}
	return r;
}

static bool is_only_live_flow(const struct outflow *flow)
{
	const struct outflow *other;

	DL_FOREACH(flow->destination->flows, other)
		if (other != flow && !other->closed)
			return false;
	return true;
}

int destination_open(struct xport *ep, const struct xport_addr *to, struct outflow **out)
{
	struct outflow *flow = destination_find(ep, to);

	if (!flow) {
		int r = start(ep, to, &flow);
		if (r < 0)
			return r;
	}
	*out = flow;
	if (flow == ep->sending.reserved)
		return 0;
	if (!to->incarnation) {
		flow->destination->by_default = flow;
		flow->to = *to;
	}
	if (to->incarnation || is_only_live_flow(flow))
		outflow_pin(flow, to->incarnation);
	ep->sending.last = flow->closed ? NULL : flow;
	ep->sending.last_to = *to;
	flow->readied_for = to->incarnation;
	return 0;
}

void destination_recall(struct xport *ep, const struct xport_addr *to)
{
	const struct destination *destination = lookup(ep, to);
	struct outflow *flow = destination ? destination->flows : NULL;

	if (!flow || flow->next || flow->closed || flow->readied_for != to->incarnation)
		return;
	ep->sending.last = flow;
	ep->sending.last_to = *to;
}

bool destination_is_default(const struct outflow *flow)
{
	return flow->destination && flow->destination->by_default == flow;
}

void destination_replace(struct outflow *flow, struct outflow *successor)
{
	struct destination *destination = flow->destination;

	DL_REPLACE_ELEM(destination->flows, flow, successor);
	if (destination->by_default == flow)
		destination->by_default = successor;
	successor->destination = destination;
	flow->destination = NULL;
}

void destination_remove(struct xport *ep, struct outflow *flow)
{
	struct destination *destination = flow->destination;

	if (!destination)
		return;
	flow->destination = NULL;
	DL_DELETE(destination->flows, flow);
	if (destination->by_default == flow)
		destination->by_default = NULL;
	if (!destination->flows) {
		HASH_DEL(ep->sending.destinations, destination);
		free(destination);
	}
}

struct outflow *destination_find_failed(struct xport *ep, const struct xport_addr *to)
{
	const struct destination *destination = lookup(ep, to);
	struct outflow *flow = destination ? destination->flows : NULL;

	while (flow && !flow->error)
		flow = flow->next;
	return flow;
}

struct outflow *destinations_first(struct xport *ep)
{
	return ep->sending.destinations ? ep->sending.destinations->flows : NULL;
}

struct outflow *destinations_next(const struct outflow *flow)
{
	const struct destination *following = flow->destination->hh.next;

	if (flow->next)
		return flow->next;
	return following ? following->flows : NULL;
}
