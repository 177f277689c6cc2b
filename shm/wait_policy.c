#include "shm/wait_policy.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	SWITCH_NS = 1000,	/* to another process and back, less the two system calls */
	COMPETITOR_NS = 600000, /* a time slice is longer */
	PEER_NS = 400000,	/* allowed for the turn of each further peer */
	CROWDED_MIN_NS = 2000000,
	CROWDED_MAX_NS = 1000000000,
	RELAPSE_NS = 10000000,
	SUSPICION_LIMIT = 8,
	FAST_RING_GAP_NS = 16000,
};

enum { SPIN_DEFAULT_NS = 100000, SPIN_MIN_NS = 10000 };
/* While the partner runs elsewhere, a yield now and then finds out if this core is wanted. */
enum { YIELD_EVERY_NS = 30000 };
enum { WORK_BETWEEN_POLLS_NS = 1000 };
enum { YIELDS_AMONG_PEERS = 8, FUTILE_YIELDS_MAX = 3, SYSCALL_TRIALS = 4 };

/* This many turns with work from clients, each soon after the last, make a stream. */
enum { STREAM_TURNS = 3, STREAM_GAP_NS = 30000 };
enum { LOOP_FUTILE_YIELDS_MAX = 8, CLIENT_TURN_NS = 100000 };
/* On a crowded core, waking for each ACK that might be due costs more than sending one late. */
enum { CROWDED_SLACK_NS = 500000 };

uint32_t current_cpu(void)
{
	return sched_getcpu() + 1;
}

uint64_t time_a_syscall(void)
{
	uint64_t least_ns = UINT64_MAX;

	for (int i = 0; i < SYSCALL_TRIALS; i++) {
		uint64_t start_ns = clock_now_ns();

		syscall(SYS_getpid);

		uint64_t took_ns = clock_now_ns() - start_ns;
		least_ns = MIN(least_ns, took_ns);
	}
	return least_ns;
}

void wait_policy_init(struct wait_policy *policy, uint64_t spin_ns, uint64_t syscall_ns)
{
	bool adapts = spin_ns == SPIN_ADAPTIVE;

	*policy = (struct wait_policy){ adapts ? SPIN_DEFAULT_NS : spin_ns, adapts, syscall_ns };
}

bool wait_policy_yield_is_due(const struct wait_policy *policy, const struct wait_progress *wait,
			      uint64_t now_ns)
{
	return !wait_policy_spins_forever(policy) && !wait_policy_crowded(policy, now_ns) &&
	       now_ns - wait->yielded_ns >= YIELD_EVERY_NS;
}

enum wait_step wait_policy_next(const struct wait_policy *policy, const struct wait_progress *wait,
				const struct wait_hints *hints, uint64_t now_ns)
{
	bool shared = hints->partner_on_core || policy->core_is_shared;
	bool has_yields_left = policy->adapts && wait->yields < YIELDS_AMONG_PEERS;

	if (wait_policy_spins_forever(policy))
		return shared ? WAIT_YIELD : WAIT_POLL;
	if (has_yields_left && hints->wants_coalescing && !wait->futile_yields)
		return WAIT_YIELD;
	/* Where processes take turns on a core, one round outlasts any time worth polling. */
	if (now_ns - wait->polls_from_ns >= policy->spin_ns &&
	    !(has_yields_left && shared && hints->takes_turns))
		return WAIT_SLEEP;
	if (!shared)
		return wait_policy_yield_is_due(policy, wait, now_ns) ? WAIT_YIELD : WAIT_POLL;
	/* A yield does not reach a partner in another control group, such as a service. */
	if (wait_policy_crowded(policy, now_ns) || wait->futile_yields >= FUTILE_YIELDS_MAX)
		return WAIT_SLEEP;
	return WAIT_YIELD;
}

/* On a crowded core a sleep ends sooner than a yield. But only a program that does nothing else
 * can afford either: one that computes between its polls must not be held up at each. */
enum wait_step wait_policy_next_in_loop(const struct wait_policy *policy, struct own_loop *loop,
					bool is_shared, uint64_t now_ns)
{
	bool is_crowded = !wait_policy_spins_forever(policy) && wait_policy_crowded(policy, now_ns);

	loop->is_contended = is_shared || is_crowded;
	if (!is_crowded)
		return is_shared || wait_policy_yield_is_due(policy, &loop->progress, now_ns)
			       ? WAIT_YIELD
			       : WAIT_POLL;
	if (now_ns - loop->polled_ns > WORK_BETWEEN_POLLS_NS)
		loop->progress.polls_from_ns = now_ns;
	loop->polled_ns = now_ns;
	return now_ns - loop->progress.polls_from_ns >= SPIN_MIN_NS ? WAIT_SLEEP : WAIT_POLL;
}

/* Polling that keeps failing only takes the core from others. It is worth trying again once a wait
 * turns out to have been short. */
