/* A path's round trip, and the delays that scale with it. RFC 9002 is the model. */
#pragma once

#include "daemon/base/util.h"

#include <stdbool.h>

#define ACK_DELAY_MIN_NS USEC(25)
#define ACK_DELAY_MAX_NS MSEC(1)
/* Anything longer was a stopped process. */
#define RTT_MAX_NS MSEC(600)

struct rtt {
	uint64_t smoothed_ns, variation_ns, latest_ns;
	bool measured; /* until then the values are a guess */
};

static inline struct rtt rtt_guess(uint64_t ns)
{
	return (struct rtt){ .smoothed_ns = ns, .variation_ns = ns / 4, .latest_ns = ns };
}

static inline void rtt_sample(struct rtt *rtt, uint64_t ns)
{
	ns = MIN(ns, RTT_MAX_NS);
	if (!rtt->measured) {
		*rtt = (struct rtt){ ns, ns / 2, ns, true };
		return;
	}
	uint64_t error_ns = MAX(ns, rtt->smoothed_ns) - MIN(ns, rtt->smoothed_ns);

	rtt->variation_ns = (3 * rtt->variation_ns + error_ns) / 4;
	rtt->smoothed_ns = (7 * rtt->smoothed_ns + ns) / 8;
	rtt->latest_ns = ns;
}

/* 0 until measured. */
static inline uint64_t rtt_measured_ns(const struct rtt *rtt)
{
	return rtt->measured ? rtt->smoothed_ns : 0;
}

/* The smoothed value lags behind one that grows. */
static inline uint64_t rtt_current_ns(const struct rtt *rtt)
{
	return MAX(rtt->smoothed_ns, rtt->latest_ns);
}

/* How long an ACK may wait for data to ride on. */
static inline uint64_t rtt_ack_delay_ns(const struct rtt *rtt)
{
	return rtt->measured ? MIN(MAX(rtt->smoothed_ns / 4, ACK_DELAY_MIN_NS), ACK_DELAY_MAX_NS)
			     : ACK_DELAY_MIN_NS;
}

/* How long after a packet its ACK is overdue. */
static inline uint64_t rtt_timeout_ns(const struct rtt *rtt)
{
	return rtt->smoothed_ns + MAX(4 * rtt->variation_ns, rtt->smoothed_ns / 4) +
	       rtt_ack_delay_ns(rtt);
}
