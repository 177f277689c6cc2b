#include "daemon/link/recovery/delay.h"

enum { ROUND_TRIPS_PER_PERIOD = 32, EPOCHS_TO_BELIEVE = 5 };

#define PERIOD_MIN_NS (UINT64_C(1) << 24)
#define PERIOD_MAX_NS (UINT64_C(1) << 32)
#define OFFSET_SLACK_NS (PERIOD_MIN_NS / 4)
#define BASE_PERIOD_NS SEC(30)

/* Shorter round trips differ by chance, which would make for unequal shares. */
#define RTT_FLOOR_NS USEC(16)
/* What hosts may add to a round trip, beyond a quarter of it, with no queue. */
#define HOST_DELAY_NS USEC(25)
/* What is left in a probe when many senders resume together. */
#define RESUME_QUEUE_NS USEC(100)
/* A sender that started behind a queue takes it for part of the path. A probe drains this much of
 * such a queue, and more if packets are being lost. */
#define HIDDEN_QUEUE_NS MSEC(1)
#define HIDDEN_FULL_QUEUE_NS MSEC(4)

#define PUSH(list, value) push(list, COUNT_OF(list), value)
#define LEAST(list) least(list, COUNT_OF(list))

static void push(uint64_t *list, size_t count, uint64_t value)
{
	while (--count)
		list[count] = list[count - 1];
	list[0] = value;
}

static uint64_t least(const uint64_t *list, size_t count)
{
	uint64_t value = list[0];

	while (--count)
		value = MIN(value, list[count]);
	return value;
}

void delay_init(struct delay *delay)
{
	*delay =
		(struct delay){ .epochs_ns = { NEVER, NEVER, NEVER }, .base_ns = { NEVER, NEVER } };
}

static void sample_base(struct delay *delay, uint64_t rtt_ns, uint64_t now_ns)
{
	if (now_ns - delay->base_since_ns >= BASE_PERIOD_NS) {
		PUSH(delay->base_ns, NEVER);
		delay->base_since_ns = now_ns;
	}
	/* Who has just met the path, or just seen it faster, may never have seen it empty. */
	if (rtt_ns < delay_base_rtt_ns(delay) / 4 * 3)
		delay->epochs_in_doubt = EPOCHS_TO_BELIEVE;
	delay->base_ns[0] = MIN(delay->base_ns[0], rtt_ns);
}

/* A longer one is a timer's, or a wait for a core. */
static void sample_ack_delay(struct delay *delay, uint64_t ns)
{
	delay->ack_delay_ns = (7 * delay->ack_delay_ns + (uint32_t)MIN(ns, HOST_DELAY_NS)) / 8;
}

static void sample_probe(struct delay *delay, uint64_t rtt_ns, uint64_t sent_ns)
{
	struct probe *probe = &delay->probe;

	probe->min_rtt_ns = MIN(probe->min_rtt_ns, rtt_ns);
	probe->is_on = sent_ns < probe->end_ns;
	if (!probe->is_on)
		PUSH(delay->probes_ns, delay->epochs_in_doubt ? 0 : probe->min_rtt_ns);
}

void delay_on_sample(struct delay *delay, const struct rtt *rtt, uint64_t sent_ns,
		     uint32_t peer_clock_ns, uint64_t now_ns)
{
	/* With the ACK delay, which a peer that was kept from its core overstates. */
	sample_base(delay, now_ns - sent_ns, now_ns);
	sample_ack_delay(delay, now_ns - sent_ns - rtt->latest_ns);
	delay->epochs_ns[0] = MIN(delay->epochs_ns[0], rtt->latest_ns);
	delay->clocks[CLOCK_THEIRS].offset_ns = peer_clock_ns - (uint32_t)now_ns;
	if (!delay->probe.is_on)
		delay->jitter_ns = rtt->variation_ns;
	else if (sent_ns >= delay->probe.resume_ns)
		sample_probe(delay, rtt->latest_ns, sent_ns);
}

void delay_on_round(struct delay *delay, uint64_t min_rtt_ns)
{
	PUSH(delay->rounds_ns, min_rtt_ns);
}

/* A power of two, so that a longer period still ends together with shorter ones. */
static uint64_t period_ns(const struct rtt *rtt)
{
	uint64_t ns = PERIOD_MIN_NS;

	while (ns < MIN(ROUND_TRIPS_PER_PERIOD * rtt_current_ns(rtt), PERIOD_MAX_NS))
		ns *= 2;
	return ns;
}

