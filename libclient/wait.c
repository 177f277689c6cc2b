#include "libclient/wait.h"

#include "libclient/attach.h"
#include "libclient/box.h"
#include "libclient/descriptor.h"
#include "libclient/inflow.h"
#include "libclient/outflow.h"
#include "shm/wakeup.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { EVENTS_AT_ONCE = 72 };
/* A doorbell rings at most once for each arming, and a socket holds some hundreds. */
enum { ARMS_PER_EMPTYING = 32 };
enum { SPIN_DEFAULT_NS = 100000, SPIN_MIN_NS = 10000 };
/* While the partner runs elsewhere, a yield now and then finds out if this core is wanted. */
enum {
	YIELD_EVERY_NS = 30000,
	YIELDS_AMONG_PEERS = 8,
	FUTILE_YIELDS_MAX = 3,
	RELAXES_WHEN_CONTENDED = 16
};
/* A busy flow should make no system call, so it looks at its connection far more rarely. */
#define CHECK_WHEN_IDLE_NS UINT64_C(10000000)
#define CHECK_WHEN_BUSY_NS UINT64_C(5000000000)

void close_if_open(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

int waiting_add_fd(struct xport *ep, int fd, uint64_t wake_id)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLRDHUP | EPOLLET,
				     .data.u64 = wake_id };

	return epoll_ctl(ep->waiting.poller, EPOLL_CTL_ADD, fd, &event) ? -errno : 0;
}

void waiting_remove_fd(struct xport *ep, int fd)
{
	epoll_ctl(ep->waiting.poller, EPOLL_CTL_DEL, fd, NULL);
}

int waiting_open(struct xport *ep)
{
	struct waiting *waiting = &ep->waiting;

	waiting->checked_ns = waiting->heard_ns = clock_now_ns();
	waiting->spin_ns = ep->options.spin_us ? MAX(ep->options.spin_us, 0) * UINT64_C(1000)
					       : SPIN_DEFAULT_NS;
	waiting->poller = epoll_create1(EPOLL_CLOEXEC);
	waiting->kick = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (waiting->poller < 0 || waiting->kick < 0)
		return -errno;
	return waiting_add_fd(ep, waiting->kick, WAKE_KICK);
}

void waiting_close(struct xport *ep)
{
	close_if_open(&ep->waiting.poller);
	close_if_open(&ep->waiting.kick);
}

