/* The flows that wait or have failed, grouped by cause. */
#pragma once

#include "proto/report.pb-c.h"

/* Prints each cause, the gravest first, with its largest flows. This sorts the report's flows. */
void print_stuck_flows(Report__Report *report);