static void adapt_spin(struct wait_policy *policy, uint64_t waited_ns)
{
	if (!policy->adapts)
		return;
	if (waited_ns < SPIN_DEFAULT_NS)
		policy->spin_ns = SPIN_DEFAULT_NS;
	else
		policy->spin_ns = policy->spin_ns / 2 < SPIN_MIN_NS ? 0 : policy->spin_ns / 2;
}

void wait_policy_note_wakeup(struct wait_policy *policy, struct wait_progress *wait,
			     uint64_t now_ns)
{
	wait->polls_from_ns = wait->yielded_ns = now_ns;
	adapt_spin(policy, now_ns - wait->start_ns);
}

void wait_policy_note_success(struct wait_policy *policy, const struct wait_progress *wait)
{
	if (wait->polls_from_ns == wait->start_ns)
		adapt_spin(policy, wait->yielded_ns - wait->start_ns);
}

static void look_for_competitor(struct wait_policy *policy, uint64_t before_ns, uint64_t after_ns,
				unsigned peers)
{
	bool among_peers = peers > 0;
	uint64_t peers_ns = among_peers ? (uint64_t)(peers - 1) * PEER_NS : 0;

	policy->core_is_shared = after_ns - before_ns > SWITCH_NS + 2 * policy->syscall_ns;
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

void wait_policy_note_yield(struct wait_policy *policy, struct wait_progress *wait,
			    uint64_t before_ns, uint64_t after_ns, unsigned peers)
{
	look_for_competitor(policy, before_ns, after_ns, peers);
	wait->yielded_ns = after_ns;
	wait->yields++;
	wait->futile_yields = policy->core_is_shared ? 0 : wait->futile_yields + 1;
}

static void note_turn(struct loop_policy *policy, const struct loop_turn *turn)
{
	uint64_t now_ns = turn->start_ns;

	if (turn->worked)
		policy->progress.polls_from_ns = now_ns;
	if (turn->fed) {
		policy->fed_turns =
			now_ns - policy->fed_ns < STREAM_GAP_NS ? policy->fed_turns + 1 : 1;
		policy->fed_ns = now_ns;
		policy->unmet = DEMAND_NONE;
	}
	if (turn->demand < DEMAND_BUSY)
		return;
	if (!policy->unmet)
		policy->progress.futile_yields = 0;
	policy->unmet = MAX(policy->unmet, turn->demand);
}

enum wait_step loop_policy_next(struct loop_policy *policy, const struct loop_turn *turn,
				uint64_t spin_ns)
{
	uint64_t now_ns = turn->start_ns;

	note_turn(policy, turn);
	/* Beside a competing process, polling is paid back by waiting out its time slices. But a
	 * doorbell would take the core from a client that streams on it after each message. */
	if (wait_policy_crowded(&policy->core, now_ns))
		return turn->demand && turn->fed && policy->fed_turns >= STREAM_TURNS ? WAIT_NAP
										      : WAIT_SLEEP;
	if (!turn->worked && now_ns - policy->progress.polls_from_ns >= spin_ns)
		return WAIT_SLEEP;
	/* A yield reaches another scheduling group only once this one has had its share, and a
	 * job's share is split among all its cores. */
	if (policy->unmet && !turn->worked &&
	    policy->progress.futile_yields >= LOOP_FUTILE_YIELDS_MAX)
		return policy->unmet == DEMAND_BUSY &&
				       now_ns - policy->progress.polls_from_ns < STREAM_GAP_NS
			       ? WAIT_NAP
			       : WAIT_SLEEP;
	if (turn->demand || policy->unmet ||
	    (!turn->worked && wait_policy_yield_is_due(&policy->core, &policy->progress, now_ns)))
		return WAIT_YIELD;
	return WAIT_POLL;
}

uint64_t loop_policy_wake_time(const struct loop_policy *policy, uint64_t now_ns,
			       uint64_t deadline_ns)
{
	return wait_policy_crowded(&policy->core, now_ns)
		       ? MAX(deadline_ns, now_ns + CROWDED_SLACK_NS)
		       : deadline_ns;
}

void loop_policy_note_yield(struct loop_policy *policy, uint64_t before_ns, uint64_t after_ns)
{
	wait_policy_note_yield(&policy->core, &policy->progress, before_ns, after_ns, 0);
	if (policy->core.core_is_shared)
		policy->unmet = DEMAND_NONE;
}

void loop_policy_note_wakeup(struct loop_policy *policy, enum wait_step step, uint64_t now_ns)
{
	/* A timer may end a sleep before the client has run. */
	if (now_ns - policy->progress.yielded_ns >= CLIENT_TURN_NS)
		policy->unmet = DEMAND_NONE;
	policy->progress.yielded_ns = now_ns;
	if (step == WAIT_NAP)
		policy->fed_ns = now_ns; /* a nap is no gap in the stream */
}

void ringer_end_batch(struct ringer *ringer, uint64_t now_ns)
{
	ringer->wants_coalescing =
		now_ns - ringer->since_ns < (uint64_t)RINGER_BATCH * FAST_RING_GAP_NS;
	ringer->since_ns = now_ns;
}
