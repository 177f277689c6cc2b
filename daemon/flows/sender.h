/* The outgoing side of one endpoint. A flow begins when the client takes a slot into use, and the
 * slot is given back when the flow is over. */
#pragma once

#include "daemon/flows/outbound.h"

struct sender {
	struct outbounds *all;
	struct flow_table flows;
	uint32_t slots_seen; /* the client uses them from 0 up */
};

void sender_init(struct sender *sender, struct outbounds *all, struct endpoint *endpoint);
/* Returns false if the client has used neither this slot nor any later one. */
bool sender_take_event(struct sender *sender, uint32_t slot);
void sender_end_round(struct sender *sender);
/* Frees this process's view of it and its flows. */
void sender_destroy(struct sender *sender);
