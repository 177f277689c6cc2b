#include "daemon/link/recovery/loss.h"

#include "daemon/base/util.h"

enum {
	/* Taken as delivered, so that the first loss does not read as a rate of 100%. */
	PRIOR_PACKETS = 8,
	/* Fewer may be chance, or reordering that has yet to be recognised. */
	HEAVY_PACKETS_MIN = 6,
	RECENT_PACKETS = 128,
	UNLOADED_PACKETS = 1024,
};

static const double tolerated_rate = 0.02, heavy_rate = 0.1, random_rate_max = 0.45;

/* Older packets weigh less, once there are more than @memory of them. */
static void count(struct loss_count *sum, double packets, bool lost, double memory)
{
	sum->settled += packets;
	sum->lost += lost ? packets : 0;
	if (sum->settled > memory)
		*sum = (struct loss_count){ sum->lost / 2, sum->settled / 2 };
}

static double rate_of(struct loss_count sum)
{
	return sum.lost / (sum.settled + PRIOR_PACKETS);
}

void loss_on_settled(struct loss *loss, double packets, bool lost, double window)
{
	double excess = loss->excess + (lost - tolerated_rate) * packets;

	loss->excess = MIN(MAX(excess, 0), window + 1);
	count(&loss->recent, packets, lost, MAX(RECENT_PACKETS, 2 * window));
}

void loss_on_unloaded(struct loss *loss, double packets, bool lost)
{
	count(&loss->unloaded, packets, lost, UNLOADED_PACKETS);
}

double loss_random_rate(const struct loss *loss)
{
	return MIN(rate_of(loss->unloaded), random_rate_max);
}

bool loss_take_heavy(struct loss *loss, double window)
{
	if (loss->recent.lost < MIN(HEAVY_PACKETS_MIN, window / 3) ||
	    rate_of(loss->recent) <= MIN(heavy_rate + 2 * loss_random_rate(loss), random_rate_max))
		return false;
	loss->recent = (struct loss_count){ 0 };
	loss->excess = 0;
	return true;
}

bool loss_take_excess(struct loss *loss, double window)
{
	if (loss->excess <= window / 8)
		return false;
	loss->excess = 0;
	return true;
}
