#include "daemon/flows/offer.h"

#include "daemon/endpoints/access.h"
#include "daemon/endpoints/ports.h"

#include <errno.h>
#include <utlist.h>

/* So far from the end that no sum of positions can wrap. */
#define POSITION_MAX (UINT64_C(1) << 62)

enum { ANSWERS_PER_TURN = 32 };

struct offer {
	enum in_flow_kind kind;
	struct offers *all;
	const struct stream_ops *ops;
	struct in_stream *stream;
	struct ip from;
	uint64_t node_id;
	struct stream_offer terms;
	struct user *user;	   /* its sender, who pays while it waits */
	bool is_queued;		   /* its sender knows that the port is bound */
	struct offer *prev, *next; /* those that wait for one port */
};

static struct port_offers *port_of(struct offers *all, const struct receiver *receiver)
{
	return &all->ports[endpoint_record(receiver->flows.endpoint)->port];
}

/* A port that was closed before a flow began must not take it. */
static struct receiver *live_receiver(const struct port_offers *port)
{
	struct receiver *receiver = port->holder ? port->holder->receiver : NULL;

	return receiver && !endpoint_has_hung_up(receiver->flows.endpoint) ? receiver : NULL;
}

static void refuse(const struct offer *offer, int error)
{
	offer->ops->end(offer->stream, &(struct stream_verdict){ .error = error }, NULL);
}

/* Refuses the offer unless @holder admits its sender, and is of the user that it names. */
static bool passes_access_check(const struct offer *offer, const struct endpoint *holder)
{
	if (access_admits(endpoint_record(holder), &offer->terms.sender, offer->terms.to_user))
		return true;
	offer->all->inbounds->counters->flows_denied++;
	refuse(offer, EACCES);
	return false;
}

/* Returns false if the offer has to wait. */
static bool answer_watch(const struct offer *offer, const struct receiver *receiver)
{
	const struct stream_offer *terms = &offer->terms;
	uint64_t holder = receiver ? endpoint_record(receiver->flows.endpoint)->incarnation : 0;

	if (!terms->to_incarnation && !holder)
		return false;

	struct watched *watched =
		watched_find(offer->all->watchers, terms->to_incarnation ?: holder);
	if (!watched)
		refuse(offer, ECONNRESET);
	else if (passes_access_check(offer, watched->sender->flows.endpoint) &&
		 !watcher_accept(watched, offer->ops, offer->stream, &offer->from, terms))
		refuse(offer, ENOBUFS);
	return true;
}

/* For a flow that this node does not know. Returns false if the offer has to wait. */
static bool answer_new(const struct offer *offer, struct receiver *receiver)
{
	const struct stream_offer *terms = &offer->terms;
	uint64_t holder = receiver ? endpoint_record(receiver->flows.endpoint)->incarnation : 0;
	struct inbound_record wanted = {
		.key = { offer->node_id, terms->flow_id },
		.route = { offer->node_id, terms->from_incarnation, terms->to, terms->to_port },
		.from = offer->from,
		.from_port = terms->from_port,
		.from_uid = terms->sender.uid,
		.origin = terms->position,
	};

	if (terms->resumes || terms->position % 8 || terms->position > POSITION_MAX ||
	    (terms->to_incarnation && terms->to_incarnation != holder) ||
	    !inbound_supersede(offer->all->inbounds, &wanted.route, terms->flow_id)) {
		refuse(offer, ECONNRESET);
		return true;
	}
	if (!receiver)
		return false;
	if (!passes_access_check(offer, receiver->flows.endpoint))
		return true;

	struct inbound *inbound = inbound_new(receiver, &wanted);
	if (inbound)
		return inbound_connect(inbound, offer->ops, offer->stream, terms->position);
	endpoint_mark(receiver->flows.endpoint); /* the next round tries again */
	return false;
}

/* Returns false if the offer has to wait. */
static bool answer(const struct offer *offer, struct receiver *receiver)
{
	struct offers *all = offer->all;
	struct inbound *known = inbound_find(
		all->inbounds, (struct flow_key){ offer->node_id, offer->terms.flow_id });

	if (offer->terms.watches)
		return answer_watch(offer, receiver);
	if (!known)
		return answer_new(offer, receiver);
	if (!inbound_connect(known, offer->ops, offer->stream, offer->terms.position))
		refuse(offer, ECONNRESET);
	return true;
}

static void queue(struct offer *offer)
{
	if (!offer->is_queued)
		offer->ops->queue(offer->stream);
	offer->is_queued = true;
}

/* NULL: there is no memory for it. */
static struct offer *hold(const struct offer *offer)
{
	struct offers *all = offer->all;
	struct user *user = user_hold(all->runtime->quotas, offer->terms.sender.uid);
	struct offer *held =
		user && !quota_check(user, RESOURCE_OFFERS, 1) ? malloc(sizeof(*held)) : NULL;

	if (!held) {
		user_drop(user);
		return NULL;
	}
	*held = *offer;
	held->user = user;
	quota_charge(user, RESOURCE_OFFERS, 1);
	DL_APPEND(all->ports[held->terms.to_port].waiting, held);
	ports_set_awaited(all->runtime->ports, held->terms.to_port, true);
	held->ops->hold(held->stream, held);
	return held;
}

/* A new flow needs fresh pages, and one read of the network may bring thousands. Returns whether
 * the offer is left to a later turn. */
