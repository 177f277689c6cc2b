/* How a module shows its counters. It lists them once, as X(name, kind, help) rows, and expands
 * the list with COUNTER_FIELD for its struct and with COUNTER_VISIT to report them. */
#pragma once

#include <stdint.h>

enum counter_kind { COUNTER_TOTAL, COUNTER_GAUGE };

struct counter_visitor {
	/* Values that are reported under one name add up. */
	void (*visit)(struct counter_visitor *visitor, const char *name, enum counter_kind kind,
		      const char *help, uint64_t value);
};

#define COUNTER_FIELD(name, kind, help) uint64_t name;
/* Needs `visitor` and `counters` in scope. */
#define COUNTER_VISIT(name, kind, help)                                                            \
	visitor->visit(visitor, #name, COUNTER_##kind, help, counters->name);
