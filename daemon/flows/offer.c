#include "daemon/flows/offer.h"

#include "daemon/endpoints/access.h"
#include "daemon/endpoints/ports.h"

#include <errno.h>
#include <utlist.h>

/* So far from the end that no sum of positions can wrap. */
#define POSITION_MAX (UINT64_C(1) << 62)

struct offer {
	enum in_flow_kind kind;
	struct offers *all;
	const struct stream_ops *ops;
	struct in_stream *stream;
	struct ip from;
	uint64_t node_id;
	struct stream_offer terms;
	struct offer *prev, *next; /* those that wait for one port */
};

static struct port_offers *port_of(struct offers *all, const struct receiver *receiver)
{
	return &all->ports[endpoint_record(receiver->flows.endpoint)->port];
}

/* A port that was closed before a flow began must not take it. */
static struct receiver *live_receiver(const struct port_offers *port)
{
	return port->receiver && !endpoint_has_hung_up(port->receiver->flows.endpoint)
		       ? port->receiver
		       : NULL;
}

static void refuse(const struct offer *offer, int error)
{
	offer->ops->hold(offer->stream, NULL);
	offer->ops->end(offer->stream, &(struct stream_verdict){ .error = error });
}

/* Refuses the offer unless @holder admits its sender, and is of the user that it names. */
static bool passes_access_check(const struct offer *offer, const struct endpoint *holder)
{
	const struct endpoint_record *record = endpoint_record(holder);
	const struct stream_offer *terms = &offer->terms;

	if (access_list_admits(&record->allowed, &terms->sender) &&
	    (!terms->to_user || terms->to_user == user_tag(record->uid)))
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
		refuse(offer, ENOMEM);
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
static bool answer(const struct offer *offer)
{
	struct offers *all = offer->all;
	struct inbound *known = inbound_find(
		all->inbounds, (struct flow_key){ offer->node_id, offer->terms.flow_id });

	if (offer->terms.watches)
		return answer_watch(offer, live_receiver(&all->ports[offer->terms.to_port]));
	if (!known)
		return answer_new(offer, live_receiver(&all->ports[offer->terms.to_port]));
	if (!inbound_connect(known, offer->ops, offer->stream, offer->terms.position))
		refuse(offer, ECONNRESET);
	return true;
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

	if (answer(&offer))
		return;

	struct offer *waiting = malloc(sizeof(*waiting));
	if (!waiting) {
		refuse(&offer, ENOMEM);
		return;
	}
	*waiting = offer;
	DL_APPEND(all->ports[terms->to_port].waiting, waiting);
	ports_set_awaited(all->runtime->ports, terms->to_port, true);
	offer.ops->hold(stream, waiting);
}

static void withdraw(struct offer *offer)
{
	struct port_offers *port = &offer->all->ports[offer->terms.to_port];

	DL_DELETE(port->waiting, offer);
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

bool offers_admit(struct offers *all, const struct receiver *receiver)
{
	struct port_offers *port = port_of(all, receiver);

	while (port->receiver == receiver && port->waiting && answer(port->waiting))
		withdraw(port->waiting);
	return port->receiver == receiver && port->waiting;
}

void offers_bind(struct offers *all, struct receiver *receiver)
{
	port_of(all, receiver)->receiver = receiver;
	offers_admit(all, receiver);
}

void offers_unbind(struct offers *all, const struct receiver *receiver)
{
	if (port_of(all, receiver)->receiver == receiver)
		port_of(all, receiver)->receiver = NULL;
}

void offers_destroy(struct offers *all)
{
	for (uint32_t port = 0; port <= UINT16_MAX; port++)
		while (all->ports[port].waiting)
			withdraw(all->ports[port].waiting);
}
