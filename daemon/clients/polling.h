/* Which clients and flows the data loop polls, and how each side wakes the other.
 * Whatever has been busy lately is polled; the rest has been asked to ring. */
#pragma once

#include "daemon/clients/state.h"

void client_poll_for_a_while(struct client *client);
void outbound_poll_for_a_while(struct outbound *outbound);
/* For when the ring cannot be relied on to name every flow with news. */
void client_look_at_everything(struct client *client);

/* The client is woken at the end of the turn. */
void client_post(struct client *client, enum ring_event_kind kind, uint32_t slot);
/* Something that a send or flush could be waiting for has happened. */
void client_note_progress(struct client *client);
