#include "daemon/link/congestion.h"

#include "daemon/link/receipts.h"
#include "daemon/util.h"

enum {
	INITIAL_PACKETS = 16,
	/* Each sender may queue this many beyond the target, which is what evens out shares. */
	QUEUED_PACKETS = 4,
	STARVED_ROUNDS = 32,
	TRIAL_LOSSES = 12,
	TRIAL_PACKETS = 600,
	CUTS_BETWEEN_TRIALS = 8,
};

#define TARGET_MIN_NS USEC(250)
#define TARGET_MARGIN_NS USEC(50)
#define STARVED_NS MSEC(1)
#define CALM_NS USEC(15)
#define CLUMP_NS USEC(10)
#define PACING_BURST_NS USEC(250)
#define STALL_WINDOW_MAX ((double)MIB(1))

static const double window_min_packets = 0.25;
static const double loss_cut = 0.75;
static const double loss_tolerated = 0.005;
static const double stray_loss_min = 0.002;
static const double stray_decay_per_round = 1.0 / 2048;

static void set_window(struct congestion *congestion, double window)
{
	congestion->window = MIN(MAX(window, window_min_packets * congestion->packet_len),
				 WINDOW_PACKETS * congestion->packet_len);
}

void congestion_init(struct congestion *congestion, uint32_t packet_len)
{
	*congestion = (struct congestion){ .window = INITIAL_PACKETS * 1500.0,
					   .packet_len = packet_len,
					   .starting = true,
					   .base_rtt_ns = NEVER,
					   .round_rtt_ns = NEVER,
					   .rounds_since_cut = UINT8_MAX };
}

static bool is_in_use(const struct congestion *congestion)
{
	return congestion->limited || congestion->was_limited;
}

/* On a short path the target is the same for all, whatever queue each met when it started. */
static uint64_t target_ns(const struct congestion *congestion)
{
	return MAX(TARGET_MIN_NS,
		   congestion->base_rtt_ns + congestion->base_rtt_ns / 8 + TARGET_MARGIN_NS);
}

/* Slow just after a loss, so that a shallow queue overflows seldom, then ever faster. */
static double growth_max(const struct congestion *congestion)
{
	double rounds = congestion->rounds_since_cut;
	double gain = MIN(1.0 / 128 + rounds * rounds / 32768, 0.25);

	return gain * congestion->window + congestion->packet_len / 32;
}

/* A delay that stays high though we queue almost nothing is a longer route, or the queue of
 * senders who heed only loss. Either way it is the base from now on. */
static void watch_for_starving(struct congestion *congestion)
{
	if (congestion->round_rtt_ns < target_ns(congestion) + STARVED_NS) {
		congestion->rounds_starved = 0;
	} else if (++congestion->rounds_starved == STARVED_ROUNDS) {
		congestion->rounds_starved = 0;
		congestion->base_rtt_ns = congestion->round_rtt_ns;
		set_window(congestion, MIN(congestion->window, 2 * congestion->packet_len));
	}
}

static void follow_delay(struct congestion *congestion)
{
	double window = congestion->window;
	double share = (double)target_ns(congestion) / (double)congestion->round_rtt_ns;
	double wanted = window * share + MIN(QUEUED_PACKETS * congestion->packet_len, window);
	/* ACKs that come in a clump were held up by a descheduled process, not by a queue. */
	double stalled = MIN(2 * (double)congestion->round_clump_bytes, STALL_WINDOW_MAX);

	if (share < 1 && stalled < window)
		congestion->starting = false;
	if (stalled < window || stalled < 4 * QUEUED_PACKETS * congestion->packet_len)
		watch_for_starving(congestion);
	if (!congestion->starting)
		set_window(congestion, window + MIN((MAX(wanted, stalled) - window) / 2,
						    growth_max(congestion)));
}

static void end_round(struct congestion *congestion, uint64_t now_ns)
{
	if (congestion->limited && !congestion->trial.saved_window) {
		follow_delay(congestion);
		congestion->rounds_since_cut += congestion->rounds_since_cut < UINT8_MAX;
	}
	congestion->stray_loss *= 1 - stray_decay_per_round;
	congestion->was_limited = congestion->limited;
	congestion->limited = false;
	congestion->round_ns = now_ns;
	congestion->round_rtt_ns = NEVER;
	congestion->round_clump_bytes = 0;
}

static void take_sample(struct congestion *congestion, uint64_t rtt_ns)
{
	congestion->base_rtt_ns = MIN(congestion->base_rtt_ns, rtt_ns);
	congestion->round_rtt_ns = MIN(congestion->round_rtt_ns, rtt_ns);
	if (rtt_ns - congestion->base_rtt_ns < CALM_NS + congestion->base_rtt_ns / 16)
		congestion->calm_samples += congestion->calm_samples < UINT8_MAX;
	else
		congestion->calm_samples = 0;
}

static void note_clump(struct congestion *congestion, uint64_t bytes, uint64_t now_ns)
{
	if (now_ns - congestion->clump_ns > CLUMP_NS) {
		congestion->clump_ns = now_ns;
		congestion->clump_bytes = 0;
	}
	congestion->clump_bytes += bytes;
	congestion->round_clump_bytes = MAX(congestion->round_clump_bytes, congestion->clump_bytes);
}

