/* Decides what an offer is: a flow that resumes, a new one, one to refuse, or one that must wait
 * for its port. A waiting offer has no record, since its sender keeps offering. */
#pragma once

#include "daemon/clients/state.h"

void offer_arrive(struct stream_host *host, struct in_stream *stream, const struct ip *from,
		  uint64_t node_id, const struct stream_offer *offer);
void offer_withdraw(struct inbound *waiting);
/* Accepts the offers that wait for the client's port, as far as its quotas allow. */
void offers_admit(struct client *client);
void offers_forget(struct clients *clients);
