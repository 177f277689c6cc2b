/* A path: one pair of rails, with its loss recovery, its packet size and whether it answers.
 *
 * What it wants sent it leaves as notes, which send.c reads. */
#pragma once

#include "daemon/link/paths/mtu.h"
#include "daemon/link/recovery/recovery.h"
#include "daemon/rail.h"

struct link;

/* One channel's wait for a rail that has no room. */
struct backpressure {
	uint64_t since_ns, until_ns; /* or 0 */
};

struct path {
	struct link *link;
	struct route *route; /* NULL if it could not be opened, or its rail has gone */
	struct recovery recovery;
	struct backpressure blocked[CHANNEL_COUNT];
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
	uint64_t rank;
	const struct rail *rail;
	struct ip local, remote;
	uint64_t packets_sent, packets_lost, bytes_sent;
};

/* The caller has set the fields that say which path this is. */
void path_start(struct path *path, const struct recovery_origin *origin, uint32_t packet_max);
/* Gives up on all in flight, and probes now and then until it answers. */
void path_fall_silent(struct path *path);
/* Tries small and full-size packets afresh. */
void path_probe(struct path *path);

/* False if the ACK is not one that the peer could have sent. */
bool path_on_ack(struct path *path, const struct frame *ack);
/* Notes that the fresh packets @numbers came in on @channel. */
void path_on_packets(struct path *path, enum channel channel, struct range numbers,
		     enum ack_need need);
void path_on_sent(struct path *path, enum channel channel, uint64_t bytes);
/* Its rail had no room: waits a while, and counts that as silence. */
void path_on_refusal(struct path *path, enum channel channel);
/* Keeps the daemon awake, if this end's device must be polled. */
void path_keep_polling(struct path *path);
void path_run_timers(struct path *path);
