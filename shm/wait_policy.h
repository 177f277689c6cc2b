/* Decides when a client, or the daemon's loop, polls, yields or sleeps. It is told the time and
 * what was observed, and makes no system call.
 *
 * sched_yield() is the cheapest way to run a partner on the same core, but it gives a whole time
 * slice to any competing process there. So yields are timed, and after long ones the core counts
 * as *crowded* for a while, and the waiter sleeps instead. */
#pragma once

#include "shm/clock.h"
#include "shm/word.h"

/* In place of a time to poll for. */
#define SPIN_FOREVER UINT64_MAX
#define SPIN_ADAPTIVE (UINT64_MAX - 1)

enum wait_step {
	WAIT_POLL,
	WAIT_YIELD,
	WAIT_NAP, /* the daemon alone: sleep for WAIT_NAP_NS, and ask no client to ring */
	WAIT_SLEEP,
};

enum { WAIT_NAP_NS = 60000 };

struct wait_policy {
	uint64_t spin_ns; /* how long the next wait polls */
	bool adapts;
	uint64_t syscall_ns;
	uint64_t crowded_until_ns, crowded_span_ns;
	unsigned suspicion;
	bool core_is_shared; /* the last yield ran somebody else */
};

/* One wait. */
struct wait_progress {
	uint64_t start_ns, polls_from_ns, yielded_ns;
	unsigned yields, futile_yields;
};

/* A client that polls in a loop of its own, and calls in after each empty poll. */
struct own_loop {
	struct wait_progress progress;
	uint64_t polled_ns;
	bool is_contended; /* others want the core, so each turn needs a decision */
};

/* What a client can see of those that it waits for. Any of it may be out of date. */
struct wait_hints {
	bool partner_on_core;
	bool takes_turns;      /* it has several senders, or waits for its backlog to be sent */
	bool wants_coalescing; /* see struct ringer */
};

/* @syscall_ns is what a system call that does nothing takes on this machine. */
void wait_policy_init(struct wait_policy *policy, uint64_t spin_ns, uint64_t syscall_ns);

static inline struct wait_progress wait_progress_from(uint64_t now_ns)
{
	return (struct wait_progress){ now_ns, now_ns, now_ns };
}

/* For a client whose last look found nothing. */
enum wait_step wait_policy_next(const struct wait_policy *policy, const struct wait_progress *wait,
				const struct wait_hints *hints, uint64_t now_ns);
/* For a client that polls in a loop of its own, while its partner runs elsewhere. */
bool wait_policy_yield_is_due(const struct wait_policy *policy, const struct wait_progress *wait,
			      uint64_t now_ns);
/* @is_shared: a partner is on this core. WAIT_SLEEP has to be a short one. */
enum wait_step wait_policy_next_in_loop(const struct wait_policy *policy, struct own_loop *loop,
					bool is_shared, uint64_t now_ns);
/* Learns from a yield that lasted from @before_ns to @after_ns. @peers is 0 if the waiter has one
 * partner, and otherwise at least 1: how many of them ran. */
void wait_policy_note_yield(struct wait_policy *policy, struct wait_progress *wait,
			    uint64_t before_ns, uint64_t after_ns, unsigned peers);
void wait_policy_note_wakeup(struct wait_policy *policy, struct wait_progress *wait,
			     uint64_t now_ns);
void wait_policy_note_success(struct wait_policy *policy, const struct wait_progress *wait);

static inline bool wait_policy_crowded(const struct wait_policy *policy, uint64_t now_ns)
{
	return now_ns < policy->crowded_until_ns;
}

static inline bool wait_policy_spins_forever(const struct wait_policy *policy)
{
	return policy->spin_ns == SPIN_FOREVER;
}

/* Whether a wait is likely to begin by polling. */
static inline bool wait_policy_polls(const struct wait_policy *policy,
				     const struct wait_hints *hints)
{
	return policy->spin_ns && !hints->partner_on_core && !policy->core_is_shared;
}

/* What the most urgent client on the daemon's core has to do. The last two are ready to run. */
enum core_demand {
	DEMAND_NONE,
	DEMAND_POSSIBLE, /* it may as well be asleep, in a loop of its own */
	DEMAND_BUSY,	 /* it is at work, or has just been given room */
	DEMAND_MESSAGE,	 /* it has just been given a message */
};

/* The daemon's. Starts zeroed, but for wait_policy_init() of its `core`. */
struct loop_policy {
	struct wait_policy core;
	struct wait_progress progress;
	uint64_t fed_ns,
		fed_turns;	/* the last turn with work from clients, and how many in a row */
	enum core_demand unmet; /* of a client that is ready to run, and has yet to */
};

/* One turn of the loop. */
struct loop_turn {
	uint64_t start_ns;
	bool worked, fed; /* it had work; some came from clients */
	enum core_demand demand;
};

/* An idle loop polls for @spin_ns. */
enum wait_step loop_policy_next(struct loop_policy *policy, const struct loop_turn *turn,
				uint64_t spin_ns);
/* When to end a sleep that has a timer due at @deadline_ns. */
uint64_t loop_policy_wake_time(const struct loop_policy *policy, uint64_t now_ns,
			       uint64_t deadline_ns);
void loop_policy_note_yield(struct loop_policy *policy, uint64_t before_ns, uint64_t after_ns);
/* After @step, which is a nap or a sleep. */
void loop_policy_note_wakeup(struct loop_policy *policy, enum wait_step step, uint64_t now_ns);

/* Wake-up coalescing. One that wakes many sleepers in turn can end up doing little else, as each
 * takes one message and sleeps again. It then asks them to yield before they sleep. */
struct ringer {
	uint64_t since_ns;
	unsigned rings;
	bool wants_coalescing;
};

enum { RINGER_BATCH = 16 };

void ringer_end_batch(struct ringer *ringer, uint64_t now_ns);

/* Counts a doorbell, and returns whether they come fast enough to ask for coalescing. */
static inline bool ringer_note(struct ringer *ringer)
{
	if (++ringer->rings % RINGER_BATCH == 0)
		ringer_end_batch(ringer, clock_now_ns());
	return ringer->wants_coalescing;
}

/* For the callers' observations. */
uint64_t time_a_syscall(void);
/* The core's number plus one, so that a zeroed word matches none. */
uint32_t current_cpu(void);
