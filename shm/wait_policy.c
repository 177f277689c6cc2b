#include "shm/wait_policy.h"

#include <sched.h>

enum {
	SWITCH_NS = 1200,	/* a yield that switches nowhere is shorter */
	COMPETITOR_NS = 600000, /* a time slice is longer */
	PEER_NS = 400000,	/* allowed for the turn of each further peer */
	CROWDED_MIN_NS = 2000000,
	CROWDED_MAX_NS = 1000000000,
	RELAPSE_NS = 10000000,
	SUSPICION_LIMIT = 8,
	RUSH_RINGS = 16,
	RUSH_GAP_NS = 16000,
};

uint32_t current_cpu(void)
{
	return sched_getcpu() + 1;
}

void wait_policy_note_yield(struct wait_policy *policy, uint64_t before_ns, uint64_t after_ns,
			    unsigned peers)
{
	bool among_peers = peers > 0;
	uint64_t peers_ns = among_peers ? (uint64_t)(peers - 1) * PEER_NS : 0;

	policy->core_is_shared = after_ns - before_ns > SWITCH_NS;
	if (after_ns - before_ns < COMPETITOR_NS + peers_ns) {
		policy->suspicion -= policy->suspicion > 0;
		return;
	}
	/* With a competitor most yields are long. One may be a hiccup, and among peers several: a
	 * peer that took to sleeping then would be woken for each message instead of each batch. */
	policy->suspicion += among_peers ? SUSPICION_LIMIT / 4 : SUSPICION_LIMIT;
	if (policy->suspicion <= SUSPICION_LIMIT)
		return;
	policy->suspicion = among_peers ? SUSPICION_LIMIT / 2 : 2 * SUSPICION_LIMIT;
	/* Each try costs a slice, so try ever more rarely while the competitor stays. */
	if (before_ns < policy->crowded_until_ns + RELAPSE_NS)
		policy->crowded_span_ns = MIN(8 * policy->crowded_span_ns, CROWDED_MAX_NS);
	else
		policy->crowded_span_ns = CROWDED_MIN_NS;
	policy->crowded_until_ns = after_ns + policy->crowded_span_ns;
	policy->core_is_shared = false;
}

bool ringer_note(struct ringer *ringer)
{
	if (++ringer->rings % RUSH_RINGS)
		return ringer->wants_coalescing;

	uint64_t now_ns = clock_now_ns();
	ringer->wants_coalescing = now_ns - ringer->since_ns < (uint64_t)RUSH_RINGS * RUSH_GAP_NS;
	ringer->since_ns = now_ns;
	return ringer->wants_coalescing;
}
