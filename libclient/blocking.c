/* Gathers what the endpoint's parts can see, asks the wait policy, and carries out its answer. */
#include "libclient/blocking.h"

#include <sched.h>

/* A program's own loop looks at who is on its core, and reads the clock, once in so many turns. */
enum { POLLS_PER_LOOK = 8, POLLS_PER_CLOCK = 256 };
enum { NAP_NS = 1000000 };
/* About a round trip between cores that share no cache. */
enum { REPLY_POLLS = 32 };

/* Asks to be woken. The caller then looks once more. */
static void arm(struct xport *ep)
{
	waiter_begin_arming(&ep->waiter);

	struct segment *segment = connection_segment(&ep->connection);
	sender_arm(&ep->sender);
	subscriptions_arm(&ep->feeds.subscriptions);
	if (segment)
		waiter_request(&ep->waiter, &segment->to_client.need_wakeup);
	waiter_end_arming(&ep->waiter, inflows_arm(&ep->inflows));
}

static void arm_descriptor(struct xport *ep)
{
	struct descriptor *descriptor = &ep->waiter.descriptor;
	struct record record = { 0 };

	descriptor_reset(descriptor);
	waiter_hear(&ep->waiter);
	arm(ep);
	descriptor_arm(descriptor);
	if (endpoint_peek(ep, &record) != -EAGAIN || sender_fires_descriptor(&ep->sender) ||
	    feeds_fire_descriptor(&ep->feeds))
		descriptor_fire(descriptor);
	waiter_set_deadline(&ep->waiter,
			    ep->connection.attachment
				    ? UINT64_MAX
				    : connection_retry(&ep->connection, clock_now_ns()));
}

int xport_fd(struct xport *ep)
{
	int r = endpoint_enter(ep);

	if (r < 0)
		return r;

	bool is_new = !descriptor_is_open(&ep->waiter.descriptor);
	r = waiter_descriptor(&ep->waiter);
	if (is_new && r >= 0)
		arm_descriptor(ep);
	endpoint_leave(ep);
	return r;
}

/* Says which core we are on, and sees what those we wait for have said. */
static struct wait_hints observe(struct xport *ep, bool for_room)
{
	struct segment *segment = connection_segment(&ep->connection);
	struct wait_hints hints = { .takes_turns = for_room };
	uint32_t cpu = current_cpu();
	bool reader_on_core = false;
	bool reads_box = receiver_observe(&ep->receiver, cpu, &hints);
	bool writes_box = sender_observe(&ep->sender, cpu, &reader_on_core);

	if (segment)
		store_if_changed(&segment->client_cpu, cpu);
	if (segment && !reads_box)
		hints.wants_coalescing = load_relaxed(&segment->daemon_wants_coalescing);
	if (reads_box && !for_room)
		return hints;
	hints.partner_on_core =
		writes_box ? reader_on_core : segment && load_relaxed(&segment->daemon_cpu) == cpu;
	return hints;
}

static void say_whether_waiting(struct xport *ep, bool waiting)
{
	struct segment *segment = connection_segment(&ep->connection);

	if (segment)
		store_if_changed(&segment->client_waits, waiting);
}

static void yield(struct xport *ep, struct wait_progress *progress, uint64_t now_ns)
{
	lock_give(&ep->lock);
	sched_yield();
	uint64_t after_ns = clock_now_ns();
	lock_take(&ep->lock);
	wait_policy_note_yield(&ep->waiter.policy, progress, now_ns, after_ns,
			       receiver_count_senders(&ep->receiver));
}

static enum wait_step next_step(struct xport *ep, const struct wait *wait, uint64_t now_ns)
{
	const struct wait_policy *policy = &ep->waiter.policy;

	if (!ep->connection.attachment && !wait_policy_spins_forever(policy))
		return WAIT_SLEEP;

	struct wait_hints hints = observe(ep, wait->for_room);
	receiver_set_polls_first(&ep->receiver, wait_policy_polls(policy, &hints));
	return wait_policy_next(policy, &wait->progress, &hints, now_ns);
}

static void sleep_until(struct xport *ep, struct wait *wait, uint64_t now_ns, uint64_t deadline_ns)
{
	deadline_ns = MIN(deadline_ns, connection_retry(&ep->connection, now_ns));
	waiter_sleep(&ep->waiter, now_ns, deadline_ns);
	wait->armed = false;
	wait_policy_note_wakeup(&ep->waiter.policy, &wait->progress, clock_now_ns());
}