static void stir_followers(struct waiting *waiting)
{
	store_relaxed(&waiting->stirs, load_relaxed(&waiting->stirs) + 1);
	if (waiting->sleepers == waiting->has_leader)
		return;
	syscall(SYS_futex, &waiting->stirs, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

void waiting_stir(struct xport *ep)
{
	if (ep->waiting.has_leader)
		eventfd_write(ep->waiting.kick, 1);
	stir_followers(&ep->waiting);
	descriptor_disarm(ep);
}

bool doorbell_is_due_emptying(struct xport *ep, struct doorbell *doorbell)
{
	if (!doorbell->has_rung || ep->waiting.arms - doorbell->emptied_at < ARMS_PER_EMPTYING)
		return false;
	*doorbell = (struct doorbell){ .emptied_at = ep->waiting.arms };
	return true;
}

void waiting_arm(struct xport *ep)
{
	bool for_progress =
		ep->waiting.progress_waiters || ep->sending.refusals || ep->sending.flush_refused;

	ep->waiting.arms++;
	if (doorbell_is_due_emptying(ep, &ep->connection.doorbell))
		connection_read(ep);

	if (ep->attachment) {
		struct segment *segment = ep->attachment->segment;

		store_if_changed(&segment->wants_progress, for_progress);
		wakeup_request(&segment->to_client.need_wakeup, &ep->waiting.epoch);
	}
	if (boxes_arm(ep, for_progress))
		barrier_everywhere();
	else
		fence_full();
}

static void hear(struct xport *ep, const struct epoll_event *events, int count)
{
	bool heard = false;

	for (int i = 0; i < count; i++) {
		uint64_t wake_id = events[i].data.u64;

		/* A kick is the leader's, so any other that hears it passes it on. */
		heard |= wake_id != WAKE_KICK || ep->waiting.has_leader;
		if (wake_id == WAKE_SOCKET && (!ep->attachment || events[i].events != EPOLLIN))
			connection_read(ep);
		else if (wake_id == WAKE_SOCKET)
			ep->connection.doorbell.has_rung = true;
		else if (wake_id != WAKE_KICK)
			boxes_hear_doorbell(ep, wake_id);
	}
	if (heard)
		waiting_stir(ep);
}

void waiting_hear(struct xport *ep)
{
	struct epoll_event events[EVENTS_AT_ONCE];

	hear(ep, events, epoll_wait(ep->waiting.poller, events, EVENTS_AT_ONCE, 0));
}

static void sleep_as_leader(struct xport *ep, int timeout_ms)
{
	struct waiting *waiting = &ep->waiting;
	struct epoll_event events[EVENTS_AT_ONCE];

	waiting->has_leader = true;
	waiting->sleepers++;
	lock_give(&ep->lock);
	int count = epoll_wait(waiting->poller, events, EVENTS_AT_ONCE, timeout_ms);
	lock_take(&ep->lock);
	waiting->sleepers--;
	waiting->has_leader = false;
	hear(ep, events, count);
	stir_followers(waiting); /* one of them has to lead now */
}

static void sleep_as_follower(struct xport *ep, int timeout_ms)
{
	struct waiting *waiting = &ep->waiting;
	struct timespec timeout = { timeout_ms / 1000, timeout_ms % 1000 * 1000000L };
	uint32_t stirs = waiting->stirs;

	waiting->sleepers++;
	lock_give(&ep->lock);
	syscall(SYS_futex, &waiting->stirs, FUTEX_WAIT_PRIVATE, stirs,
		timeout_ms < 0 ? NULL : &timeout, NULL, 0);
	lock_take(&ep->lock);
	waiting->sleepers--;
}

static void sleep_until(struct xport *ep, uint64_t now_ns, uint64_t deadline_ns)
{
	int timeout_ms = -1;

	if (!ep->attachment)
		deadline_ns = MIN(deadline_ns, connection_retry(ep, now_ns));
	if (deadline_ns != UINT64_MAX)
		timeout_ms = (int)howmany(deadline_ns - MIN(now_ns, deadline_ns), 1000000);
	if (ep->waiting.has_leader)
		sleep_as_follower(ep, timeout_ms);
	else
		sleep_as_leader(ep, timeout_ms);
}

void waiting_check_connection(struct xport *ep, uint64_t now_ns)
{
	struct waiting *waiting = &ep->waiting;
	bool busy = ep->attachment && waiting->progress != waiting->checked_progress;

	if (now_ns - waiting->checked_ns < CHECK_WHEN_IDLE_NS)
		return;
	waiting->checked_progress = waiting->progress;
	waiting->checked_ns = now_ns;
	if (busy && now_ns - waiting->heard_ns < CHECK_WHEN_BUSY_NS)
		return;
	waiting->heard_ns = now_ns;
	waiting_hear(ep);
	connection_retry(ep, now_ns);
}

static bool any_writer_is_on(const struct xport *ep, uint32_t cpu)
{
	const struct inflow *flow = ep->receiving.current;

	for (unsigned i = 0; i < ep->receiving.ready_count; i++, flow = flow->next)
		if (load_relaxed(&flow->reader.queue->writer_cpu) == cpu)
			return true;
	return false;
}

/* Says which core we are on, and returns whether the one we wait for was last seen on it. */
static bool partner_shares_core(struct xport *ep, const struct wait *wait)
{
	struct queue *out = ep->sending.last ? ep->sending.last->writer->queue : NULL;
	struct queue *in = ep->receiving.current ? ep->receiving.current->reader.queue : NULL;
	uint32_t cpu = current_cpu();

	if (out)
		store_if_changed(&out->writer_cpu, cpu);
	if (in)
		store_if_changed(&in->reader_cpu, cpu);
	if (ep->attachment)
		store_if_changed(&ep->attachment->segment->client_cpu, cpu);
	if (in && !wait->for_progress && ep->receiving.current->reader.polls_headers)
		return any_writer_is_on(ep, cpu);
	if (out && ep->sending.last->switched)
		return load_relaxed(&out->reader_cpu) == cpu;
	return ep->attachment && load_relaxed(&ep->attachment->segment->daemon_cpu) == cpu;
}

static void relax(struct xport *ep)
{
	bool biased = ep->lock.held;

	lock_give(&ep->lock);
	for (int i = biased ? 1 : RELAXES_WHEN_CONTENDED; i > 0; i--)
		cpu_relax();
	if (load_relaxed(&ep->lock.contenders))
		sched_yield();
	lock_take(&ep->lock);
}

static bool is_among_peers(const struct xport *ep)
{
	return ep->receiving.ready_count > 1;
}

/* How many peers a yield has just let run, going by who has left a message. */
static unsigned peers_that_ran(const struct xport *ep)
{
	const struct inflow *flow = ep->receiving.current;
	unsigned senders = 0;

	if (!is_among_peers(ep))
		return 0;
	for (unsigned i = 0; i < ep->receiving.ready_count; i++, flow = flow->next)
		senders += reader_header(&flow->reader) != 0;
	return MAX(senders, 1);
}

static void yield(struct xport *ep, struct wait *wait, uint64_t now_ns)
{
	lock_give(&ep->lock);
	sched_yield();
	wait->yielded_ns = clock_now_ns();
	lock_take(&ep->lock);
	wait_policy_note_yield(&ep->waiting.policy, now_ns, wait->yielded_ns, peers_that_ran(ep));
	wait->yields++;
	wait->futile_yields = ep->waiting.policy.core_is_shared ? 0 : wait->futile_yields + 1;
}

static bool sender_wants_coalescing(const struct xport *ep)
{
	const struct inflow *flow = ep->receiving.current;

	if (flow && flow->reader.polls_headers)
		return load_relaxed(&flow->reader.queue->writer_wants_coalescing);
	return ep->attachment && load_relaxed(&ep->attachment->segment->daemon_wants_coalescing);
}

/* Returns false when it is time to sleep. */
static bool spin(struct xport *ep, struct wait *wait, uint64_t now_ns)
{
	const struct wait_policy *policy = &ep->waiting.policy;
	bool forever = ep->options.spin_us == XPORT_SPIN_FOREVER;
	bool crowded = !forever && wait_policy_crowded(policy, now_ns);
	bool shared = partner_shares_core(ep, wait) || policy->core_is_shared;

	ep->receiving.polls_first = !shared && (forever || ep->waiting.spin_ns);
	if (!ep->options.spin_us && wait->yields < YIELDS_AMONG_PEERS && !wait->futile_yields &&
	    sender_wants_coalescing(ep)) {
		yield(ep, wait, now_ns);
		return true;
	}

	/* Where peers take turns on a core, one round of them outlasts any time worth polling.
	 * So does one turn of a daemon that is sending our backlog. */
	bool takes_turns = shared && (is_among_peers(ep) || wait->for_progress) &&
			   wait->yields < YIELDS_AMONG_PEERS && !ep->options.spin_us;

	if (!forever && !takes_turns && now_ns - wait->spin_start_ns >= ep->waiting.spin_ns)
		return false;
	/* A yield does not reach a partner in another control group, such as a service. */
	if (shared && (crowded || (!forever && wait->futile_yields >= FUTILE_YIELDS_MAX)))
		return false;
	if (shared || (!crowded && !forever && now_ns - wait->yielded_ns >= YIELD_EVERY_NS))
		yield(ep, wait, now_ns);
	else
		relax(ep);
	return true;
}

/* Polling that keeps failing only takes the core from others. It is worth trying again once a wait
 * that slept turns out to have been short. */
static void adapt_spin(struct xport *ep, uint64_t waited_ns)
{
	uint64_t *spin_ns = &ep->waiting.spin_ns;

	if (ep->options.spin_us)
		return;
	if (waited_ns < SPIN_DEFAULT_NS)
		*spin_ns = SPIN_DEFAULT_NS;
	else
		*spin_ns = *spin_ns / 2 < SPIN_MIN_NS ? 0 : *spin_ns / 2;
}

static void say_whether_waiting(struct xport *ep, bool waiting)
{
	if (ep->attachment)
		store_if_changed(&ep->attachment->segment->client_waits, waiting);
}

int wait_more(struct xport *ep, struct wait *wait)
{
	if (!wait->timeout_ms)
		return -EAGAIN;

	uint64_t now_ns = clock_now_ns();
	if (!wait->start_ns) {
		wait->start_ns = wait->spin_start_ns = wait->yielded_ns = now_ns;
		ep->waiting.progress_waiters += wait->for_progress;
		say_whether_waiting(ep, true);
	}

	uint64_t deadline_ns = wait->timeout_ms < 0
				       ? UINT64_MAX
				       : wait->start_ns + wait->timeout_ms * UINT64_C(1000000);
	if (now_ns >= deadline_ns)
		return -EAGAIN;
	/* The last try may itself have used up the doorbell that was asked for. */
	if (wait->armed && wait->stirs == ep->waiting.stirs) {
		sleep_until(ep, now_ns, deadline_ns);
		wait->armed = false;
		wait->spin_start_ns = wait->yielded_ns = ep->waiting.heard_ns = clock_now_ns();
		adapt_spin(ep, wait->spin_start_ns - wait->start_ns);
		return 0;
	}
	waiting_check_connection(ep, now_ns);
	if (!ep->attachment && ep->options.spin_us != XPORT_SPIN_FOREVER)
		wait->armed = true;
	else
		wait->armed = !spin(ep, wait, now_ns);
	if (wait->armed)
		waiting_arm(ep);
	wait->stirs = ep->waiting.stirs;
	return 0;
}

ssize_t wait_end(struct xport *ep, const struct wait *wait, ssize_t result)
{
	ep->waiting.progress += result >= 0;
	if (wait->start_ns) {
		ep->waiting.progress_waiters -= wait->for_progress;
		if (wait->spin_start_ns == wait->start_ns && result >= 0)
			adapt_spin(ep, wait->yielded_ns - wait->start_ns);
		say_whether_waiting(ep, false);
	}
	if (result == -EAGAIN && ep->descriptor.fd >= 0)
		descriptor_arm(ep);
	else if (result == -EAGAIN)
		waiting_check_connection(ep, clock_now_ns());
	return result;
}

uint64_t wait_elapsed_ns(const struct wait *wait)
{
	return wait->start_ns ? clock_now_ns() - wait->start_ns : 0;
}
