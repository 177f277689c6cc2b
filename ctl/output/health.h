/* What an operator must mend. Nothing that one user or one stray packet can bring about counts. */
#pragma once

#include "proto/report.pb-c.h"

/* Calls @tell, unless it is NULL, with each problem in words. Returns how many there are. */
size_t find_problems(const Report__Report *report, void (*tell)(void *context, const char *problem),
		     void *context);
