/* The daemon's hold on one feed slot of a client, which a publisher and a subscriber each have. */
#pragma once

#include "daemon/endpoints/endpoint.h"
#include "daemon/feeds/log_file.h"

struct slot_link {
	struct endpoint *endpoint;
	struct feed_slot *slot;
	uint32_t index, serial;
	bool publishes;
	uint32_t reports;
	uint64_t offered;   /* the log last sent to it */
	uint64_t parked_at; /* while it sleeps: the tail that it has read up to */
	TAILQ_ENTRY(slot_link) in_sleepers;
};

/* False: the slot is not in use. */
bool slot_link_open(struct slot_link *link, struct endpoint *endpoint, uint32_t index);
/* False: the endpoint has gone, or the slot is no longer in that use. */
bool slot_link_restore(struct slot_link *link, const struct restore *restore,
		       const struct slot_ref *at);
struct slot_ref slot_link_ref(const struct slot_link *link);
/* Gives the slot back to the client. */
void slot_link_free(const struct slot_link *link);
void slot_link_fail(const struct slot_link *link, int error);
/* Sends the log unless the client has it; the caller has filled in a subscriber's part of @offer.
 * False: try again later. */
bool slot_link_offer(struct slot_link *link, const struct log_file *file, Control__LogOffer *offer);

static inline void slot_link_post(const struct slot_link *link)
{
	channel_post(endpoint_channel(link->endpoint), RING_FEED_SLOT, link->index);
}

/* Whether the client has asked, since the last call, for the limit to be worked out afresh. */
static inline bool slot_link_take_report(struct slot_link *link)
{
	uint32_t before = link->reports;

	link->reports = load_acquire(&link->slot->reports);
	return link->reports != before;
}
