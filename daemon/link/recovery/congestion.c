#include "daemon/link/recovery/congestion.h"

#include "daemon/base/util.h"
#include "daemon/link/recovery/ack_tracker.h"

enum {
	INITIAL_BYTES = 24000,
	/* Each sender may queue this many beyond the target, which is what evens out shares. */
	QUEUED_PACKETS = 4,
	STARVED_ERAS = 2,
	ROUNDS_PER_DRAIN = 16,
	ERA_STRIDE_MAX = 128,
	SMALL_WINDOW_PACKETS = 8,
	CALM_SAMPLES = 6,
	HOST_PACKETS_MAX = 16,
	TRIAL_LOSSES = 12,
	TRIAL_PACKETS = 600,
	CUTS_BETWEEN_TRIALS = 8,
};

#define TARGET_MIN_NS USEC(250)
#define TARGET_MARGIN_NS USEC(50)
#define ERA_NS (UINT64_C(1) << ERA_SHIFT)
#define STARVED_NS MSEC(1)
#define CALM_NS USEC(15)
#define HOST_NS_PER_PACKET USEC(4)
#define HOST_WAKING_NS USEC(100)
#define WIRE_TIME_MAX_NS USEC(250)
#define CLUMP_NS USEC(10)
#define PACING_BURST_NS USEC(250)
#define STALL_WINDOW_MAX ((double)MIB(1))

static const double window_min_packets = 0.125;
static const double loss_cut = 0.75;
static const double loss_tolerated = 0.005;
static const double stray_loss_min = 0.002;
static const double stray_loss_max = 0.45;
static const double stray_decay_per_round = 1.0 / 2048;

static void set_window(struct congestion *congestion, double window)
{
	congestion->window = MIN(MAX(window, window_min_packets * congestion->packet_len),
				 WINDOW_PACKETS * congestion->packet_len);
}

void congestion_init(struct congestion *congestion, uint32_t packet_len)
{
	*congestion = (struct congestion){ .window = INITIAL_BYTES,
					   .packet_len = packet_len,
					   .starting = true,
					   .base_rtt_ns = NEVER,
					   .full_rtt_ns = NEVER,
					   .round_rtt_ns = NEVER,
					   .era_rtt_ns = NEVER,
					   .rounds_since_cut = UINT8_MAX };
}

static bool is_limited(const struct congestion *congestion)
{
	return congestion->usage.limited || congestion->last_usage.limited;
}

/* A sender may be short of data or credit, and still send enough to matter. */
static double used_window(const struct congestion *congestion)
{
	double peak = (double)MAX(congestion->usage.peak_bytes, congestion->last_usage.peak_bytes);

	return is_limited(congestion) ? congestion->window : MIN(congestion->window, peak);
}

static bool is_in_use(const struct congestion *congestion)
{
	return is_limited(congestion) || used_window(congestion) >= INITIAL_BYTES;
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
	double gain = MIN(1.0 / 256 + rounds * rounds / 32768, 0.25);

	return gain * congestion->window + congestion->packet_len / 64;
}

/* ACKs that come in a clump were held up by a descheduled process, not by a queue. This is the
 * window that such stalls alone account for. */
static double stall_window(const struct congestion *congestion)
{
	return MIN(2 * (double)congestion->round_clump_bytes, STALL_WINDOW_MAX);
}

static void follow_delay(struct congestion *congestion)
{
	double window = used_window(congestion);
	double share = (double)target_ns(congestion) / (double)congestion->round_rtt_ns;
	double wanted = window * share + MIN(QUEUED_PACKETS * congestion->packet_len, window);
	double step = (MAX(wanted, stall_window(congestion)) - window) / 2;

	if (share < 1 && stall_window(congestion) < window)
		congestion->starting = false;
	if (!congestion->starting && (step < 0 || congestion->usage.limited))
		set_window(congestion, window + MIN(step, growth_max(congestion)));
}

/* A delay that two drains did not bring down is a longer route, or the queue of senders who heed
 * only loss. Either way it is the base from now on. */
static void watch_for_starving(struct congestion *congestion)
{
	if (congestion->era_rtt_ns == NEVER ||
	    congestion->era_rtt_ns < target_ns(congestion) + STARVED_NS) {
		congestion->eras_starved = 0;
	} else if (++congestion->eras_starved == STARVED_ERAS) {
		congestion->eras_starved = 0;
		congestion->base_rtt_ns = congestion->full_rtt_ns = congestion->era_rtt_ns;
	}
	congestion->era_rtt_ns = NEVER;
}

