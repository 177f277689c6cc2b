/* How fast a path may be sent on, and how much it may have in flight.
 *
 * This is BBR (Cardwell and others, "BBR: Congestion-Based Congestion Control", 2016), with the
 * bound on loss of its later versions. Packets are paced at the path's measured rate, and the
 * window is twice that rate times the least round trip. docs/protocol.md says where it differs. */
#pragma once

#include "daemon/link/recovery/bandwidth.h"
#include "daemon/link/recovery/delay.h"
#include "daemon/link/recovery/loss.h"

enum phase {
	PHASE_STARTUP,	  /* until the rate stops growing */
	PHASE_PROBE_UP,	  /* tries a higher rate for a round */
	PHASE_PROBE_DOWN, /* drains what that queued */
	PHASE_CRUISE,
};

/* What one ACK showed. */
struct ack_sample {
	const struct rtt *rtt; /* if it has taken a sample from the ACK; else NULL */
	uint64_t sent_ns;      /* of the sampled packet */
	uint32_t peer_clock_ns;
	uint64_t acked_bytes;
};

struct congestion {
	struct bandwidth bandwidth;
	struct delay delay;
	struct loss loss;
	double packet_len;

	enum phase phase;
	uint32_t phase_rounds;
	double rate_to_beat;

	double window;	   /* bytes; below one packet, pacing spreads packets over round trips */
	double loss_bound; /* on the window */
	uint32_t rounds_since_cut;

	double tokens; /* bytes that pacing lets go now */
	uint64_t paced_ns;

	bool holds_back;	 /* data is waiting for the window or for pacing */
	bool is_full, has_queue; /* the path, at the last ACK */
	bool is_heavy;		 /* the last round kept more than an initial window in flight */
	bool has_lost;		 /* since the last probe of the delay */
};

void congestion_init(struct congestion *congestion, uint32_t packet_len);
void congestion_set_packet_len(struct congestion *congestion, uint32_t packet_len);
/* Forgets all but the packet size. */
void congestion_restart(struct congestion *congestion);

/* Packets of @bytes in all, sent at @sent_ns, were acknowledged or else @lost. */
void congestion_on_settled(struct congestion *congestion, uint64_t sent_ns, uint64_t bytes,
			   bool lost);
/* Follows those calls for one ACK. */
void congestion_on_ack(struct congestion *congestion, const struct ack_sample *sample,
		       uint64_t now_ns);

/* How many packets may leave now. With none, *@retry_ns is when pacing relents, or NEVER if an ACK
 * must come first. Ask when there is data to send, and again after sending if there is more. */
uint32_t congestion_allowance(struct congestion *congestion, uint64_t bytes_in_flight,
			      const struct rtt *rtt, uint64_t now_ns, uint64_t *retry_ns);

/* Size probes are not paced. On a slow path their debt would outgrow the rate, and stop all data.
 */
static inline void congestion_on_sent(struct congestion *congestion, uint64_t bytes)
{
	congestion->tokens = MAX(congestion->tokens - (double)bytes, -2.0 * congestion->packet_len);
}

static inline uint64_t congestion_window(const struct congestion *congestion)
{
	return (uint64_t)congestion->window;
}

static inline bool congestion_is_full(const struct congestion *congestion)
{
	return congestion->is_full;
}

/* The time for each packet, at one window a round trip. */
static inline uint64_t congestion_spacing_ns(const struct congestion *congestion,
					     const struct rtt *rtt)
{
	return (uint64_t)((double)rtt->smoothed_ns * congestion->packet_len / congestion->window);
}
