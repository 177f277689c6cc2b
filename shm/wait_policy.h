/* When a waiter may hand its core over. sched_yield() is the cheapest way to run a partner on the
 * same core, but it gives a whole time slice to any competing process there. So a waiter times its
 * yields, and after long ones sleeps instead for a while. */
#pragma once

#include "shm/clock.h"
#include "shm/word.h"

struct wait_policy {
	uint64_t crowded_until_ns, crowded_span_ns;
	unsigned suspicion;
	bool core_is_shared; /* the last yield ran somebody else */
};

/* One that wakes many sleepers in turn can end up doing little else, as each takes one message and
 * sleeps again. It then tells them that it is *rushed*, and they yield instead, which batches. */
struct ringer {
	uint64_t since_ns;
	unsigned rings;
	bool wants_coalescing;
};

/* Counts a doorbell, and returns whether the ringer is rushed. */
bool ringer_note(struct ringer *ringer);

/* The core's number plus one, so that a zeroed word matches none. */
uint32_t current_cpu(void);

static inline bool wait_policy_crowded(const struct wait_policy *policy, uint64_t now_ns)
{
	return now_ns < policy->crowded_until_ns;
}

/* Learns from a yield that lasted from @before_ns to @after_ns. @peers is 0 if the waiter has one
 * partner, and otherwise at least 1: how many of them ran. */
void wait_policy_note_yield(struct wait_policy *policy, uint64_t before_ns, uint64_t after_ns,
			    unsigned peers);
