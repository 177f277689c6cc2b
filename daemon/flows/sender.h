/* The outgoing side of one endpoint. A flow begins when the client takes a slot into use, and the
 * slot is given back when the flow is over.
 *
 * The client is told how many flows its quota allows, so that it can refuse a send. Its user's
 * other endpoints may use the quota up meanwhile; then one flow goes over it, and the rest wait. */
#pragma once

#include "daemon/flows/outbound.h"

struct sender {
	struct outbounds *all;
	struct flow_table flows;
	uint32_t slots_seen; /* the client uses them from 0 up */
	uint32_t flows_allowed;
	bool has_waiting_slots;
};

void sender_init(struct sender *sender, struct outbounds *all, struct endpoint *endpoint);
/* Returns false if the client has used neither this slot nor any later one. */
bool sender_take_event(struct sender *sender, uint32_t slot);
/* Returns whether it wants another round. */
bool sender_end_round(struct sender *sender);
/* Where it has sent what no receiver's daemon knows of yet, as of the last scan. The caller frees
 * the list; NULL if there is no memory. */
struct node_port *sender_list_unaccepted(const struct sender *sender, size_t *count);
/* As of the last scan. */
bool sender_is_idle(const struct sender *sender);
/* Frees this process's view of it and its flows. */
void sender_destroy(struct sender *sender);
