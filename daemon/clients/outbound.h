/* A flow as its sender's daemon sees it: from the client's slot to a carrier's stream.
 *
 * Every event only changes a fact and calls outbound_review(), which works out from the facts what
 * is to be done. A daemon that takes over therefore has nothing to replay. */
#pragma once

#include "daemon/clients/state.h"

/* May free the flow, but never its client. */
void outbound_review(struct outbound *outbound);
/* Gives up the credit of a flow that has been idle for a round. */
void outbound_end_round(struct outbound *outbound);

/* Makes the client's slot show what the record says. */
void outbound_mirror(const struct outbound *outbound);
void outbounds_fill_host(struct stream_host *host);

static inline bool outbound_takes_messages(const struct outbound *outbound)
{
	return !outbound->closing && load_relaxed(&outbound->record->state) != OUTBOUND_ENDED;
}

static inline uint64_t outbound_confirmed(const struct outbound *outbound)
{
	return load_relaxed(&outbound->record->confirmed);
}
