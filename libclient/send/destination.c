#include "libclient/send/destination.h"

#include <errno.h>
#include <stdlib.h>
#include <utlist.h>

/* So many failed flows keep their counts for xport_flow_state(). Older ones keep their error. */
enum { FAILED_KEPT_WHOLE = 256 };

struct destination {
	struct place place;
	struct outflow *flows; /* newest first */
	struct outflow *by_default;
	UT_hash_handle hh;
};

#define EACH_FLOW(destination, flow) DL_FOREACH2((destination)->flows, flow, listing.next)

void destinations_init(struct destinations *destinations, struct outflows *flows)
{
	*destinations = (struct destinations){ .flows = flows };
}

static struct xport_addr localize(const struct destinations *destinations,
				  const struct xport_addr *to)
{
	return connection_localize(destinations->flows->connection, to);
}

static struct destination *lookup_exactly(const struct destinations *destinations,
					  const struct xport_addr *to)
{
	struct place place = place_of(to);
	struct destination *destination;

	HASH_FIND(hh, destinations->table, &place, sizeof(place), destination);
	return destination;
}

/* All names of this node lead to the destination for "local". */
static struct destination *lookup(const struct destinations *destinations,
				  const struct xport_addr *to)
{
	struct destination *destination = lookup_exactly(destinations, to);

	if (destination || addr_is_local(to))
		return destination;

	struct xport_addr localized = localize(destinations, to);
	return addr_is_local(&localized) ? lookup_exactly(destinations, &localized) : NULL;
}

static bool is_default(const struct outflow *flow)
{
	return flow->listing.destination->by_default == flow;
}

static void list(struct destination *destination, struct outflow *flow)
{
	DL_PREPEND2(destination->flows, flow, listing.prev, listing.next);
	flow->listing.destination = destination;
}

static void set_unused(struct destinations *destinations, struct outflow *flow)
{
	if (flow->listing.prev_used)
		DL_DELETE2(destinations->used, flow, listing.prev_used, listing.next_used);
	flow->listing.prev_used = NULL;
}

static void unlist(struct destinations *destinations, struct outflow *flow)
{
	struct destination *destination = flow->listing.destination;

	if (destinations->last == flow)
		destinations->last = NULL;
	set_unused(destinations, flow);
	DL_DELETE2(destination->flows, flow, listing.prev, listing.next);
	if (destination->by_default == flow)
		destination->by_default = NULL;
	if (!destination->flows) {
		HASH_DEL(destinations->table, destination);
		free(destination);
	}
}

static void forget(struct destinations *destinations, struct outflow *flow)
{
	unlist(destinations, flow);
	outflow_release(flow);
}

void destinations_close(struct destinations *destinations)
{
	while (destinations->table) {
		struct outflow *flow = destinations->table->flows;

		unlist(destinations, flow);
		outflow_free(flow);
	}
	failures_clear(&destinations->failures);
}

/* False: the flow has ended well, and must not be touched again. */
static bool review(struct destinations *destinations, struct outflow *flow)
{
	if (outflow_review(flow, is_default(flow)) == OUTFLOW_STAYS)
		return true;
	forget(destinations, flow);
	return false;
}

/* A default flow is kept whole: there are only as many as the program has named. */
static void shrink_oldest_failure(struct destinations *destinations)
{
	struct outflows *flows = destinations->flows;
	struct outflow *flow = TAILQ_FIRST(&flows->failed);

	if (flows->failed_count <= FAILED_KEPT_WHOLE)
		return;

	struct xport_addr to = localize(destinations, &flow->to);
	if (!is_default(flow) && !flow->reserved && to.incarnation &&
	    failures_add(&destinations->failures, &to, flow->error)) {
		forget(destinations, flow);
		return;
	}
	TAILQ_REMOVE(&flows->failed, flow, in_failed);
	TAILQ_INSERT_TAIL(&flows->failed, flow, in_failed);
}

void destinations_take_event(struct destinations *destinations, struct outflow *flow)
{
	if (flow)
		review(destinations, flow);
	shrink_oldest_failure(destinations);
}

static struct outflow *choose(struct destination *destination, uint64_t incarnation)
{
	struct outflow *flow;

	if (!destination)
		return NULL;
	if (!incarnation && destination->by_default)
		return destination->by_default;
	EACH_FLOW(destination, flow)
	{
		/* A plain address joins a flow of replies, unless that one's holder has gone. */
		if (incarnation ? flow->receiver == incarnation : flow->error != -ECONNRESET)
			return flow;
	}
	return NULL;
}

static struct outflow *find(struct destinations *destinations, const struct xport_addr *to)
{
	for (;;) {
		struct destination *destination = lookup(destinations, to);

		/* The default flow may have learnt by now that it reaches this very holder. */
		if (destination && to->incarnation && destination->by_default &&
		    !review(destinations, destination->by_default))
			continue;

		struct outflow *flow = choose(destination, to->incarnation);
		if (!flow || review(destinations, flow))
			return flow;
	}
}

int destinations_find(struct destinations *destinations, const struct xport_addr *to,
		      struct outflow **flow)
{
	*flow = find(destinations, to);
	if (*flow)
		return (*flow)->error;

	struct xport_addr localized = localize(destinations, to);
	int error = failures_find(&destinations->failures, &localized);
	return to->incarnation || error != -ECONNRESET ? error : 0;
}

