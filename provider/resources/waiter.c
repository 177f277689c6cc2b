#include "provider/resources/waiter.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Waking costs some tens of microseconds, so a wait polls for about as long before it sleeps. */
enum { SPIN_US = 50 };

int waiter_open(struct waiter *waiter, struct progress *progress, enum fi_wait_obj kind)
{
	*waiter = (struct waiter){ progress, kind, .event = -1, .exported = -1 };
	if (kind == FI_WAIT_UNSPEC || kind == FI_WAIT_FD) {
		waiter->kind = FI_WAIT_FD;
		waiter->event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
		if (waiter->event < 0)
			return -errno;
	} else if (kind != FI_WAIT_NONE && kind != FI_WAIT_YIELD) {
		return -FI_ENOSYS;
	}
	progress_count_user(progress, 1);
	return 0;
}

void waiter_close(struct waiter *waiter)
{
	if (waiter->event >= 0)
		close(waiter->event);
	if (waiter->exported >= 0) {
		close(waiter->exported);
		progress_lock(waiter->progress);
		waiter->progress->sleepers--;
		progress_unlock(waiter->progress);
	}
	progress_count_user(waiter->progress, -1);
}

static int export(struct waiter *waiter, int *fd)
{
	struct epoll_event readable = { .events = EPOLLIN };
	int endpoints = progress_fd(waiter->progress);

	if (endpoints < 0)
		return endpoints;
	if (waiter->exported < 0) {
		int epoll = epoll_create1(EPOLL_CLOEXEC);
		if (epoll < 0)
			return -errno;
		if (epoll_ctl(epoll, EPOLL_CTL_ADD, endpoints, &readable) ||
		    epoll_ctl(epoll, EPOLL_CTL_ADD, waiter->event, &readable)) {
			close(epoll);
			return -FI_ENOMEM;
		}
		waiter->exported = epoll;
		waiter->wants_waking |= !waiter->sleepers;
		waiter->progress->sleepers++; /* the program may now sleep at any time */
	}
	*fd = waiter->exported;
	return 0;
}

int waiter_control(struct waiter *waiter, int command, void *argument)
{
	if (command == FI_GETWAITOBJ) {
		*(enum fi_wait_obj *)argument = waiter->kind;
		return 0;
	}
	if (command != FI_GETWAIT)
		return -FI_ENOSYS;
	if (waiter->kind != FI_WAIT_FD)
		return -FI_ENODATA;
	progress_lock(waiter->progress);
	int r = export(waiter, argument);
	progress_unlock(waiter->progress);
	return r;
}

SLOW_PATH void waiter_wake(const struct waiter *waiter)
{
	if (waiter->event >= 0)
		eventfd_write(waiter->event, 1);
}

int waiter_arm(struct waiter *waiter)
{
	eventfd_t ignored;

	/* To clear the event before the others have woken would put them back to sleep. */
	if (waiter->sleepers && !waiter->wants_waking)
		return -FI_EAGAIN;
	if (!waiter->sleepers && waiter->event >= 0)
		eventfd_read(waiter->event, &ignored);
	if (progress_poll(waiter->progress))
		return -FI_EAGAIN;
	waiter->wants_waking = true;
	return 0;
}

static int sleep_until(struct waiter *waiter, bool (*is_ready)(const void *), const void *argument,
		       uint64_t deadline_us)
{
	struct progress *progress = waiter->progress;
	struct pollfd fds[] = { { progress_fd(progress), POLLIN }, { waiter->event, POLLIN } };

	if (fds[0].fd < 0)
		return fds[0].fd;
	progress->sleepers++;
	if (!waiter_arm(waiter) && !is_ready(argument)) {
		waiter->sleepers++;
		progress_unlock(progress);
		poll(fds, LENGTH(fds), timeout_until(deadline_us));
		progress_lock(progress);
		waiter->sleepers--;
	}
	progress->sleepers--;
	return 0;
}

int waiter_wait(struct waiter *waiter, bool (*is_ready)(const void *), const void *argument,
		int timeout_ms)
{
	uint64_t deadline_us = deadline_after(timeout_ms), busy_us = now_us();

	while (!is_ready(argument)) {
		bool is_busy = progress_spin(waiter->progress);
		if (is_ready(argument))
			break;

		uint64_t at_us = now_us();
		if (at_us >= deadline_us)
			return -FI_ETIMEDOUT;
		if (is_busy)
			busy_us = at_us;

		bool sleeps = waiter->kind == FI_WAIT_FD && at_us - busy_us >= SPIN_US;
		int r = sleeps ? sleep_until(waiter, is_ready, argument, deadline_us) : 0;
		if (r < 0)
			return r;
	}
	return 0;
}
