#include "daemon/clients/offer.h"

#include "daemon/clients/client.h"
#include "daemon/clients/inbound.h"
#include "daemon/clients/reclaim.h"

#include <utlist.h>

/* So far from the end that no sum of positions can wrap. */
#define POSITION_MAX (UINT64_C(1) << 62)

static void refuse(const struct inbound *offered, int error)
{
	offered->carrier->hold(offered->stream, NULL);
	offered->carrier->end(offered->stream, &(struct stream_verdict){ .error = error });
}

static struct lane_key lane_of(const struct inbound *offered)
{
	const struct stream_offer *offer = &offered->offer;

	return (struct lane_key){ offered->node_id, offer->from_incarnation, offer->to,
				  offer->to_port };
}

static bool find_free_slot(struct client *client, uint32_t *index)
{
	while (slot_table_get(&client->in_slots, client->in_slot_search))
		client->in_slot_search++;
	*index = client->in_slot_search;
	return *index < SEGMENT_SLOTS &&
	       client->user->in_flows < client->clients->config->quota.flows;
}

static struct inbound *inbound_new(struct client *client, const struct inbound *offered)
{
	struct clients *clients = client->clients;
	uint32_t index;
	struct inbound_record *record = find_free_slot(client, &index)
						? ledger_add(&clients->ledger, TABLE_INBOUNDS)
						: NULL;

	if (!record)
		return NULL;
	record->client = ledger_index(&clients->ledger, TABLE_CLIENTS, client->record);
	record->slot = index;
	record->serial = load_relaxed(&client->segment->slots[index].in.use.serial) + 1;
	record->receiver = client->record->incarnation;
	record->key = (struct flow_key){ offered->node_id, offered->offer.flow_id };
	record->lane = lane_of(offered);
	record->from = offered->from;
	record->from_port = offered->offer.from_port;
	record->origin = offered->offer.position;
	record->order = ledger_next_id(&clients->ledger);
	store_relaxed(&record->sink.published, record->origin);

	struct inbound *inbound = inbound_adopt(clients, client, record);
	if (!inbound) {
		ledger_remove(&clients->ledger, TABLE_INBOUNDS, record);
		return NULL;
	}
	store_release(&record->state, INBOUND_OPEN);
	inbound_show(inbound);
	clients->counters.flows_accepted++;
	return inbound;
}

/* A new flow ends the one before it, of which nothing may arrive later. False: it is the older. */
static bool take_lane(const struct inbound *offered)
{
	struct lane_key lane = lane_of(offered);
	struct inbound *holder;

	HASH_FIND(by_lane, offered->clients->inbounds_by_lane, &lane, sizeof(lane), holder);
	if (holder && holder->record->key.flow_id > offered->offer.flow_id)
		return false;
	if (holder)
		inbound_finish(holder, IN_ENDED, 0);
	return true;
}

/* Returns false if the offer has to wait. */
static bool answer(const struct inbound *offered)
{
	const struct stream_offer *offer = &offered->offer;
	struct clients *clients = offered->clients;
	struct client *holder = clients->ports[offer->to_port].holder;
	struct inbound *inbound =
		inbound_find(clients, (struct flow_key){ offered->node_id, offer->flow_id });

	if (inbound && load_relaxed(&inbound->record->state) != INBOUND_FINISHED) {
		inbound_connect(inbound, offered->carrier, offered->stream, offer->position);
		return true;
	}
	if (inbound || offer->resumes || offer->position % 8 || offer->position > POSITION_MAX ||
	    (offer->to_incarnation &&
	     (!holder || holder->record->incarnation != offer->to_incarnation)) ||
	    !take_lane(offered)) {
		refuse(offered, ECONNRESET);
		return true;
	}
	if (!holder)
		return false;
	inbound = inbound_new(holder, offered);
	if (inbound)
		inbound_connect(inbound, offered->carrier, offered->stream, offer->position);
	else
		client_mark_reclaimable(holder); /* the next round tries again */
	return inbound;
}

void offer_arrive(struct stream_host *host, struct in_stream *stream, const struct ip *from,
		  uint64_t node_id, const struct stream_offer *offer)
{
	struct inbound offered = { .clients = CONTAINER_OF(host, struct clients, host),
				   .carrier = ip_is_none(from) ? &relay_carrier : &mesh_carrier,
				   .stream = stream,
				   .from = *from,
				   .node_id = node_id,
				   .offer = *offer };

	/* A port that was closed before this flow began must not take it. */
	if (!offer->resumes)
		port_holder(offered.clients, offer->to_port);
	if (answer(&offered))
		return;

	struct inbound *waiting = malloc(sizeof(*waiting));
	if (!waiting) {
		refuse(&offered, ENOMEM);
		return;
	}
	*waiting = offered;
	DL_APPEND(offered.clients->ports[offer->to_port].waiting, waiting);
	offered.carrier->hold(stream, waiting);
}

void offer_withdraw(struct inbound *waiting)
{
	DL_DELETE(waiting->clients->ports[waiting->offer.to_port].waiting, waiting);
	free(waiting);
}

void offers_admit(struct client *client)
{
	struct port *port = &client->clients->ports[client->record->port];

	while (port->holder == client && port->waiting && answer(port->waiting))
		offer_withdraw(port->waiting);
}

void offers_forget(struct clients *clients)
{
	for (uint32_t port = 0; port <= UINT16_MAX; port++)
		while (clients->ports[port].waiting)
			offer_withdraw(clients->ports[port].waiting);
}
