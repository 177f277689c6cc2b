#include "libclient/wait/waiter.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { EVENTS_AT_ONCE = 72 };
/* A doorbell rings at most once for each arming, and a socket holds some hundreds. */
enum { ARMS_PER_READ = 32 };

static int poll_on(const struct waiter *waiter, int fd)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLRDHUP | EPOLLET, .data.fd = fd };

	return epoll_ctl(waiter->poller, EPOLL_CTL_ADD, fd, &event) ? -errno : 0;
}

int waiter_open(struct waiter *waiter, struct lock *lock, uint64_t spin_ns)
{
	*waiter = (struct waiter){ .lock = lock,
				   .descriptor = DESCRIPTOR_CLOSED,
				   .poller = epoll_create1(EPOLL_CLOEXEC),
				   .kick = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
				   .recheck_ns = UINT64_MAX };
	wait_policy_init(&waiter->policy, spin_ns, time_a_syscall());
	return waiter->poller < 0 || waiter->kick < 0 ? -errno : poll_on(waiter, waiter->kick);
}

void waiter_close(struct waiter *waiter)
{
	descriptor_close(&waiter->descriptor);
	close_if_open(&waiter->poller);
	close_if_open(&waiter->kick);
}

int waiter_add_doorbell(struct waiter *waiter, struct doorbell *doorbell)
{
	LIST_INSERT_HEAD(&waiter->doorbells, doorbell, in_waiter);
	return poll_on(waiter, doorbell->socket);
}

void waiter_remove_doorbell(struct waiter *waiter, struct doorbell *doorbell)
{
	LIST_REMOVE(doorbell, in_waiter);
	epoll_ctl(waiter->poller, EPOLL_CTL_DEL, doorbell->socket, NULL);
	waiter_wake_all(waiter);
}

static void wake_followers(struct waiter *waiter)
{
	store_relaxed(&waiter->wakes, load_relaxed(&waiter->wakes) + 1);
	if (waiter->sleepers != waiter->has_leader)
		syscall(SYS_futex, &waiter->wakes, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

void waiter_wake_all(struct waiter *waiter)
{
	if (waiter->has_leader)
		eventfd_write(waiter->kick, 1);
	wake_followers(waiter);
	descriptor_fire(&waiter->descriptor);
}

/* The leader passes the kick on to the other sleepers. */
void waiter_interrupt(struct waiter *waiter)
{
	int saved_errno = errno;

	atomic_fetch_add(&waiter->interrupts, 1);
	eventfd_write(waiter->kick, 1);
	errno = saved_errno;
}

/* This may add and remove doorbells. */
static void read_doorbell(struct waiter *waiter, struct doorbell *doorbell)
{
	char rings[4096];

	doorbell->has_rung = false;
	doorbell->read_at = waiter->arms;
	if (doorbell->read)
		doorbell->read(doorbell);
	else
		recv(doorbell->socket, rings, sizeof(rings), MSG_DONTWAIT);
	waiter_wake_all(waiter); /* the last ring may not have been heard yet */
}

void waiter_begin_arming(struct waiter *waiter)
{
	struct doorbell *doorbell = LIST_FIRST(&waiter->doorbells);

	waiter->arms++;
	while (doorbell) {
		if (doorbell->has_rung && waiter->arms - doorbell->read_at >= ARMS_PER_READ) {
			read_doorbell(waiter, doorbell);
			doorbell = LIST_FIRST(&waiter->doorbells);
		} else {
			doorbell = LIST_NEXT(doorbell, in_waiter);
		}
	}
}

void waiter_end_arming(struct waiter *waiter, bool was_hot)
{
	if (was_hot)
		waiter->recheck_ns = wakeup_cool();
	else if (waiter->recheck_ns != UINT64_MAX && clock_now_ns() >= waiter->recheck_ns)
		waiter->recheck_ns = UINT64_MAX;
	/* Pairs with the fence in wakeup_needed(). */
	fence_full();
}

bool waiter_allow_hot(struct waiter *waiter)
{
	if (waiter->sleepers)
		return false;
	descriptor_fire(&waiter->descriptor);
	return true;
}

/* The number may by now be another doorbell's, which is then merely read for nothing. */
static void hear_doorbell(struct waiter *waiter, const struct epoll_event *event)
{
	struct doorbell *doorbell;

	LIST_FOREACH(doorbell, &waiter->doorbells, in_waiter)
		if (doorbell->socket == event->data.fd)
			break;
	if (doorbell && (doorbell->is_urgent || event->events != EPOLLIN))
		read_doorbell(waiter, doorbell);
	else if (doorbell)
		doorbell->has_rung = true;
}

static void hear(struct waiter *waiter, const struct epoll_event *events, int count)
{
	bool heard = false;

	for (int i = 0; i < count; i++) {
		/* A kick is the leader's, so any other that hears it passes it on. */
		heard |= events[i].data.fd != waiter->kick || waiter->has_leader;
		hear_doorbell(waiter, &events[i]);
	}
	if (heard)
		waiter_wake_all(waiter);
}

void waiter_hear(struct waiter *waiter)
{
	struct epoll_event events[EVENTS_AT_ONCE];

	hear(waiter, events, epoll_wait(waiter->poller, events, EVENTS_AT_ONCE, 0));
}

static void sleep_as_leader(struct waiter *waiter, int timeout_ms)
{
	struct epoll_event events[EVENTS_AT_ONCE];

	waiter->has_leader = true;
	waiter->sleepers++;
	lock_give(waiter->lock);
	int count = epoll_wait(waiter->poller, events, EVENTS_AT_ONCE, timeout_ms);
	lock_take(waiter->lock);
	waiter->sleepers--;
	waiter->has_leader = false;
	hear(waiter, events, count);
	wake_followers(waiter); /* one of them has to lead now */
}

static void sleep_as_follower(struct waiter *waiter, int timeout_ms)
{
	struct timespec timeout = { timeout_ms / 1000, timeout_ms % 1000 * 1000000L };
	uint32_t wakes = waiter_wake_count(waiter);

	waiter->sleepers++;
	lock_give(waiter->lock);
	syscall(SYS_futex, &waiter->wakes, FUTEX_WAIT_PRIVATE, wakes,
		timeout_ms < 0 ? NULL : &timeout, NULL, 0);
	lock_take(waiter->lock);
	waiter->sleepers--;
}

void waiter_sleep(struct waiter *waiter, uint64_t now_ns, uint64_t deadline_ns)
{
	int timeout_ms = -1;

	deadline_ns = MIN(deadline_ns, waiter->recheck_ns);
	if (deadline_ns != UINT64_MAX)
		timeout_ms = (int)howmany(deadline_ns - MIN(now_ns, deadline_ns), 1000000);
	if (waiter->has_leader)
		sleep_as_follower(waiter, timeout_ms);
	else
		sleep_as_leader(waiter, timeout_ms);
}

int waiter_descriptor(struct waiter *waiter)
{
	struct descriptor *descriptor = &waiter->descriptor;
	int r = descriptor_is_open(descriptor) ? 0 : descriptor_open(descriptor, waiter->poller);

	return r < 0 ? r : descriptor->fd;
}

void waiter_set_deadline(struct waiter *waiter, uint64_t deadline_ns)
{
	descriptor_set_deadline(&waiter->descriptor, MIN(deadline_ns, waiter->recheck_ns));
}