static bool is_calm(const struct congestion *congestion)
{
	return congestion->calm_samples >= 2;
}

static void cut(struct congestion *congestion, double factor, uint64_t now_ns)
{
	set_window(congestion, congestion->window * factor);
	congestion->starting = false;
	congestion->cut_ns = now_ns;
	congestion->rounds_since_cut = 0;
	congestion->excess_loss = 0;
	congestion->settled_since_cut = congestion->lost_since_cut = 0;
}

/* The window is held at half. Loss that goes on, with no queue in sight, is not our doing. */
static void run_trial(struct congestion *congestion, const struct feedback *feedback,
		      uint64_t now_ns)
{
	if (is_calm(congestion)) {
		congestion->trial.settled += feedback->acked + feedback->lost;
		congestion->trial.lost += feedback->lost;
	}
	if (congestion->trial.lost < TRIAL_LOSSES &&
	    congestion->lost_since_cut < 4 * TRIAL_LOSSES &&
	    congestion->settled_since_cut < TRIAL_PACKETS)
		return;
	congestion->stray_loss = congestion->trial.lost / (congestion->trial.settled + 8.0);
	cut(congestion, 1, now_ns);
	if (congestion->stray_loss >= stray_loss_min) {
		set_window(congestion, congestion->trial.saved_window);
		congestion->starting = true;
	} else {
		congestion->cuts_until_trial = CUTS_BETWEEN_TRIALS;
	}
	congestion->trial.saved_window = 0;
}

static void react_to_loss(struct congestion *congestion, uint64_t now_ns)
{
	double lost = congestion->lost_since_cut / (congestion->settled_since_cut + 8.0);
	double overload = MAX(lost - congestion->stray_loss, 0);

	if (is_calm(congestion) && !congestion->cuts_until_trial) {
		congestion->trial.saved_window = congestion->window;
		congestion->trial.settled = congestion->trial.lost = 0;
		cut(congestion, 0.5 * (1 - overload), now_ns);
		return;
	}
	congestion->cuts_until_trial -= congestion->cuts_until_trial > 0;
	cut(congestion, (congestion->starting ? 0.5 : loss_cut) * (1 - overload / 2), now_ns);
}

/* A running sum of the losses beyond those expected, which chance alone seldom lifts far. */
static void weigh_loss(struct congestion *congestion, const struct feedback *feedback,
		       uint64_t now_ns)
{
	double tolerated = MIN(loss_tolerated + 2 * congestion->stray_loss, 0.5);
	double expected = tolerated * (feedback->acked + feedback->lost) + feedback->late;
	bool may_be_stray = is_calm(congestion) || congestion->stray_loss >= stray_loss_min;

	congestion->excess_loss = MAX(congestion->excess_loss + feedback->lost - expected, 0);
	if (feedback->lost && congestion->excess_loss > (may_be_stray ? 6 : 0.5))
		react_to_loss(congestion, now_ns);
}

void congestion_on_feedback(struct congestion *congestion, const struct feedback *feedback,
			    uint64_t now_ns)
{
	if (feedback->rtt_ns)
		take_sample(congestion, feedback->rtt_ns);
	note_clump(congestion, feedback->acked_bytes, now_ns);
	if (is_in_use(congestion)) {
		congestion->settled_since_cut += feedback->acked + feedback->lost;
		congestion->lost_since_cut += feedback->lost;
		if (congestion->trial.saved_window)
			run_trial(congestion, feedback, now_ns);
		else
			weigh_loss(congestion, feedback, now_ns);
		if (congestion->starting)
			set_window(congestion, congestion->window + (double)feedback->acked_bytes);
	}
	if (feedback->rtt_ns && feedback->sent_ns >= congestion->round_ns)
		end_round(congestion, now_ns);
}

uint32_t congestion_allowance(struct congestion *congestion, uint64_t bytes_in_flight,
			      uint64_t rtt_ns, uint64_t now_ns, uint64_t *retry_ns)
{
	double packet = congestion->packet_len;
	double room = congestion->window - (double)bytes_in_flight;
	double gain = congestion->starting ? 2 : congestion->window > packet ? 1.25 : 1;
	double bytes_per_ns = gain * congestion->window / (double)(rtt_ns + 1);
	double depth = MAX(bytes_per_ns * PACING_BURST_NS, packet);

	congestion->tokens += bytes_per_ns * (double)(now_ns - congestion->paced_ns);
	congestion->tokens = MIN(congestion->tokens, depth);
	congestion->paced_ns = now_ns;

	double allowed = MIN(room, congestion->tokens);
	if (allowed > 0)
		return (uint32_t)((allowed - 1) / packet) + 1;
	congestion->limited = true;
	/* Waiting for half a burst keeps the timer rare, and the packets in batches. */
	double wait_ns = (MIN(depth - packet, room) / 2 - congestion->tokens) / bytes_per_ns;
	*retry_ns = room > 0 ? now_ns + 1 + (uint64_t)wait_ns : NEVER;
	return 0;
}
