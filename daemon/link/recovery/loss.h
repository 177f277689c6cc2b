/* What losses show of a path: how many it causes by itself, and whether there are more than that.
 * Amounts are in packets of the full size. */
#pragma once

#include <stdbool.h>

struct loss_count {
	double lost, settled;
};

struct loss {
	struct loss_count recent;
	struct loss_count unloaded; /* of what was sent in probes, and met no queue */
	double excess;		    /* a running sum of losses beyond those tolerated */
};

/* @packets were acknowledged, or else @lost, out of a congestion window of @window. */
void loss_on_settled(struct loss *loss, double packets, bool lost, double window);
/* The same, for packets that also count toward the path's own loss. */
void loss_on_unloaded(struct loss *loss, double packets, bool lost);

/* What seemed unloaded was measured behind a queue. */
static inline void loss_forget_unloaded(struct loss *loss)
{
	loss->unloaded = (struct loss_count){ 0 };
}

/* The share of packets that is lost even at half the rate, and so through no fault of ours. */
double loss_random_rate(const struct loss *loss);
/* Each says yes once for the losses so far. Heavy loss is congestion whatever else is seen, and
 * excess loss only beside a queue. */
bool loss_take_heavy(struct loss *loss, double window);
bool loss_take_excess(struct loss *loss, double window);
