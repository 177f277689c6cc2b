#include "daemon/link/recovery/bandwidth.h"

#include "daemon/base/util.h"

static void max_filter_add(struct max_filter *filter, float value, enum round_kind kind)
{
	if (kind == ROUND_PAUSED || (kind == ROUND_APP_LIMITED && value <= filter->max))
		return;
	filter->values[filter->next] = filter->max = value;
	filter->next = (filter->next + 1) % FILTER_ROUNDS;
	for (int i = 0; i < FILTER_ROUNDS; i++)
		filter->max = MAX(filter->max, filter->values[i]);
}

void bandwidth_init(struct bandwidth *bandwidth)
{
	*bandwidth =
		(struct bandwidth){ .round = { .min_rtt_ns = NEVER, .kind = ROUND_APP_LIMITED } };
}

void bandwidth_on_acked(struct bandwidth *bandwidth, uint64_t bytes, uint64_t now_ns)
{
	struct round *round = &bandwidth->round;
	double expected = bandwidth_rate(bandwidth) * (double)(now_ns - bandwidth->burst_ns);

	if ((double)bandwidth->burst_bytes <= expected) {
		bandwidth->burst_ns = now_ns;
		bandwidth->burst_bytes = 0;
		expected = 0;
	}
	bandwidth->burst_bytes += bytes;
	round->acked_bytes += bytes;
	round->extra_acked =
		MAX(round->extra_acked, (float)((double)bandwidth->burst_bytes - expected));
}

bool bandwidth_on_sample(struct bandwidth *bandwidth, uint64_t sent_ns, uint64_t rtt_ns)
{
	bandwidth->round.min_rtt_ns = MIN(bandwidth->round.min_rtt_ns, rtt_ns);
	return sent_ns >= bandwidth->round.start_ns;
}

struct round bandwidth_end_round(struct bandwidth *bandwidth, uint64_t sent_ns, uint64_t queued_ns,
				 uint64_t now_ns)
{
	struct round round = bandwidth->round;
	/* ACKs may be compressed on their way, but nothing arrives faster than it was sent. */
	uint64_t span_ns = MAX(now_ns - round.start_ns, sent_ns - bandwidth->last_marker_ns);
	uint64_t queue_ns = round.min_rtt_ns - MIN(round.min_rtt_ns, queued_ns);

	round.rate = (float)round.acked_bytes / (float)(span_ns + 1);
	round.kind = MAX(round.kind, bandwidth->last_kind);
	max_filter_add(&bandwidth->rate, round.rate, round.kind);
	/* Bursts also come of taking turns in a queue, which more in flight would only lengthen. */
	max_filter_add(&bandwidth->extra_acked,
		       MAX(round.extra_acked - 2 * bandwidth->rate.max * (float)queue_ns, 0),
		       round.kind);
	bandwidth->last_kind = bandwidth->round.kind;
	bandwidth->last_marker_ns = sent_ns;
	bandwidth->round = (struct round){ .start_ns = now_ns, .min_rtt_ns = NEVER };
	return round;
}

void bandwidth_limit(struct bandwidth *bandwidth, double rate)
{
	struct max_filter *filter = &bandwidth->rate;

	for (int i = 0; i < FILTER_ROUNDS; i++)
		filter->values[i] = MIN(filter->values[i], (float)rate);
	filter->max = MIN(filter->max, (float)rate);
}
