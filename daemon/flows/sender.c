#include "daemon/flows/sender.h"

#include "shm/wakeup.h"

#include <errno.h>

void sender_init(struct sender *sender, struct outbounds *all, struct endpoint *endpoint)
{
	*sender = (struct sender){ .all = all, .flows = { endpoint, RESOURCE_OUT_FLOWS } };
}

/* For a slot that has no flow: it is free, new, or was refused one. */
static struct outbound *begin(struct sender *sender, struct out_slot *slot, uint32_t index)
{
	struct endpoint *endpoint = sender->flows.endpoint;
	uint32_t serial = load_acquire(&slot->use.serial);

	if (serial == load_relaxed(&slot->use.freed))
		return NULL;
	if (load_acquire(&slot->closing)) {
		store_release(&slot->use.freed, serial);
		channel_post(endpoint_channel(endpoint), RING_OUT_SLOT, index);
		return NULL;
	}
	if (load_relaxed(&slot->state) != OUT_OPENING)
		return NULL;

	bool allowed = quota_spare(endpoint_user(endpoint), RESOURCE_OUT_FLOWS);
	struct outbound *outbound =
		allowed ? outbound_new(sender->all, &sender->flows, index, serial) : NULL;
	if (!outbound) {
		sender->all->counters->flows_failed++;
		store_relaxed(&slot->error, allowed ? ENOMEM : ETOOMANYREFS);
		store_release(&slot->state, OUT_ENDED);
		store_release(&slot->queue.reader_need_wakeup, WAKEUP_CLOSED);
		channel_post(endpoint_channel(endpoint), RING_OUT_SLOT, index);
	}
	return outbound;
}

bool sender_take_event(struct sender *sender, uint32_t index)
{
	struct outbound *outbound = flow_table_get(&sender->flows, index);
	struct slot_pair *slots = outbound || index > sender->slots_seen
					  ? NULL
					  : endpoint_slot(sender->flows.endpoint, index);

	/* Reading a slot that the client never touched would give it a page at our expense. */
	if (!outbound && (!slots || !load_acquire(&slots->out.use.serial)))
		return index < sender->flows.slots_used;
	sender->slots_seen = MAX(sender->slots_seen, index + 1);
	if (!outbound)
		outbound = begin(sender, &slots->out, index);
	if (outbound)
		outbound_take_event(outbound);
	return true;
}

void sender_end_round(struct sender *sender)
{
	struct outbound *outbound;

	FLOW_TABLE_FOREACH(outbound, &sender->flows)
		outbound_end_round(outbound);
}

void sender_destroy(struct sender *sender)
{
	struct outbound *outbound;

	FLOW_TABLE_FOREACH(outbound, &sender->flows)
		outbound_forget(outbound);
	flow_table_destroy(&sender->flows);
}
