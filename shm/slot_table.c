#include "shm/slot_table.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

int slot_table_put(struct slot_table *table, uint32_t index, void *entry)
{
	if (index >= table->capacity) {
		uint32_t capacity = MAX(2 * index, 8);
		void **entries = reallocarray(table->entries, capacity, sizeof(*entries));
		if (!entries)
			return -ENOMEM;
		memset(entries + table->capacity, 0,
		       (capacity - table->capacity) * sizeof(*entries));
		*table = (struct slot_table){ entries, capacity };
	}
	table->entries[index] = entry;
	return 0;
}

void slot_table_clear(struct slot_table *table)
{
	free(table->entries);
	*table = (struct slot_table){ 0 };
}
