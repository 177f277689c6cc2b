/* The flows of one endpoint in one direction, by their slots, and counted against its user. */
#pragma once

#include "daemon/flows/box.h"
#include "shm/slot_table.h"

/* Its owner sets the first two fields, and zeroes the rest. */
struct flow_table {
	struct endpoint *endpoint;
	enum resource resource;
	struct slot_table slots;
	uint32_t count, slots_used; /* ever */
	uint32_t search_from;
	struct box_set boxes;
};

static inline void *flow_table_get(const struct flow_table *table, uint32_t slot)
{
	return slot_table_get(&table->slots, slot);
}

/* Also sets up the flow's @box. */
int flow_table_put(struct flow_table *table, const struct slot_ref *at, void *flow,
		   struct box_end *box);
void flow_table_remove(struct flow_table *table, uint32_t slot);
/* The first flow from *@slot on, which is moved past it; NULL if there is none. */
void *flow_table_next(const struct flow_table *table, uint32_t *slot);
/* SEGMENT_SLOTS if all are taken. */
uint32_t flow_table_free_slot(struct flow_table *table);
/* It must be empty. */
void flow_table_destroy(struct flow_table *table);

#define FLOW_TABLE_FOREACH(flow, table)                                                            \
	for (uint32_t slot_ = 0; ((flow) = flow_table_next(table, &slot_));)
