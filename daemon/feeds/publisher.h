/* A client that publishes. It writes its log by itself, up to a limit that the daemon moves. */
#pragma once

#include "daemon/feeds/permit.h"
#include "daemon/feeds/retention.h"

struct publisher {
	struct slot_link link;
	struct feed *feed;
	uint32_t log_bytes;
	int32_t max_lag_ms;
	uint64_t limit, unsafe_below;
	uint32_t listed; /* the last request for the list of subscribers that was answered */

	uint32_t epoch;
	uint64_t polled_from;
	bool was_busy, is_hot;
};

/* NULL: no memory. The feed has no publisher. If it has an open log, that is this one's. */
struct publisher *publisher_open(struct feed *feed, const struct slot_link *link,
				 uint32_t log_bytes, int32_t max_lag_ms);
/* Frees this process's view alone. */
void publisher_forget(struct publisher *publisher);
void publisher_take_event(struct publisher *publisher);

/* Makes the log if need be, and makes sure that its end stays put for those about to join. */
struct gate publisher_prepare(struct publisher *publisher);
void publisher_refresh(struct publisher *publisher);
void publisher_set_room(struct publisher *publisher, const struct retention *retention);
void publisher_set_confirmed(struct publisher *publisher, uint64_t position);
/* Hands it the log, once the subscribers have their places. */
void publisher_show(struct publisher *publisher, uint32_t subscribers);

bool publisher_wants_list(const struct publisher *publisher);
void publisher_send_list(struct publisher *publisher, const struct feed_listing *list,
			 uint32_t count);

/* Whether there are new messages that somebody needs the daemon for. */
bool publisher_poll(struct publisher *publisher);
/* Unless it has been busy and not @in_any_case, asks it to ring. False: go on polling. */
bool publisher_cool(struct publisher *publisher, bool in_any_case);
