#include "daemon/link/recovery/congestion.h"

#include "daemon/link/recovery/ack_tracker.h"

#include <math.h>

enum {
	INITIAL_WINDOW_BYTES = 24000,
	STARTUP_FLAT_ROUNDS = 3,
	CRUISE_ROUNDS = 6,
	GROWTH_ROUNDS_MAX = 256,
	/* A short path holds too few packets to show a loss rate, so its probes go on for more. */
	COUNTED_PACKETS = 64,
};

#define COUNTING_MAX_NS MSEC(1)
#define PACING_BURST_NS USEC(250)

/* Of the pacing rate over the measured one. */
static const double gains[] = {
	[PHASE_STARTUP] = 2.89,
	[PHASE_PROBE_UP] = 1.25,
	[PHASE_PROBE_DOWN] = 0.75,
	[PHASE_CRUISE] = 1,
};
static const double delay_probe_gain = 0.5, window_gain = 2;
/* The growth of the rate that keeps startup, and probing up, going. */
static const double startup_growth = 1.25, probe_growth = 1.1;
static const double loss_cut = 0.7;
static const double random_loss_min = 0.002;
static const double window_min_packets = 0.125;

void congestion_init(struct congestion *congestion, uint32_t packet_len)
{
	*congestion = (struct congestion){ .packet_len = packet_len,
					   .window = INITIAL_WINDOW_BYTES,
					   .loss_bound = INFINITY };
	bandwidth_init(&congestion->bandwidth);
	delay_init(&congestion->delay);
}

void congestion_set_packet_len(struct congestion *congestion, uint32_t packet_len)
{
	/* Packets that were too large for the path say nothing of its load. Its delay stands. */
	if (packet_len < congestion->packet_len) {
		struct delay delay = congestion->delay;

		congestion_init(congestion, packet_len);
		congestion->delay = delay;
	}
	congestion->packet_len = packet_len;
}

void congestion_restart(struct congestion *congestion)
{
	congestion_init(congestion, (uint32_t)congestion->packet_len);
}

static double rate(const struct congestion *congestion)
{
	return bandwidth_rate(&congestion->bandwidth);
}

/* The bandwidth-delay product: what the path holds with no queue of ours. */
static double bdp(const struct congestion *congestion)
{
	return rate(congestion) * (double)delay_min_rtt_ns(&congestion->delay);
}

static bool has_random_loss(const struct congestion *congestion)
{
	return loss_random_rate(&congestion->loss) > random_loss_min;
}

static void enter(struct congestion *congestion, enum phase phase)
{
	congestion->phase = phase;
	congestion->phase_rounds = 0;
	if (phase == PHASE_PROBE_UP)
		congestion->rate_to_beat = probe_growth * rate(congestion);
}

static void probe_delay(struct congestion *congestion, uint64_t start_ns)
{
	double counting_ns =
		COUNTED_PACKETS * congestion->packet_len / (delay_probe_gain * rate(congestion));

	delay_start_probe(&congestion->delay, start_ns,
			  congestion->has_lost ? (uint64_t)MIN(counting_ns, COUNTING_MAX_NS) : 0);
	congestion->has_lost = false;
	congestion->tokens = MIN(congestion->tokens, 0);
	congestion->paced_ns = delay_probe(&congestion->delay)->resume_ns;
}

/* A probe counts from the epoch's start, since nothing has been sent after that. */
static void follow_epochs(struct congestion *congestion, const struct rtt *rtt, uint64_t now_ns)
{
	uint64_t began_ns = delay_advance(&congestion->delay, rtt, now_ns);

	if (!began_ns)
		return;
	if (congestion->has_lost ||
	    ((congestion->is_full || congestion->is_heavy) &&
	     (delay_may_hide_queue(&congestion->delay, rtt) || has_random_loss(congestion))))
		probe_delay(congestion, began_ns);
	else
		delay_skip_probe(&congestion->delay);
}

static void leave_startup(struct congestion *congestion, uint64_t now_ns)
{
	enter(congestion, PHASE_CRUISE);
	probe_delay(congestion, now_ns);
}

static void cut_window(struct congestion *congestion, const struct round *round, double floor)
{
	/* The window may have been in use only in part. But reordering can cut a round short. */
	double sent = MAX((double)(round->acked_bytes + round->lost_bytes),
			  rate(congestion) * (double)round->min_rtt_ns);

	congestion->loss_bound = MAX(loss_cut * MIN(congestion->window, sent), floor);
	congestion->rounds_since_cut = 0;
}

/* The rate itself is too high, as under a policer, or behind a queue never seen empty. */
static void on_heavy_loss(struct congestion *congestion, const struct round *round, uint64_t now_ns)
{
	bandwidth_limit(&congestion->bandwidth, MAX(round->rate, loss_cut * rate(congestion)));
	if (congestion->phase == PHASE_STARTUP)
		leave_startup(congestion, now_ns);
	else
		cut_window(congestion, round, 0);
}

