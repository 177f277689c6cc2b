/* Fast boxes as the daemon sees them. It makes one, offers it to both ends of a local flow, and
 * from then on only lends it memory. The flow switches when both ends have mapped it. */
#pragma once

#include "daemon/clients/state.h"

/* The flow wants a box. It gets one now, or asks an idle flow to give one up. */
void box_consider(struct outbound *outbound);
/* Grants what the flow's box asks for, if it has one. */
void box_serve(struct outbound *outbound);
/* A box is freed when it has lost both ends. */
void box_lose_sender(struct outbound *outbound);
void box_lose_receiver(struct inbound *inbound);
/* Bytes that have been written and not read, as far as the two clients are honest. */
uint64_t box_backlog(const struct box_grant *box);

/* Both return whether there is more to do. */
bool boxes_end_round(struct clients *clients);
bool boxes_trim(struct clients *clients);

/* Takes @fd on success. Either end may be NULL. */
struct box_grant *box_adopt(struct clients *clients, struct box_record *record, int fd,
			    struct outbound *outbound, struct inbound *inbound);
/* Frees this process's view of it. */
void box_forget(struct box_grant *box);