/* A sender that starts behind a queue takes it for the base, and would add its own on top. So all
 * senders to a node let the queue drain together, when that node's clock starts a new era. */
static void follow_era(struct congestion *congestion, uint8_t era, uint64_t rtt_ns, uint64_t now_ns)
{
	unsigned stride = 1;

	while (stride < ERA_STRIDE_MAX && stride * ERA_NS < ROUNDS_PER_DRAIN * rtt_ns)
		stride *= 2;
	if (era / stride != congestion->era / stride && is_in_use(congestion)) {
		watch_for_starving(congestion);
		congestion->drain_ns = congestion->was_stalled || congestion->is_erratic
					       ? 0
					       : MIN(rtt_ns - congestion->base_rtt_ns / 2,
						     congestion->base_rtt_ns + ERA_NS);
		congestion->drain_until_ns = now_ns + congestion->drain_ns;
	}
	congestion->era = era;
}

/* Whether a packet sent at @sent_ns may have found the queue drained. */
static bool follows_drain(const struct congestion *congestion, uint64_t sent_ns)
{
	return sent_ns < congestion->drain_until_ns + 2 * congestion->drain_ns;
}

static void end_round(struct congestion *congestion, uint64_t now_ns)
{
	if (is_in_use(congestion) && !congestion->trial.is_on &&
	    !follows_drain(congestion, congestion->round_ns)) {
		follow_delay(congestion);
		congestion->rounds_since_cut += congestion->rounds_since_cut < UINT8_MAX;
	}
	congestion->stray_loss *= 1 - stray_decay_per_round;
	congestion->was_stalled =
		stall_window(congestion) >= MAX(used_window(congestion), INITIAL_BYTES);
	congestion->last_usage = congestion->usage;
	congestion->usage = (struct usage){ 0 };
	congestion->round_ns = now_ns;
	congestion->round_rtt_ns = NEVER;
	congestion->round_clump_bytes = 0;
}

/* Delay that is too little to call a queue. It allows for the time that the two hosts spend on our
 * own packets, or on waking for them, and for more jitter once our share is tiny. */
static uint64_t calm_ns(const struct congestion *congestion)
{
	uint64_t packets = (uint64_t)(congestion->window / congestion->packet_len);

	return CALM_NS +
	       (packets ? MIN(packets, HOST_PACKETS_MAX) * HOST_NS_PER_PACKET : HOST_WAKING_NS) +
	       congestion->base_rtt_ns / (packets <= SMALL_WINDOW_PACKETS ? 3 : 16);
}

static bool met_no_queue(const struct congestion *congestion, const struct feedback *feedback)
{
	uint64_t empty_ns =
		MIN(congestion->full_rtt_ns, congestion->base_rtt_ns + WIRE_TIME_MAX_NS);

	return feedback->is_erratic || (feedback->rtt_ns < empty_ns + calm_ns(congestion) &&
					!follows_drain(congestion, feedback->sent_ns));
}

