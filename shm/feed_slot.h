/* Where a publisher or a subscriber meets its daemon. A subscriber cannot write to the log, so its
 * position is here, and the daemon tells the publisher how far it may write. */
#pragma once

#include "shm/word.h"

enum { FEED_SLOTS = 16384 };

/* In place of an errno for how a log ended: its publisher goes on in the next, after a gap. */
enum { FEED_GOES_ON = 1 << 16 };

struct feed_request {
	uint8_t node[16];
	uint32_t user; /* the tag that the publisher must have, or 0 */
	uint16_t port, topic;
	uint32_t log_bytes; /* 0 for a subscription */
	int32_t max_lag_ms;
	uint32_t wants_oldest;
};

/* Logs are named by numbers that rise. */
struct feed_slot {
	/* In use while `serial`, which the client raises, differs from the daemon's `freed`. */
	word32 serial, freed;

	/* The client's. It posts an event after any change but that of a subscriber's place. */
	struct feed_request request;
	word32 closing;
	word32 list_wanted, list_received; /* count the requests for the list of subscribers */
	OWN_LINE word64 position; /* a subscriber's, or as far as a publisher wants to write */
	word64 sequence;
	word64 mapped, finished; /* the log that it has, and the last that it has read to the end */
	word64 missed;
	word32 gaps, is_catching_up;
	word32 reports; /* rises when the daemon should work out the limit afresh */
	word32 parks; /* rises when a subscriber stops polling, and wants an event for a message */

	/* The daemon's. */
	OWN_LINE word32 error;
	word32 need_wakeup, subscribers;
	word32 starved;		    /* the limit is the quota's */
	word64 limit;		    /* the publisher writes nothing at or after this position */
	word64 confirmed;	    /* all before it is on every node that keeps up */
	word64 report_at;	    /* the client reports once it is here */
	word64 ended, end_position; /* a log that gets no more */
	word32 ending;
};

/* The list of subscribers is a file of these. */
struct feed_listing {
	uint8_t node[16];
	uint64_t incarnation, lag, missed;
	uint32_t uid, gaps;
	uint16_t port;
	uint16_t left_behind;
	uint32_t unused; /* in place of padding, which would be the daemon's stack */
};

/* Each publisher of a feed has a *generation*, one above its predecessor's, and goes on with the
 * predecessor's sequence numbers. A daemon that knows of no predecessor starts at random. */
static inline bool generation_follows(uint64_t generation, uint64_t earlier)
{
	return generation - earlier <= UINT32_MAX;
}