/* Where the loss may have been random, it costs the queue but not the pipe. */
static void on_overflow(struct congestion *congestion, const struct round *round)
{
	double pipe = rate(congestion) * (double)delay_base_rtt_ns(&congestion->delay) +
		      bandwidth_extra_acked(&congestion->bandwidth);

	cut_window(congestion, round, has_random_loss(congestion) ? pipe : 0);
}

/* Slowly at first, so that a shallow queue overflows seldom. */
static void raise_loss_bound(struct congestion *congestion)
{
	double bound = congestion->loss_bound;

	if (congestion->window >= bound)
		congestion->loss_bound +=
			bound * congestion->rounds_since_cut / 1024 + congestion->packet_len / 64;
	congestion->rounds_since_cut += congestion->rounds_since_cut < GROWTH_ROUNDS_MAX;
}

static void respond_to_loss(struct congestion *congestion, const struct round *round,
			    uint64_t now_ns)
{
	/* The round after a cut still settles what was sent before it. */
	bool may_cut = congestion->rounds_since_cut;
	double window = congestion->window / congestion->packet_len;

	if (may_cut && !delay_probe(&congestion->delay)->is_on &&
	    loss_take_heavy(&congestion->loss, window))
		on_heavy_loss(congestion, round, now_ns);
	else if (may_cut && round->lost_bytes &&
		 delay_shows_queue(&congestion->delay, round->min_rtt_ns) &&
		 loss_take_excess(&congestion->loss, window))
		on_overflow(congestion, round);
	else
		raise_loss_bound(congestion);
}

static void run_startup(struct congestion *congestion, const struct round *round, uint64_t now_ns)
{
	if (rate(congestion) > congestion->rate_to_beat) {
		congestion->rate_to_beat = startup_growth * rate(congestion);
		congestion->phase_rounds = 0;
	} else if (round->kind == ROUND_FULL && ++congestion->phase_rounds == STARTUP_FLAT_ROUNDS) {
		leave_startup(congestion, now_ns);
	}
}

static void end_round(struct congestion *congestion, uint64_t marker_ns, uint64_t now_ns)
{
	struct round round = bandwidth_end_round(&congestion->bandwidth, marker_ns,
						 delay_queued_rtt_ns(&congestion->delay), now_ns);

	congestion->is_heavy = round.rate * (float)round.min_rtt_ns > INITIAL_WINDOW_BYTES;
	delay_on_round(&congestion->delay, round.min_rtt_ns);
	respond_to_loss(congestion, &round, now_ns);
	switch (congestion->phase) {
	case PHASE_STARTUP:
		run_startup(congestion, &round, now_ns);
		break;
	case PHASE_PROBE_UP:
		enter(congestion, PHASE_PROBE_DOWN);
		break;
	case PHASE_PROBE_DOWN:
		enter(congestion,
		      rate(congestion) > congestion->rate_to_beat ? PHASE_PROBE_UP : PHASE_CRUISE);
		break;
	case PHASE_CRUISE:
		if (++congestion->phase_rounds == CRUISE_ROUNDS)
			enter(congestion, PHASE_PROBE_UP);
		break;
	}
}

static void update_window(struct congestion *congestion, uint64_t acked_bytes)
{
	double packet = congestion->packet_len, pipe = bdp(congestion);
	/* This is relatively more for a slow sender, and so evens out shares. */
	double headroom = 2 * (packet + sqrt(pipe * packet));
	double window = headroom + bandwidth_extra_acked(&congestion->bandwidth);

	if (congestion->phase == PHASE_STARTUP)
		window = MAX(window + gains[PHASE_STARTUP] * pipe, INITIAL_WINDOW_BYTES);
	else
		window += window_gain * pipe;
	window += window_gain * rate(congestion) * (double)delay_ack_ns(&congestion->delay);
	/* It grows no faster than ACKs come, so that one wild sample sends no flood. */
	window = MIN(window, congestion->window + (double)acked_bytes);
	window = MIN(window, MIN(congestion->loss_bound, WINDOW_PACKETS * packet));
	congestion->window = MAX(window, window_min_packets * packet);
}

void congestion_on_settled(struct congestion *congestion, uint64_t sent_ns, uint64_t bytes,
			   bool lost)
{
	const struct probe *probe = delay_probe(&congestion->delay);
	double packets = (double)bytes / congestion->packet_len;

	loss_on_settled(&congestion->loss, packets, lost,
			congestion->window / congestion->packet_len);
	if (sent_ns >= probe->resume_ns && sent_ns < probe->end_ns && !congestion->has_queue)
		loss_on_unloaded(&congestion->loss, packets, lost);
	if (lost) {
		bandwidth_on_lost(&congestion->bandwidth, bytes);
		congestion->has_lost = true;
	}
}