static void take_sample(struct congestion *congestion, const struct feedback *feedback)
{
	uint64_t rtt_ns = feedback->rtt_ns;

	/* What passed for stray loss was measured behind a queue. */
	if (!feedback->is_erratic && rtt_ns + rtt_ns / 16 + CALM_NS < congestion->trial.base_rtt_ns)
		congestion->stray_loss = 0;
	congestion->is_erratic = feedback->is_erratic;
	congestion->base_rtt_ns = MIN(congestion->base_rtt_ns, rtt_ns);
	congestion->round_rtt_ns = MIN(congestion->round_rtt_ns, rtt_ns);
	congestion->era_rtt_ns = MIN(congestion->era_rtt_ns, rtt_ns);
	if (feedback->is_large)
		congestion->full_rtt_ns = MIN(congestion->full_rtt_ns, rtt_ns);
	if (met_no_queue(congestion, feedback))
		congestion->calm_left = CALM_SAMPLES;
	else
		congestion->calm_left -= congestion->calm_left > 0;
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

/* A busy host adds delay to some samples, and a full queue to all. */
static bool is_calm(const struct congestion *congestion)
{
	return congestion->calm_left;
}

static double loss_rate(struct loss_count count)
{
	return count.lost / (count.settled + 4.0);
}

static void count_losses(struct loss_count *count, const struct feedback *feedback)
{
	count->settled += feedback->acked + feedback->lost;
	count->lost += feedback->lost;
}

static void cut(struct congestion *congestion, double factor, uint64_t now_ns)
{
	set_window(congestion, used_window(congestion) * factor);
	congestion->starting = false;
	congestion->cut_ns = now_ns;
	congestion->rounds_since_cut = 0;
	congestion->excess_loss = 0;
	congestion->recent = (struct loss_count){ 0 };
}

/* The window is held at half. Loss that goes on, with no queue in sight, is not our doing. */
static void run_trial(struct congestion *congestion, const struct feedback *feedback,
		      uint64_t now_ns)
{
	struct loss_count *calm = &congestion->trial.calm, all = congestion->recent;

	if (is_calm(congestion))
		count_losses(calm, feedback);

	bool meets_queue = all.settled > 4 * calm->settled + TRIAL_LOSSES;
	if (!meets_queue && calm->lost < TRIAL_LOSSES && all.settled < TRIAL_PACKETS)
		return;

	double stray = loss_rate(*calm);
	bool is_stray = stray >= stray_loss_min && stray <= stray_loss_max &&
			2 * calm->settled >= all.settled;

	cut(congestion, is_stray ? 1 : 1 - loss_rate(all), now_ns);
	congestion->trial.is_on = false;
	congestion->stray_loss = is_stray ? stray : 0;
	if (is_stray)
		congestion->rounds_since_cut = UINT8_MAX;
	else
		congestion->cuts_until_trial = CUTS_BETWEEN_TRIALS;
}

static void react_to_loss(struct congestion *congestion, uint64_t now_ns)
{
	double overload = MAX(loss_rate(congestion->recent) - congestion->stray_loss, 0);
	bool tries = is_calm(congestion) && !congestion->cuts_until_trial;

	if (!is_calm(congestion))
		congestion->stray_loss *= loss_cut;
	if (tries)
		congestion->trial =
			(struct trial){ .is_on = true, .base_rtt_ns = congestion->base_rtt_ns };
	congestion->cuts_until_trial -= congestion->cuts_until_trial > 0;
	cut(congestion, MIN(tries || congestion->starting ? 0.5 : loss_cut, 1 - overload), now_ns);
}

/* A running sum of the losses beyond those expected, which chance alone seldom lifts far. */
static void weigh_loss(struct congestion *congestion, const struct feedback *feedback,
		       uint64_t now_ns)
{
	double tolerated = MIN(loss_tolerated + 2 * congestion->stray_loss, 0.5);
	double expected = tolerated * (feedback->acked + feedback->lost) + feedback->late;
	bool may_be_stray = is_calm(congestion) || congestion->stray_loss >= stray_loss_min;

	congestion->excess_loss = MAX(congestion->excess_loss + feedback->lost - expected, 0);
	if (congestion->excess_loss == 0)
		congestion->recent = (struct loss_count){ 0 };
	else if (feedback->lost && congestion->excess_loss > (may_be_stray ? 6 : 0.5))
		react_to_loss(congestion, now_ns);
}

void congestion_on_feedback(struct congestion *congestion, const struct feedback *feedback,
			    uint64_t now_ns)
{
	if (feedback->rtt_ns)
		take_sample(congestion, feedback);
	if (feedback->rtt_ns && feedback->era != congestion->era)
		follow_era(congestion, feedback->era, congestion->round_rtt_ns, now_ns);
	note_clump(congestion, feedback->acked_bytes, now_ns);
	if (is_in_use(congestion)) {
		count_losses(&congestion->recent, feedback);
		if (congestion->trial.is_on)
			run_trial(congestion, feedback, now_ns);
		else
			weigh_loss(congestion, feedback, now_ns);
		if (congestion->starting && is_limited(congestion) &&
		    (feedback->rtt_ns < target_ns(congestion) ||
		     congestion->window < stall_window(congestion)))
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
	/* A sender that seldom gets the core must use its window when it does. */
	double depth =
		MAX(congestion->is_erratic ? congestion->window : bytes_per_ns * PACING_BURST_NS,
		    packet);

	if (now_ns < congestion->drain_until_ns) {
		*retry_ns = congestion->drain_until_ns;
		return 0;
	}
	congestion->tokens += bytes_per_ns * (double)(now_ns - congestion->paced_ns);
	congestion->tokens = MIN(congestion->tokens, depth);
	congestion->paced_ns = now_ns;

	double allowed = MIN(room, congestion->tokens);
	if (allowed > 0)
		return (uint32_t)((allowed - 1) / packet) + 1;
	congestion->usage.limited = true;
	/* Waiting for half a burst keeps the timer rare, and the packets in batches. */
	double wait_ns = (MIN(depth - packet, room) / 2 - congestion->tokens) / bytes_per_ns;
	*retry_ns = room > 0 ? now_ns + 1 + (uint64_t)wait_ns : NEVER;
	return 0;
}