static struct destination *destination_new(struct destinations *destinations,
					   const struct xport_addr *to)
{
	struct destination *destination = calloc(1, sizeof(*destination));
	struct xport_addr localized = localize(destinations, to);

	if (!destination)
		return NULL;
	destination->place = place_of(&localized);
	HASH_ADD(hh, destinations->table, place, sizeof(struct place), destination);
	if (destination->hh.tbl)
		return destination;
	free(destination);
	return NULL;
}

static int start(struct destinations *destinations, const struct xport_addr *to,
		 struct outflow **out)
{
	struct destination *destination = lookup(destinations, to);
	struct outflow *by_default = destination ? destination->by_default : NULL, *flow;

	if (!destinations->flows->connection->attachment)
		return -EAGAIN;
	/* Two flows to one holder would have no order between them. So wait to see whom the default
	 * flow reaches, and keep it from moving on to this holder. */
	if (by_default &&
	    (outflow_is_unresolved(by_default) || (!by_default->closed && !by_default->receiver)))
		return -EAGAIN;
	if (by_default)
		outflow_pin(by_default, by_default->receiver);

	int r = outflow_open(destinations->flows, to, &flow);
	if (r < 0)
		return r;
	if (!destination && !(destination = destination_new(destinations, to))) {
		outflow_release(flow);
		return -ENOMEM;
	}
	list(destination, flow);
	*out = flow;
	return 0;
}

static bool is_only_live_flow(const struct outflow *flow)
{
	const struct outflow *other;

	EACH_FLOW(flow->listing.destination, other)
	{
		if (other != flow && !other->closed)
			return false;
	}
	return true;
}

void destinations_set_last(struct destinations *destinations, struct outflow *flow,
			   const struct xport_addr *to)
{
	destinations->last = flow;
	destinations->last_to = *to;
	if (flow && !flow->listing.prev_used)
		DL_APPEND2(destinations->used, flow, listing.prev_used, listing.next_used);
}

int destinations_open(struct destinations *destinations, const struct xport_addr *to,
		      struct outflow **out)
{
	int r = destinations_find(destinations, to, out);

	if (!*out && (r < 0 || (r = start(destinations, to, out)) < 0))
		return r;

	struct outflow *flow = *out;
	if (flow->reserved)
		return 0;
	if ((r = outflow_require_user(flow, addr_required_user(to))) < 0)
		return r;
	if (!to->incarnation) {
		flow->listing.destination->by_default = flow;
		flow->to = *to;
	}
	if (to->incarnation || is_only_live_flow(flow))
		outflow_pin(flow, to->incarnation);
	destinations_set_last(destinations, flow, to);
	flow->listing.readied_for = to->incarnation;
	return 0;
}

void destinations_recall(struct destinations *destinations, const struct xport_addr *to)
{
	const struct destination *destination = lookup(destinations, to);
	struct outflow *flow = destination ? destination->flows : NULL;

	if (flow && !flow->listing.next && flow->listing.readied_for == to->incarnation &&
	    (!addr_required_user(to) || addr_required_user(to) == flow->user))
		destinations_set_last(destinations, flow, to);
}

static struct outflow *find_failed(struct destinations *destinations, const struct xport_addr *to)
{
	const struct destination *destination = lookup(destinations, to);
	struct outflow *flow = destination ? destination->flows : NULL;

	while (flow && !flow->error)
		flow = flow->listing.next;
	return flow;
}

int destinations_reset(struct destinations *destinations, const struct xport_addr *to)
{
	struct xport_addr localized = localize(destinations, to);
	struct outflow *flow = find(destinations, to);

	do {
		if (flow && flow->reserved)
			return -EBUSY;
		if (flow)
			forget(destinations, flow);
		/* A plain address stands for every holder of the port. */
	} while (!to->incarnation && (flow = find_failed(destinations, to)));
	failures_remove(&destinations->failures, &localized);
	return 0;
}

void destinations_mark(struct destinations *destinations, const struct xport_addr *to,
		       uint64_t ticket)
{
	for (struct outflow *flow = to ? find(destinations, to) : destinations->used; flow;
	     flow = to ? NULL : flow->listing.next_used)
		outflow_mark(flow, ticket);
}

static bool is_flushed(struct outflow *flow, uint64_t ticket)
{
	return ticket == FLUSH_NOW ? !outflow_unconfirmed(flow) : outflow_has_reached(flow, ticket);
}

/* Flows that are through leave the list, so that the next try does not pass them again. */
static struct outflow *find_unflushed(struct destinations *destinations, uint64_t ticket)
{
	struct outflow *flow, *next;

	DL_FOREACH_SAFE2(destinations->used, flow, next, listing.next_used) {
		if (!review(destinations, flow))
			continue;
		if (!is_flushed(flow, ticket))
			return flow;
		if (flow != destinations->last && !flow->switched && !outflow_unconfirmed(flow))
			set_unused(destinations, flow);
	}
	return NULL;
}

int destinations_flushed(struct destinations *destinations, const struct xport_addr *to,
			 uint64_t ticket, struct outflow **flow)
{
	/* A hot box's sender does not fence as it sends. Pairs with the fence in in_box_close(). */
	fence_full();
	if (to) {
		int error = destinations_find(destinations, to, flow);

		return error || !*flow || is_flushed(*flow, ticket) ? error : -EAGAIN;
	}
	/* A failure is reported once the other flows are through, so that it hides none of them. */
	*flow = find_unflushed(destinations, ticket);
	if (*flow)
		return -EAGAIN;

	const struct outflow *failed = TAILQ_FIRST(&destinations->flows->failed);
	return failed ? failed->error : failures_any(&destinations->failures);
}