static void take_sample(struct congestion *congestion, const struct ack_sample *sample,
			uint64_t now_ns)
{
	const struct rtt *rtt = sample->rtt;
	uint64_t base_ns = delay_base_rtt_ns(&congestion->delay);

	follow_epochs(congestion, rtt, now_ns);
	delay_on_sample(&congestion->delay, rtt, sample->sent_ns, sample->peer_clock_ns, now_ns);
	if (delay_base_rtt_ns(&congestion->delay) < base_ns / 2)
		loss_forget_unloaded(&congestion->loss);
	congestion->has_queue = delay_shows_queue(&congestion->delay, rtt->latest_ns);
	if (bandwidth_on_sample(&congestion->bandwidth, sample->sent_ns, rtt->latest_ns))
		end_round(congestion, sample->sent_ns, now_ns);
}

void congestion_on_ack(struct congestion *congestion, const struct ack_sample *sample,
		       uint64_t now_ns)
{
	/* A sender that is short of data, or of room in its device, may still overfill the path. */
	congestion->is_full =
		congestion->holds_back || (congestion->has_queue && congestion->is_heavy);
	bandwidth_on_acked(&congestion->bandwidth, sample->acked_bytes, now_ns);
	if (sample->rtt)
		take_sample(congestion, sample, now_ns);
	if (delay_probe(&congestion->delay)->is_on)
		bandwidth_mark_round(&congestion->bandwidth, ROUND_PAUSED);
	else if (!congestion->is_full)
		bandwidth_mark_round(&congestion->bandwidth, ROUND_APP_LIMITED);
	update_window(congestion, sample->acked_bytes);
}

static double pacing_gain(const struct congestion *congestion, uint64_t bytes_in_flight,
			  uint64_t now_ns)
{
	enum phase phase = congestion->phase;

	if (now_ns < delay_probe(&congestion->delay)->end_ns)
		return delay_probe_gain;
	/* In a queue that others keep full, only a window wins a share. */
	if (phase != PHASE_STARTUP && delay_is_contested(&congestion->delay))
		return window_gain;
	if (phase == PHASE_PROBE_DOWN && (double)bytes_in_flight <= bdp(congestion))
		phase = PHASE_CRUISE;
	return gains[phase] / (1 - loss_random_rate(&congestion->loss));
}

/* In bytes per nanosecond. */
static double pacing_rate(const struct congestion *congestion, double gain, double rtt_ns)
{
	double window = congestion->window, packet = congestion->packet_len;
	double paced = gain * rate(congestion);

	if (congestion->phase == PHASE_STARTUP)
		paced = MAX(paced, gain * MIN(window, INITIAL_WINDOW_BYTES) / rtt_ns);
	if (window < packet)
		paced = MIN(paced, window / rtt_ns);
	return MAX(paced, window_min_packets * packet / rtt_ns);
}

static uint32_t pace(struct congestion *congestion, uint64_t bytes_in_flight, double rtt_ns,
		     uint64_t now_ns, uint64_t *retry_ns)
{
	double room = congestion->window - (double)bytes_in_flight;
	double paced =
		pacing_rate(congestion, pacing_gain(congestion, bytes_in_flight, now_ns), rtt_ns);
	double burst = MAX(paced * PACING_BURST_NS, congestion->packet_len);

	/* A sender that gets its ACKs, or its core, in bursts must be able to catch up. */
	congestion->tokens =
		MIN(congestion->tokens + paced * (double)(now_ns - congestion->paced_ns),
		    burst + bandwidth_extra_acked(&congestion->bandwidth));
	congestion->paced_ns = now_ns;

	/* Each allowance is acknowledged at once, and one ACK a window would leave the path idle.
	 */
	double allowed = MIN(MIN(room, congestion->window / 2), congestion->tokens);
	if (allowed > 0)
		return (uint32_t)((allowed - 1) / congestion->packet_len) + 1;

	/* Waiting for half a burst keeps the timer rare, and the packets in batches. */
	double batch = MIN(MIN(burst, paced * rtt_ns / 2), room) / 2;
	*retry_ns =
		room > 0 ? now_ns + 1 + (uint64_t)((batch - congestion->tokens) / paced) : NEVER;
	return 0;
}

uint32_t congestion_allowance(struct congestion *congestion, uint64_t bytes_in_flight,
			      const struct rtt *rtt, uint64_t now_ns, uint64_t *retry_ns)
{
	const struct probe *probe = delay_probe(&congestion->delay);
	uint32_t packets = 0;

	follow_epochs(congestion, rtt, now_ns);
	if (now_ns < probe->resume_ns)
		*retry_ns = probe->resume_ns;
	else
		packets = pace(congestion, bytes_in_flight, (double)(rtt->smoothed_ns + 1), now_ns,
			       retry_ns);
	congestion->holds_back = !packets;
	return packets;
}
