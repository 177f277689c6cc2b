/* Prometheus's text format. */
#pragma once

#include "proto/report.pb-c.h"

/* Prints the counters, whose names must all differ, and a few metrics for each peer. */
void print_prometheus(const Report__Report *report);