int wait_more(struct xport *ep, struct wait *wait)
{
	if (!timeout_waits(wait->timeout_ms))
		return -EAGAIN;

	uint64_t now_ns = clock_now_ns(), deadline_ns = UINT64_MAX;
	if (!wait->progress.start_ns) {
		wait->progress = wait_progress_from(now_ns);
		sender_count_waiting(&ep->sender, wait->for_room);
		say_whether_waiting(ep, true);
		wait->interrupt_mark = waiter_interrupt_mark(&ep->waiter);
	}
	if (waiter_take_interrupt(&ep->waiter, wait->interrupt_mark))
		return -EINTR;
	if (wait->timeout_ms > 0)
		deadline_ns = wait->progress.start_ns + wait->timeout_ms * UINT64_C(1000000);
	if (now_ns >= deadline_ns)
		return -EAGAIN;
	/* The last try may itself have used up the doorbell that was asked for. */
	if (wait->armed && wait->wake_count == waiter_wake_count(&ep->waiter)) {
		sleep_until(ep, wait, now_ns, deadline_ns);
		return 0;
	}
	connection_check(&ep->connection, now_ns);

	enum wait_step step = next_step(ep, wait, now_ns);
	wait->armed = step == WAIT_SLEEP;
	if (step == WAIT_SLEEP)
		arm(ep);
	else if (step == WAIT_YIELD)
		yield(ep, &wait->progress, now_ns);
	else
		lock_relax(&ep->lock);
	wait->wake_count = waiter_wake_count(&ep->waiter);
	return 0;
}

void wait_end(struct xport *ep, const struct wait *wait, ssize_t result)
{
	bool polls = wait->timeout_ms == XPORT_POLL;

	if (result >= 0)
		connection_note_success(&ep->connection);
	if (wait->progress.start_ns) {
		sender_count_waiting(&ep->sender, -wait->for_room);
		if (result >= 0)
			wait_policy_note_success(&ep->waiter.policy, &wait->progress);
		say_whether_waiting(ep, false);
	}
	if (result != -EAGAIN)
		return;
	if (!polls && descriptor_is_open(&ep->waiter.descriptor))
		arm_descriptor(ep);
	else if (!polls || ++ep->empty_polls % POLLS_PER_CLOCK == 0)
		connection_check(&ep->connection, clock_now_ns());
}

uint64_t wait_elapsed_ns(const struct wait *wait)
{
	return wait->progress.start_ns ? clock_now_ns() - wait->progress.start_ns : 0;
}

int xport_interrupt(struct xport *ep)
{
	if (!ep || lock_is_inherited(&ep->lock))
		return ep ? -ECHILD : -EINVAL;
	waiter_interrupt(&ep->waiter);
	return 0;
}

/* Until a message comes or a flow has room, but not for long: the program may poll other things. */
static void nap(struct xport *ep, uint64_t now_ns)
{
	struct record record = { 0 };

	sender_count_waiting(&ep->sender, 1);
	arm(ep);

	uint32_t wake_count = waiter_wake_count(&ep->waiter);
	if (endpoint_peek(ep, &record) == -EAGAIN && wake_count == waiter_wake_count(&ep->waiter))
		waiter_sleep(&ep->waiter, now_ns, now_ns + NAP_NS);
	sender_count_waiting(&ep->sender, -1);
}

__attribute__((noinline)) static void give_way(struct xport *ep)
{
	const struct wait_policy *policy = &ep->waiter.policy;
	struct own_loop *loop = &ep->own_loop;
	struct wait_hints hints = observe(ep, false);
	bool is_shared = hints.partner_on_core || policy->core_is_shared;

	receiver_set_polls_first(&ep->receiver, wait_policy_polls(policy, &hints));
	if (!is_shared && !loop->is_contended && ep->yield_calls % POLLS_PER_CLOCK)
		return;

	uint64_t now_ns = clock_now_ns();
	enum wait_step step = wait_policy_next_in_loop(policy, loop, is_shared, now_ns);
	if (step == WAIT_POLL)
		return;
	say_whether_waiting(ep, true);
	if (step == WAIT_YIELD)
		yield(ep, &loop->progress, now_ns);
	else
		nap(ep, now_ns);
	say_whether_waiting(ep, false);
}

/* A loop this tight sees a reply sooner than the program's own. It runs only if the program has
 * both sent and received since the last, so one that polls between its sends or its work loses
 * little. */
static bool finds_reply(struct xport *ep)
{
	uint64_t sent = sender_activity(&ep->sender);

	if (sent == ep->last_look.sent || !ep->connection.attachment)
		return false;

	uint64_t received = receiver_activity(&ep->receiver);
	if (received == ep->last_look.received)
		return false;
	ep->last_look.sent = sent;
	ep->last_look.received = received;

	uint64_t header = receiver_poll_lone_box(
		&ep->receiver, &connection_segment(&ep->connection)->to_client, sent, REPLY_POLLS);
	return header && record_kind_of(header) == RECORD_MESSAGE;
}

int xport_yield(struct xport *ep)
{
	int r = endpoint_enter(ep);

	if (r < 0)
		return r;
	r = finds_reply(ep);
	if (!r && (++ep->yield_calls % POLLS_PER_LOOK == 0 || ep->own_loop.is_contended))
		give_way(ep);
	endpoint_leave(ep);
	return r;
}
