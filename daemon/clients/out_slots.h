/* The slots that a client sends through: a flow begins when one comes into use, and the slot is
 * given back when the flow is over. */
#pragma once

#include "daemon/clients/state.h"

/* Returns whether the client has ever used slot @index. */
bool outbound_take_event(struct client *client, uint32_t index);

/* False if an earlier daemon died between freeing the slot and removing the record. */
bool outbound_is_wanted(const struct client *client, const struct outbound_record *record);
/* NULL if there is no memory. */
struct outbound *outbound_adopt(struct client *client, struct outbound_record *record);
/* Gives the slot back and removes the record. */
void outbound_free(struct outbound *outbound);
/* Frees this process's view of it. */
void outbound_forget(struct outbound *outbound);
