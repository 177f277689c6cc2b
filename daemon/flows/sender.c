#include "daemon/flows/sender.h"

static void show_allowance(struct sender *sender)
{
	struct endpoint *endpoint = sender->flows.endpoint;
	uint64_t spare = quota_spare(endpoint_user(endpoint), RESOURCE_OUT_FLOWS);

	sender->flows_allowed = (uint32_t)MIN(sender->flows.count + spare, SEGMENT_SLOTS);
	store_if_changed(&endpoint_segment(endpoint)->flows_allowed, sender->flows_allowed);
	if (quota_is_tight(endpoint_user(endpoint), RESOURCE_OUT_FLOWS))
		endpoint_mark(endpoint);
}

void sender_init(struct sender *sender, struct outbounds *all, struct endpoint *endpoint)
{
	*sender = (struct sender){ .all = all, .flows = { endpoint, RESOURCE_OUT_FLOWS } };
	show_allowance(sender);
}

/* For a slot that has no flow: it is free or new, or waits for the quota. */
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

	struct user *user = endpoint_user(endpoint);
	bool allowed = quota_spare(user, RESOURCE_OUT_FLOWS) ||
		       sender->flows.count < sender->flows_allowed;
	struct outbound *outbound =
		allowed ? outbound_new(sender->all, &sender->flows, index, serial) : NULL;

	quota_check(user, RESOURCE_OUT_FLOWS, 1); /* logs it if the next would be refused */
	show_allowance(sender);
	if (!outbound) {
		sender->has_waiting_slots = true;
		endpoint_mark(endpoint);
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

bool sender_end_round(struct sender *sender)
{
	struct outbound *outbound;

	FLOW_TABLE_FOREACH(outbound, &sender->flows)
		outbound_end_round(outbound);
	show_allowance(sender);

	bool had_waiting_slots = sender->has_waiting_slots;
	if (had_waiting_slots)
		channel_request_scan(endpoint_channel(sender->flows.endpoint));
	sender->has_waiting_slots = false;
	return had_waiting_slots;
}

static bool is_unaccepted(const struct sender *sender, uint32_t index, struct node_port *to)
{
	const struct outbound *outbound = flow_table_get(&sender->flows, index);

	if (outbound)
		return outbound_is_unaccepted(outbound, to);

	const struct slot_pair *slots = endpoint_slot(sender->flows.endpoint, index);
	if (!slots || !slot_in_use(&slots->out.use) || load_relaxed(&slots->out.watches))
		return false;
	*to = outbounds_destination(sender->all, slots->out.to);
	return true;
}

struct node_port *sender_list_unaccepted(const struct sender *sender, size_t *count)
{
	uint32_t slots = MAX(sender->slots_seen, sender->flows.slots_used);
	struct node_port *list = calloc(slots + 1, sizeof(*list));

	*count = 0;
	for (uint32_t index = 0; list && index < slots; index++)
		*count += is_unaccepted(sender, index, &list[*count]);
	return list;
}

bool sender_is_idle(const struct sender *sender)
{
	return !sender->flows.count && !sender->has_waiting_slots;
}

void sender_destroy(struct sender *sender)
{
	struct outbound *outbound;

	FLOW_TABLE_FOREACH(outbound, &sender->flows)
		outbound_forget(outbound);
	flow_table_destroy(&sender->flows);
}
