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
	bool is_large, is_erratic;
	uint8_t era; /* of the peer's clock, with a sample */
	uint64_t acked_bytes;
	uint32_t acked, lost; /* packets sent after cut_ns */
	uint32_t late;	      /* packets that were overtaken, and perhaps counted as lost */
};

struct loss_count {
	uint32_t settled, lost;
};

struct congestion {
	double window; /* bytes; below one packet, pacing spaces packets over several round trips */
	double packet_len;
	bool starting; /* doubles each round trip */

	uint64_t base_rtt_ns; /* with no queue */
	uint64_t full_rtt_ns; /* the same, for a large packet */
	uint64_t round_ns, round_rtt_ns;
	uint64_t clump_ns, clump_bytes, round_clump_bytes;
	uint32_t rounds_since_cut;
	bool was_stalled, is_erratic;
	struct usage {
		bool limited; /* the window held data back */
		uint64_t peak_bytes;
	} usage, last_usage; /* in this round, and the one before */
	uint32_t calm_left;  /* samples until the last one that met no queue is forgotten */

	uint8_t era;
	uint32_t eras_starved;
	uint64_t era_rtt_ns, drain_ns, drain_until_ns;

	uint64_t cut_ns;
	double stray_loss, excess_loss;
	struct loss_count recent; /* since the excess was last zero */
	uint32_t cuts_until_trial;
	struct trial {
		bool is_on;
		uint64_t base_rtt_ns;
		struct loss_count calm;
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

static inline void congestion_on_sent(struct congestion *congestion, uint64_t bytes,
				      uint64_t bytes_in_flight)
{
	if (bytes_in_flight > congestion->usage.peak_bytes)
		congestion->usage.peak_bytes = bytes_in_flight;
	congestion->tokens -= (double)bytes;
}
