/* What round trips show of a path: its own delay, and whose queue is on it.
 *
 * Only a sender that holds back sees the path without its own queue. It does so in a *probe*, at
 * the start of an *epoch*. A shared queue empties only if all who feed it hold back together, so
 * epochs begin at round times on two clocks: the receiver's, which all senders to one node share,
 * and the sender's, which all paths from one node share. */
#pragma once

#include "daemon/link/recovery/rtt.h"

enum { CLOCK_OURS, CLOCK_THEIRS, CLOCK_COUNT };

/* A pause that lets the queue drain, and then a spell at half the rate. */
struct probe {
	uint64_t resume_ns, end_ns;
	uint64_t min_rtt_ns;
	bool is_on; /* until something sent after its end is acknowledged */
};

struct delay {
	/* The least round trips, each list newest first. */
	uint64_t epochs_ns[CLOCK_COUNT + 1]; /* enough to hold a whole one on each clock */
	uint64_t probes_ns[CLOCK_COUNT];     /* 0 for an epoch without one */
	uint64_t rounds_ns[2];
	uint64_t base_ns[2]; /* in half minutes */
	uint64_t base_since_ns;

	uint64_t jitter_ns; /* the round trip's variation, outside probes */
	uint32_t ack_delay_ns;
	uint32_t epochs_in_doubt;
	struct probe probe;
	struct epoch_clock {
		uint64_t due_ns;    /* its next round time, on our clock */
		uint32_t offset_ns; /* from our clock to this one */
	} clocks[CLOCK_COUNT];
};

void delay_init(struct delay *delay);
/* @rtt has just sampled a packet sent at @sent_ns. @peer_clock_ns is from the same ACK. */
void delay_on_sample(struct delay *delay, const struct rtt *rtt, uint64_t sent_ns,
		     uint32_t peer_clock_ns, uint64_t now_ns);
void delay_on_round(struct delay *delay, uint64_t min_rtt_ns);

/* Returns when an epoch began, if one has since the last call; else 0. One of the two calls below
 * must then follow. */
uint64_t delay_advance(struct delay *delay, const struct rtt *rtt, uint64_t now_ns);
/* With @counting_ns, the probe is to show loss too, and sends for at least that long. */
void delay_start_probe(struct delay *delay, uint64_t start_ns, uint64_t counting_ns);
void delay_skip_probe(struct delay *delay);
/* Whether a probe might find the path faster than it seems. */
bool delay_may_hide_queue(const struct delay *delay, const struct rtt *rtt);

/* The round trip to size a window by: with others' standing queue, but none of ours. */
uint64_t delay_min_rtt_ns(const struct delay *delay);
/* The least over a long time, which most likely includes no queue at all. */
uint64_t delay_base_rtt_ns(const struct delay *delay);
/* Above this a round trip shows more queue than there was in the last epochs. */
uint64_t delay_queued_rtt_ns(const struct delay *delay);
/* Whether @rtt_ns shows a standing queue, whoever's it is. */
bool delay_shows_queue(const struct delay *delay, uint64_t rtt_ns);
/* Whether a queue outlasts the probes, as it does beside TCP. */
bool delay_is_contested(const struct delay *delay);

/* How long the peer takes to decrypt and store a burst before it answers. Round trips leave that
 * out, but the burst is still in flight. */
static inline uint64_t delay_ack_ns(const struct delay *delay)
{
	return delay->ack_delay_ns;
}

static inline const struct probe *delay_probe(const struct delay *delay)
{
	return &delay->probe;
}
