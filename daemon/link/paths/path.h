/* A path: one pair of rails, with its two lanes, round trip, congestion window and packet size.
 *
 * It takes ACKs, finds losses and runs its timers. What it wants sent it leaves as notes, which
 * send.c reads. */
#pragma once

#include "daemon/link/paths/mtu.h"
#include "daemon/link/recovery/congestion.h"
#include "daemon/link/recovery/window.h"
#include "daemon/rail.h"

struct link;

struct lane {
	struct window window;
	struct ack_tracker received;
	uint64_t ack_due_ns;
	uint64_t unanswered_ns; /* since when it has waited for an ACK, or 0 */
	uint64_t refused_ns;	/* since when its rail has had no room, or 0 */
	uint64_t blocked_until_ns;
	bool ping_due;
};

struct path {
	struct link *link;
	struct route *route; /* NULL if it could not be opened, or its rail has gone */
	struct lane lanes[CHANNEL_COUNT];
	struct rtt rtt;
	struct congestion congestion;
	struct mtu mtu;

	uint8_t id;
	bool is_udp;
	bool polled;	      /* at one end or both, its device offers nothing to sleep on */
	bool crossed, proven; /* by a small probe, and by the first search for its size */
	bool silent;
	bool dormant; /* polled, and idle for so long that the peer may be asleep */
	bool carries; /* data */
	bool awaited; /* by mesh_ping() */

	uint64_t heard_ns, pinged_ns, searched_ns;
	uint64_t paced_until_ns;
	uint64_t rank;
	const struct rail *rail;
	struct ip local, remote;
	uint64_t packets_sent, packets_lost, bytes_sent;
};

struct path_origin {
	uint32_t first_number, peer_first_number;
	uint32_t packet_max;
	uint64_t rtt_guess_ns;
};

/* The caller has set the fields that say which path this is. */
void path_start(struct path *path, const struct path_origin *origin);
/* Frees what an idle path can do without: with @all, also the records of packets in flight. */
void path_shrink(struct path *path, bool all);
/* Gives up on all in flight, and probes now and then until it answers. */
void path_fall_silent(struct path *path);
/* Tries small and full-size packets afresh. */
void path_probe(struct path *path);

/* False if the ACK is not one that the peer could have sent. */
bool path_on_ack(struct path *path, const struct frame *ack);
/* Notes that the packets @numbers came in on @channel. False: no memory. */
bool path_on_packets(struct path *path, enum channel channel, struct range numbers, bool want_ack,
		     bool ack_now);
void path_on_sent(struct path *path, struct lane *lane);
/* Its rail had no room: waits a while, and counts that as silence. */
void path_on_refusal(struct path *path, struct lane *lane);
/* Keeps the daemon awake, if this end's device must be polled. */
void path_keep_polling(struct path *path);
void path_run_timers(struct path *path);

static inline uint64_t path_bytes_in_flight(const struct path *path)
{
	return path->lanes[CHANNEL_PRIORITY].window.bytes_in_flight +
	       path->lanes[CHANNEL_DATA].window.bytes_in_flight;
}

static inline bool path_is_waiting(const struct path *path)
{
	return path->lanes[CHANNEL_PRIORITY].unanswered_ns ||
	       path->lanes[CHANNEL_DATA].unanswered_ns;
}