static bool defer(const struct offer *offer, const struct receiver *receiver)
{
	struct offers *all = offer->all;
	struct flow_key key = { offer->node_id, offer->terms.flow_id };

	if (++all->arrivals <= ANSWERS_PER_TURN || !receiver || offer->terms.watches ||
	    offer->terms.resumes || inbound_find(all->inbounds, key))
		return false;

	struct offer *held = hold(offer);
	if (held) {
		queue(held);
		offers_admit(all, port_of(all, receiver)->holder, true);
	}
	return held;
}

void offer_arrive(struct offers *all, struct in_stream *stream, const struct ip *from,
		  uint64_t node_id, const struct stream_offer *terms)
{
	struct offer offer = { .kind = IN_FLOW_OFFER,
			       .all = all,
			       .ops = ip_is_none(from) ? &relay_ops : &mesh_ops,
			       .stream = stream,
			       .from = *from,
			       .node_id = node_id,
			       .terms = *terms };
	struct receiver *receiver = live_receiver(&all->ports[terms->to_port]);

	if (defer(&offer, receiver) || answer(&offer, receiver))
		return;

	struct offer *held = hold(&offer);
	if (!held)
		refuse(&offer, ENOBUFS);
	else if (receiver)
		queue(held);
}

static void withdraw(struct offer *offer)
{
	struct port_offers *port = &offer->all->ports[offer->terms.to_port];

	if (port->holder && port->holder->next == offer)
		port->holder->next = offer->next;
	DL_DELETE(port->waiting, offer);
	quota_charge(offer->user, RESOURCE_OFFERS, -1);
	user_drop(offer->user);
	ports_set_awaited(offer->all->runtime->ports, offer->terms.to_port, port->waiting);
	free(offer);
}

static void on_closed(void *flow, enum stream_ending ending)
{
	if (*(enum in_flow_kind *)flow == IN_FLOW_OFFER)
		withdraw(flow);
	else if (*(enum in_flow_kind *)flow == IN_FLOW_WATCHER)
		watcher_free(flow);
	else
		inbound_on_closed(flow, ending);
}

static void on_lost(void *flow, int error)
{
	if (*(enum in_flow_kind *)flow == IN_FLOW_OFFER)
		withdraw(flow);
	else if (*(enum in_flow_kind *)flow == IN_FLOW_WATCHER)
		watcher_free(flow);
	else
		inbound_on_lost(flow, error);
}

void offers_fill_host(struct stream_host *host)
{
	host->in_closed = on_closed;
	host->in_lost = on_lost;
}

/* Returns whether there is more to do. */
static bool admit_some(struct offers *all, struct admission *admission)
{
	struct receiver *receiver = live_receiver(port_of(all, admission->receiver));

	for (int i = 0; receiver && admission->next && i < ANSWERS_PER_TURN; i++) {
		struct offer *offer = admission->next;
		bool was_queued = offer->is_queued;

		admission->next = offer->next;
		if (answer(offer, receiver)) {
			withdraw(offer);
			continue;
		}
		queue(offer);
		/* Those behind it may be of another sender, who has yet to use its share. */
		if (was_queued &&
		    (!admission->is_thorough || receiver->flows.count == SEGMENT_SLOTS))
			return false;
	}
	return receiver && admission->next;
}

bool offers_turn(struct offers *all)
{
	struct admission *admission = TAILQ_FIRST(&all->due);

	all->arrivals = 0;
	if (!admission)
		return false;
	DELIST(&all->due, admission, in_due);
	if (admit_some(all, admission))
		ENLIST(&all->due, admission, in_due);
	return true;
}

bool offers_admit(struct offers *all, struct admission *admission, bool thorough)
{
	struct offer *first =
		admission->receiver ? port_of(all, admission->receiver)->waiting : NULL;

	if (first && !LISTED(admission, in_due)) {
		admission->next = first;
		admission->is_thorough = false;
		ENLIST(&all->due, admission, in_due);
	}
	/* All that it had yet to answer may have been withdrawn. */
	admission->next = admission->next ?: first;
	admission->is_thorough |= thorough;
	return first;
}

void offers_bind(struct offers *all, struct admission *admission, struct receiver *receiver)
{
	admission->receiver = receiver;
	port_of(all, receiver)->holder = admission;
	offers_admit(all, admission, true);
}

void offers_unbind(struct offers *all, struct admission *admission)
{
	if (!admission->receiver)
		return;

	struct port_offers *port = port_of(all, admission->receiver);
	DELIST(&all->due, admission, in_due);
	admission->receiver = NULL;
	port->holder = NULL;
	/* Their senders offer them again, and begin the connect timeout anew. */
	for (struct offer *offer = port->waiting, *next; offer; offer = next) {
		next = offer->next;
		if (offer->is_queued) {
			offer->ops->drop(offer->stream);
			withdraw(offer);
		}
	}
}

void offers_init(struct offers *all, const struct runtime *runtime, struct inbounds *inbounds,
		 struct watchers *watchers)
{
	all->runtime = runtime;
	all->inbounds = inbounds;
	all->watchers = watchers;
	TAILQ_INIT(&all->due);
}

void offers_destroy(struct offers *all)
{
	for (uint32_t port = 0; port <= UINT16_MAX; port++) {
		while (all->ports[port].waiting) {
			all->ports[port].holder = NULL; /* it has been freed */
			withdraw(all->ports[port].waiting);
		}
	}
}
