/* How much a path may have in flight, and how fast it may be sent.
 *
 * The window follows queueing delay: once a round trip it moves toward the size that would keep
 * the delay at a small target. Loss cuts it only when there is clearly more than the path's *stray*
 * loss, which is the rate that stays when the window is halved and no queue is to be seen. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What one ACK, or one timer, settled. */
struct feedback {
	uint64_t rtt_ns, sent_ns; /* a sample and when its packet left; or 0 */
	uint64_t acked_bytes;
	uint32_t acked, lost; /* packets sent after cut_ns */
	uint32_t late;	      /* packets that were overtaken, and perhaps counted as lost */
};

struct congestion {
	double window; /* bytes; below one packet, pacing spaces packets over several round trips */
	double packet_len;
	bool starting; /* doubles each round trip */

	uint64_t base_rtt_ns; /* with no queue */
	uint64_t round_ns, round_rtt_ns;
	uint64_t clump_ns, clump_bytes, round_clump_bytes;
	uint32_t rounds_since_cut, rounds_starved;
	bool limited, was_limited; /* the window held data back, in this round and in the last */
	uint32_t calm_samples;	   /* in a row */

	uint64_t cut_ns;
	double stray_loss, excess_loss;
	uint32_t settled_since_cut, lost_since_cut;
	uint32_t cuts_until_trial;
	struct {
		double saved_window; /* 0: no trial is on */
		uint32_t settled, lost;
	} trial;

	double tokens; /* bytes that pacing lets go now */
	uint64_t paced_ns;
};

void congestion_init(struct congestion *congestion, uint32_t packet_len);
void congestion_on_feedback(struct congestion *congestion, const struct feedback *feedback,
			    uint64_t now_ns);
/* How many packets may leave now. With none, *@retry_ns is when pacing relents, or NEVER if an ACK
 * must come first. Ask only when there is data to send. */
uint32_t congestion_allowance(struct congestion *congestion, uint64_t bytes_in_flight,
			      uint64_t rtt_ns, uint64_t now_ns, uint64_t *retry_ns);

static inline void congestion_on_sent(struct congestion *congestion, uint64_t bytes)
{
	congestion->tokens -= (double)bytes;
}
