/* A link's turn, and its timers: when to shake hands, to give up and to go. */
#pragma once

#include "daemon/link/link.h"

/* Runs the timers that are due, and gives a bounded number of links a turn. It may free them. */
void upkeep_run(struct link_table *table, uint64_t now_ns);
/* As mesh_deadline(). */
uint64_t upkeep_deadline(const struct link_table *table);

/* These take effect in the link's next turn, when the time is known. */
void upkeep_ask_to_dial(struct link *link);
void upkeep_ask_to_ping(struct link *link);
