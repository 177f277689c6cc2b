/* Lends memory and takes it back. While any pool is in use a round ends each second, and what was
 * not wanted in it is trimmed. With nothing to tidy, no timer runs. */
#pragma once

#include "daemon/clients/state.h"

int reclaim_open(struct clients *clients);
void reclaim_close(struct clients *clients);
void reclaim_schedule(struct clients *clients);
/* Grants what the client's send pool asks for. */
void client_serve_pool(struct client *client);

static inline void client_mark_reclaimable(struct client *client)
{
	client->used_memory = true;
	if (LISTED(client, in_reclaimable))
		return;
	ENLIST(&client->clients->reclaimable, client, in_reclaimable);
	reclaim_schedule(client->clients);
}
