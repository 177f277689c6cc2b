/* A process's own objects for the slots of a segment, by index. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Grows to hold whatever index is put. */
struct slot_table {
	void **entries;
	uint32_t capacity;
};

static inline void *slot_table_get(const struct slot_table *table, uint32_t index)
{
	return index < table->capacity ? table->entries[index] : NULL;
}

int slot_table_put(struct slot_table *table, uint32_t index, void *entry);
/* Empties it and frees its memory. */
void slot_table_clear(struct slot_table *table);
