/* What ACKs show of a path's rate, as in BBR: the highest recent delivery rate, and how far ACKs
 * run ahead of it when they come in bursts.
 *
 * Time passes in *rounds*. One ends when a packet that was sent after it began is acknowledged, so
 * what a round delivers is what the round before it sent. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Longer than a cycle of bandwidth probes, so that the last one's finding is not forgotten. */
enum { FILTER_ROUNDS = 10 };

struct max_filter {
	float values[FILTER_ROUNDS];
	float max;
	uint32_t next;
};

/* How far a round's rate is the path's own. Ordered by how little it says. */
enum round_kind {
	ROUND_FULL,
	ROUND_APP_LIMITED, /* the sender left the path room, so a low rate means nothing */
	ROUND_PAUSED,	   /* all senders may have held back, so no rate means anything */
};

struct round {
	uint64_t start_ns;
	uint64_t min_rtt_ns;
	uint64_t acked_bytes, lost_bytes;
	float extra_acked;
	float rate; /* once it has ended */
	enum round_kind kind;
};

struct bandwidth {
	struct max_filter rate;	       /* bytes per nanosecond */
	struct max_filter extra_acked; /* bytes */
	struct round round;
	enum round_kind last_kind;
	uint64_t last_marker_ns;	/* when the packet that ended the last round was sent */
	uint64_t burst_ns, burst_bytes; /* since ACKs last lagged behind the rate */
};

void bandwidth_init(struct bandwidth *bandwidth);
void bandwidth_on_acked(struct bandwidth *bandwidth, uint64_t bytes, uint64_t now_ns);
/* A packet sent at @sent_ns took @rtt_ns. Returns whether the round is due to end. */
bool bandwidth_on_sample(struct bandwidth *bandwidth, uint64_t sent_ns, uint64_t rtt_ns);
/* Follows that, and returns the round. A round trip above @queued_ns shows a standing queue. */
struct round bandwidth_end_round(struct bandwidth *bandwidth, uint64_t sent_ns, uint64_t queued_ns,
				 uint64_t now_ns);
/* Forgets any rate above @rate. */
void bandwidth_limit(struct bandwidth *bandwidth, double rate);

static inline void bandwidth_on_lost(struct bandwidth *bandwidth, uint64_t bytes)
{
	bandwidth->round.lost_bytes += bytes;
}

static inline void bandwidth_mark_round(struct bandwidth *bandwidth, enum round_kind kind)
{
	if (kind > bandwidth->round.kind)
		bandwidth->round.kind = kind;
}

/* In bytes per nanosecond; 0 until a round has ended. */
static inline double bandwidth_rate(const struct bandwidth *bandwidth)
{
	return bandwidth->rate.max;
}

static inline double bandwidth_extra_acked(const struct bandwidth *bandwidth)
{
	return bandwidth->extra_acked.max;
}
