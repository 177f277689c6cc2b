#include "provider/transfer/op.h"

#include "provider/resources/region.h"

#include <stdlib.h>

SLOW_PATH bool op_table_grow(struct op_table *table)
{
	if (table->count == table->capacity) {
		uint32_t capacity = 2 * table->capacity + 1;
		struct op **all = reallocarray(table->all, capacity, sizeof(*all));

		if (!all)
			return false;
		table->all = all;
		table->capacity = capacity;
	}

	struct op *op = calloc(1, sizeof(*op));
	if (!op)
		return false;
	table->all[table->count++] = op;
	op->id = table->count;
	table->free = op;
	return true;
}

SLOW_PATH void op_release_memory(struct op *op)
{
	if (op->region)
		region_release(op->region);
	free(op->copy);
	op->region = NULL;
	op->copy = NULL;
}

void op_table_destroy(struct op_table *table)
{
	for (uint32_t i = 0; i < table->count; i++) {
		op_release_memory(table->all[i]);
		free(table->all[i]);
	}
	free(table->all);
}
