/* What the daemon has for all its users together. */
#pragma once

#include "proto/report.pb-c.h"

#include <stdbool.h>

enum { CAPACITY_COUNT = 6 };

struct capacity {
	const char *name, *metric, *limit_metric;
	bool is_bytes;
	const Report__Usage *usage; /* NULL if the report lacks it */
};

struct capacity capacity_of(const Report__Node *node, size_t index);

struct usage_text {
	char text[72];
};

struct usage_text format_usage(const Report__Usage *usage, bool is_bytes); /* 3 of 4096 */
