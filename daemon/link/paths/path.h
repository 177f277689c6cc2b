/* A path: one pair of rails, with its loss recovery, its packet size and whether it answers.
 *
 * It sends nothing itself, and knows no other path. Its connection reads what it wants sent. */
#pragma once

#include "daemon/base/alarm.h"
#include "daemon/link/paths/mtu.h"
#include "daemon/link/paths/rails.h"
#include "daemon/link/paths/view.h"
#include "daemon/link/recovery/recovery.h"
#include "daemon/link/streams/in_streams.h"
#include "daemon/link/streams/out_streams.h"

/* What an MTU of 576 leaves for UDP over IPv4. It holds a full ACK, or the longest offer. */
enum { PACKET_MIN = 548 };

/* What the paths of one connection have in common. */
struct path_owner {
	struct rails *rails;
	struct out_streams *out;
	struct in_streams *in;
	const struct ip *peer;	   /* for the log; NULL keeps a lone path out of it */
	uint64_t data_ns;	   /* when a flow's bytes last came, or waited to go */
	bool changed;		   /* a path has become able to carry data, or unable */
	struct path_totals totals; /* but for what each path counts itself */
};

/* One channel's wait for a rail that has no room. */
struct backpressure {
	uint64_t since_ns, until_ns; /* or 0 */
};

struct path {
	struct path_owner *owner;
	struct route *route; /* NULL if it could not be opened, or its rail has gone */
	struct recovery recovery;
	struct backpressure blocked[CHANNEL_COUNT];
	struct mtu mtu;

	uint8_t id;
	bool polled;	      /* at one end or both, its device offers nothing to sleep on */
	bool crossed, proven; /* by a ping, and by the first search for its size */
	bool silent;
	bool dormant; /* polled, and idle for so long that the peer may be asleep */
	bool carries; /* data */
	bool awaited; /* by mesh_ping() */

	uint64_t heard_ns, pinged_ns, searched_ns;
	unsigned pings, prompted_pings; /* since it fell silent */
	uint64_t rank;
	const char *barred; /* which setting keeps data off it, in words; or NULL */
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

enum ack_result path_on_ack(struct path *path, const struct frame *ack, uint64_t now_ns);
/* Notes that the fresh packets @numbers came in on @channel. */
void path_on_packets(struct path *path, enum channel channel, struct range numbers,
		     enum ack_need need, uint64_t now_ns);
/* Returns whether the peer may have stopped polling, and so must be woken. */
bool path_on_sent(struct path *path, enum channel channel, uint64_t bytes, uint64_t now_ns);
/* Its rail had no room: waits a while, and counts that as silence. */
void path_on_refusal(struct path *path, enum channel channel, uint64_t now_ns);
/* Keeps the daemon awake, if this end's device must be polled. */
void path_keep_polling(struct path *path, uint64_t now_ns);
/* @leads: it is the path by which the peer is judged alive. */
void path_run_timers(struct path *path, bool leads, uint64_t peer_timeout_ns, struct alarm *alarm);

/* The longest pause between tries at a silent peer. */
static inline uint64_t retry_pause_ns(uint64_t peer_timeout_ns)
{
	return MIN(MSEC(250), peer_timeout_ns / 16);
}

static inline uint64_t keepalive_pause_ns(uint64_t peer_timeout_ns)
{
	return peer_timeout_ns / 4;
}

static inline bool path_owner_has_streams(const struct path_owner *owner)
{
	return out_streams_count(owner->out) || in_streams_count(owner->in);
}
