/* The writer of this node's copy of a remote feed. It puts a replica's stream straight into the
 * open log, and gives credit for as much as the subscribers here leave room for. */
#pragma once

#include "daemon/feeds/feed.h"
#include "daemon/feeds/retention.h"

/* Answers an offer for @feed. A new log is charged to @payer. Returns why it was refused. */
int mirror_take_offer(struct feed *feed, struct in_stream *stream, uint64_t node_id,
		      const struct stream_offer *offer, uid_t payer);
void mirror_set_room(struct feed *feed, const struct retention *retention);
/* The publisher's node is silent or has forgotten us. Ends the open log unless it has a stream. */
void mirror_lose_source(struct feed *feed, int error);
/* Refuses the stream, if there is one. */
void mirror_close(struct feed *feed);
/* Frees this process's view alone. */
void mirror_forget(struct feed *feed);
/* All but in_offered(). */
void mirrors_fill_host(struct stream_host *host);