/* Returns when a period ended, if one has since the last call; else 0. */
static uint64_t advance_clock(struct epoch_clock *clock, uint64_t period, uint64_t now_ns)
{
	/* The offset wavers, and must neither hide an end nor make it count twice. */
	uint64_t reading_ns = now_ns + clock->offset_ns + OFFSET_SLACK_NS;
	uint64_t ago_ns = reading_ns % period;
	bool has_ended = clock->due_ns && ago_ns < now_ns - clock->due_ns + 2 * OFFSET_SLACK_NS;

	clock->due_ns = now_ns + OFFSET_SLACK_NS + PERIOD_MIN_NS - reading_ns % PERIOD_MIN_NS;
	return has_ended ? now_ns - (MAX(ago_ns, OFFSET_SLACK_NS) - OFFSET_SLACK_NS) : 0;
}

uint64_t delay_advance(struct delay *delay, const struct rtt *rtt, uint64_t now_ns)
{
	uint64_t began_ns = 0;

	for (int i = 0; i < CLOCK_COUNT; i++) {
		if (now_ns < delay->clocks[i].due_ns || LEAST(delay->epochs_ns) == NEVER)
			continue;
		/* The period is chosen only now, so that all in one queue choose alike. */
		uint64_t ended_ns = advance_clock(&delay->clocks[i], period_ns(rtt), now_ns);

		began_ns = MAX(began_ns, ended_ns);
	}
	if (began_ns && delay->epochs_ns[0] != NEVER) {
		PUSH(delay->epochs_ns, NEVER);
		delay->epochs_in_doubt -= delay->epochs_in_doubt > 0;
	}
	return began_ns;
}

void delay_start_probe(struct delay *delay, uint64_t start_ns, uint64_t counting_ns)
{
	/* Over two rounds, so that one stall of a host is not taken for a queue. */
	uint64_t rtt_ns = LEAST(delay->rounds_ns);
	uint64_t queue_ns = rtt_ns - MIN(rtt_ns, delay_base_rtt_ns(delay));
	uint64_t pause_ns =
		MIN(rtt_ns, 2 * queue_ns + (counting_ns ? HIDDEN_FULL_QUEUE_NS : HIDDEN_QUEUE_NS));
	uint64_t span_ns = counting_ns ? MAX(counting_ns, rtt_ns) : pause_ns;

	delay->probe = (struct probe){ .resume_ns = start_ns + pause_ns,
				       .end_ns = start_ns + pause_ns + span_ns,
				       .min_rtt_ns = NEVER,
				       .is_on = true };
}

void delay_skip_probe(struct delay *delay)
{
	PUSH(delay->probes_ns, 0);
}

static uint64_t unqueued_rtt_ns(const struct delay *delay)
{
	return delay_base_rtt_ns(delay) / 4 * 5 + HOST_DELAY_NS;
}

bool delay_may_hide_queue(const struct delay *delay, const struct rtt *rtt)
{
	return delay->epochs_in_doubt || rtt->smoothed_ns > unqueued_rtt_ns(delay);
}

static uint64_t minus(uint64_t a, uint64_t b)
{
	return a - MIN(a, b);
}

uint64_t delay_min_rtt_ns(const struct delay *delay)
{
	uint64_t least_ns = LEAST(delay->epochs_ns);
	/* Among many senders, who meets the queue of their resuming is chance, and must not set
	 * shares. */
	uint64_t chance_ns = MIN(minus(LEAST(delay->rounds_ns), least_ns) / 4, RESUME_QUEUE_NS);
	uint64_t unloaded_ns =
		MAX(minus(least_ns, chance_ns), MIN(least_ns, delay_base_rtt_ns(delay)));
	/* The queue of a bursty TCP sender dips now and then. The probes show what it usually is.
	 */
	uint64_t probed_ns = minus(LEAST(delay->probes_ns), RESUME_QUEUE_NS);

	return MAX(MAX(unloaded_ns, probed_ns), RTT_FLOOR_NS);
}

uint64_t delay_base_rtt_ns(const struct delay *delay)
{
	return LEAST(delay->base_ns);
}

uint64_t delay_queued_rtt_ns(const struct delay *delay)
{
	return LEAST(delay->epochs_ns) + 2 * minus(delay->jitter_ns, RESUME_QUEUE_NS);
}

/* A standing queue is steady. Delay that comes and goes is jitter, or a host waiting for a core. */
bool delay_shows_queue(const struct delay *delay, uint64_t rtt_ns)
{
	return rtt_ns > unqueued_rtt_ns(delay) + 4 * delay->jitter_ns;
}

bool delay_is_contested(const struct delay *delay)
{
	return LEAST(delay->probes_ns) / 2 > unqueued_rtt_ns(delay) + RESUME_QUEUE_NS / 2;
}
