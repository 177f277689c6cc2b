#include "daemon/clients/out_slots.h"

#include "daemon/clients/box_grant.h"
#include "daemon/clients/client.h"
#include "daemon/clients/outbound.h"
#include "daemon/clients/polling.h"
#include "daemon/clients/reclaim.h"
#include "daemon/net/net.h"

void outbound_forget(struct outbound *outbound)
{
	struct client *client = outbound->client;

	DELIST(&client->clients->polled, outbound, in_polled);
	DELIST(&client->outbounds, outbound, in_client);
	client->out_slots.entries[outbound->record->slot] = NULL;
	client->user->out_flows--;
	event_free_if_any(&outbound->connect_timer);
	free(outbound);
}

static void free_slot(struct client *client, uint32_t index, uint32_t serial)
{
	store_release(&client->segment->slots[index].out.use.freed, serial);
	client_post(client, RING_OUT_SLOT, index);
}

void outbound_free(struct outbound *outbound)
{
	struct client *client = outbound->client;

	box_lose_sender(outbound);
	/* The slot first: one that is in use with no record would be sent again from its start. */
	free_slot(client, outbound->record->slot, outbound->record->serial);
	ledger_remove(&client->clients->ledger, TABLE_OUTBOUNDS, outbound->record);
	outbound_forget(outbound);
	client_mark_reclaimable(client);
	if (client_has_exited(client) && TAILQ_EMPTY(&client->outbounds))
		client_look_at_everything(client);
}

bool outbound_is_wanted(const struct client *client, const struct outbound_record *record)
{
	const struct slot_use *use = &client->segment->slots[record->slot].out.use;

	return load_acquire(&use->serial) == record->serial && slot_in_use(use);
}

struct outbound *outbound_adopt(struct client *client, struct outbound_record *record)
{
	struct out_slot *slot = &client->segment->slots[record->slot].out;
	struct outbound *outbound = malloc(sizeof(*outbound));

	if (!outbound || slot_table_put(&client->out_slots, record->slot, outbound) < 0) {
		free(outbound);
		return NULL;
	}
	*outbound =
		(struct outbound){ .client = client,
				   .record = record,
				   .slot = slot,
				   .carrier = record->is_local ? &relay_carrier : &mesh_carrier };
	source_init(&outbound->source, &slot->queue,
		    (uint8_t *)client->segment + SEGMENT_HEAD_BYTES, &client->record->send_granted,
		    outbound_confirmed(outbound));
	ENLIST(&client->outbounds, outbound, in_client);
	client->user->out_flows++;
	return outbound;
}

static struct outbound *outbound_new(struct client *client, uint32_t index, uint32_t serial)
{
	struct clients *clients = client->clients;
	struct outbound_record *record = ledger_add(&clients->ledger, TABLE_OUTBOUNDS);
	struct peer_address to = client->segment->slots[index].out.to;

	if (!record)
		return NULL;
	fence_compiler(); /* or the address might be read again from the client's memory */
	record->client = ledger_index(&clients->ledger, TABLE_CLIENTS, client->record);
	record->slot = index;
	record->serial = serial;
	record->sender = client->record->incarnation;
	record->flow_id = ledger_next_id(&clients->ledger);
	memcpy(&record->to, to.node, sizeof(record->to));
	record->to_port = to.port;
	record->is_local = ip_is_none(&record->to) || net_is_local(clients->net, &record->to);

	struct outbound *outbound = outbound_adopt(client, record);
	if (!outbound) {
		ledger_remove(&clients->ledger, TABLE_OUTBOUNDS, record);
		return NULL;
	}
	store_release(&record->state, OUTBOUND_OPENING);
	clients->counters.flows_opened++;
	return outbound;
}

/* For a slot that is in use and has no flow: it is new, or was refused one. */
static struct outbound *begin(struct client *client, uint32_t index)
{
	struct out_slot *slot = &client->segment->slots[index].out;
	uint32_t serial = load_acquire(&slot->use.serial);

	if (serial == load_relaxed(&slot->use.freed))
		return NULL;
	if (load_acquire(&slot->closing)) {
		free_slot(client, index, serial);
		return NULL;
	}
	if (load_relaxed(&slot->state) != OUT_OPENING)
		return NULL;

	bool allowed = client->user->out_flows < client->clients->config->quota.flows;
	struct outbound *outbound = allowed ? outbound_new(client, index, serial) : NULL;
	if (!outbound) {
		client->clients->counters.flows_failed++;
		store_relaxed(&slot->error, allowed ? ENOMEM : ETOOMANYREFS);
		store_release(&slot->state, OUT_ENDED);
		store_release(&slot->queue.reader_need_wakeup, WAKEUP_CLOSED);
		client_post(client, RING_OUT_SLOT, index);
	}
	return outbound;
}

bool outbound_take_event(struct client *client, uint32_t index)
{
	struct outbound *outbound = slot_table_get(&client->out_slots, index);

	/* Reading a slot that the client never touched would give it a page at our expense. */
	if (!outbound && (index >= SEGMENT_SLOTS || index > client->out_slots_seen ||
			  !load_acquire(&client->segment->slots[index].out.use.serial)))
		return index < client->out_slots.capacity;
	client->out_slots_seen = MAX(client->out_slots_seen, index + 1);
	if (!outbound)
		outbound = begin(client, index);
	if (!outbound)
		return true;
	if (!outbound->closing) {
		uint32_t closing = load_acquire(&outbound->slot->closing);
		outbound->closing = MIN(closing, CLOSING_RETIRE);
	}
	/* Both repair what an earlier daemon left half done; the second also takes in a seal. */
	outbound_mirror(outbound);
	if (outbound_takes_messages(outbound))
		source_release(&outbound->source, outbound_confirmed(outbound));
	if (load_relaxed(&client->segment->grant.starved))
		client_note_progress(client);
	box_serve(outbound);
	outbound_poll_for_a_while(outbound);
	outbound_review(outbound);
	return true;
}
