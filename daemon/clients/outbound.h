/* A flow as its sender's daemon sees it: from the client's slot to a carrier's stream.
 *
 * Every event only changes a fact and calls outbound_review(), which works out from the facts what
 * is to be done. A daemon that takes over therefore has nothing to replay. */
#pragma once

#include "daemon/clients/state.h"

/* Returns whether the client has ever used slot @index. */
bool outbound_take_news(struct client *client, uint32_t index);
/* May free the flow, but never its client. */
void outbound_review(struct outbound *outbound);
/* Gives up the credit of a flow that has been idle for a round. */
void outbound_end_round(struct outbound *outbound);

/* False if an earlier daemon died between freeing the slot and removing the record. */
bool outbound_is_wanted(const struct client *client, const struct outbound_record *record);
/* NULL if there is no memory. */
struct outbound *outbound_adopt(struct client *client, struct outbound_record *record);
/* Frees this process's view of it. */
void outbound_forget(struct outbound *outbound);
void outbounds_fill_host(struct stream_host *host);

static inline bool outbound_takes_messages(const struct outbound *outbound)
{
	return !outbound->closing && load_relaxed(&outbound->record->state) != OUTBOUND_ENDED;
}

static inline uint64_t outbound_confirmed(const struct outbound *outbound)
{
	return load_relaxed(&outbound->record->confirmed);
}
