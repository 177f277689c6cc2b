#include "daemon/flows/flow_table.h"

#include <errno.h>
#include <stdlib.h>

/* The pages of outgoing slots are the client's. */
static void set_slots_used(struct flow_table *table, uint32_t count)
{
	if (table->resource == RESOURCE_IN_FLOWS)
		quota_charge(endpoint_user(table->endpoint), RESOURCE_IN_SLOTS,
			     (int64_t)count - table->slots_used);
	table->slots_used = count;
}

int flow_table_put(struct flow_table *table, const struct slot_ref *at, void *flow,
		   struct box_end *box)
{
	if (slot_table_put(&table->slots, at->slot, flow) < 0)
		return -ENOMEM;
	table->count++;
	set_slots_used(table, MAX(table->slots_used, at->slot + 1));
	quota_charge(endpoint_user(table->endpoint), table->resource, 1);
	*box = (struct box_end){ table->endpoint, &table->boxes, at };
	return 0;
}

void flow_table_remove(struct flow_table *table, uint32_t slot)
{
	slot_table_put(&table->slots, slot, NULL);
	table->count--;
	table->search_from = MIN(table->search_from, slot);
	quota_charge(endpoint_user(table->endpoint), table->resource, -1);
}

void *flow_table_next(const struct flow_table *table, uint32_t *slot)
{
	void *flow = NULL;

	while (!flow && *slot < table->slots_used)
		flow = flow_table_get(table, (*slot)++);
	return flow;
}

uint32_t flow_table_free_slot(struct flow_table *table)
{
	while (flow_table_get(table, table->search_from))
		table->search_from++;
	return table->search_from;
}

void flow_table_destroy(struct flow_table *table)
{
	set_slots_used(table, 0);
	free(table->slots.entries);
}
