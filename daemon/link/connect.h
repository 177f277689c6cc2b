/* Handshakes, as links see them: what to say and by which way, when to say it again, and which
 * link a finished handshake is for. */
#pragma once

#include "daemon/link/link.h"

#define MTU_TOO_SMALL "the path's MTU is below 576, the least that xport needs"

/* Adds a stream, whose sender pays for the hellos that it waits for. NULL: no memory. */
struct out_stream *connect_open_stream(struct link *link, const struct stream_offer *offer,
				       void *flow);
/* Sends a hello, or repeats it at most @pause_max_ns after the last, if that is due. */
void connect_run(struct link *link, uint64_t pause_max_ns, struct alarm *alarm);
void connect_on_welcome(struct link *link, const struct arrival *arrival, struct slice body);

/* As a responder's greet(). */
bool connect_greet(struct link_table *table, const struct ends *ends, const struct greeting *theirs,
		   struct greeting *ours);
/* Takes the session of a handshake that this node answered. False: it is out of date, and freed. */
bool connect_accept(struct link_table *table, const struct handshake_result *result);

/* How long after a rekey silence is no reason for another hello. */
static inline uint64_t connect_pause_ns(const struct link *link)
{
	return retry_pause_ns(link->table->settings.peer_timeout_ns) << link->false_alarms;
}

/* Whether handshakes, which are short, keep crossing while nothing longer does. */
static inline bool connect_finds_mtu_too_small(const struct link *link)
{
	return link->connection && link->futile_welcomes >= 4;
}
