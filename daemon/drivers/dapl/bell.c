#include "daemon/drivers/dapl/bell.h"

#include "daemon/base/util.h"
#include "daemon/drivers/dapl/status.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

/* An agent fires once, and its object then ignores events until it has been waited on. The agent
 * undoes both before it rings, so what was ignored meanwhile is there when the bell is heard. */
static void notify(DAT_PVOID context, DAT_EVD_HANDLE evd)
{
	struct bell *bell = context;

	dat_cno_modify_agent(bell->cno, (DAT_OS_WAIT_PROXY_AGENT){ bell, notify });
	dat_cno_wait(bell->cno, 0, &evd);
	bell_ring(bell);
}

static bool watch(const struct bell *bell, int fd)
{
	return !epoll_ctl(bell->fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN });
}

DAT_RETURN bell_open(struct bell *bell, DAT_IA_HANDLE ia)
{
	bell->fd = epoll_create1(EPOLL_CLOEXEC);
	bell->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	bell->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	bell->deadline_ns = NEVER;
	if (!watch(bell, bell->event_fd) || !watch(bell, bell->timer_fd))
		return STATUS_NO_MEMORY;
	return dat_cno_create(ia, (DAT_OS_WAIT_PROXY_AGENT){ bell, notify }, &bell->cno);
}

void bell_close(struct bell *bell)
{
	close_if_valid(&bell->fd);
	close_if_valid(&bell->event_fd);
	close_if_valid(&bell->timer_fd);
}

void bell_ring(struct bell *bell)
{
	/* In this order, the descriptor is never left readable with nobody due to read it. */
	eventfd_write(bell->event_fd, 1);
	atomic_store(&bell->rung, true);
}

bool bell_answer(struct bell *bell)
{
	eventfd_t rings;

	if (!atomic_load_explicit(&bell->rung, memory_order_relaxed))
		return false;
	atomic_store(&bell->rung, false);
	eventfd_read(bell->event_fd, &rings);
	return true;
}

void bell_set_deadline(struct bell *bell, uint64_t deadline_ns)
{
	struct itimerspec when = { 0 };

	if (deadline_ns == bell->deadline_ns)
		return;
	bell->deadline_ns = deadline_ns;
	if (deadline_ns != NEVER)
		when.it_value = (struct timespec){ .tv_sec = (time_t)(deadline_ns / SEC(1)),
						   .tv_nsec = (long)(deadline_ns % SEC(1)) };
	timerfd_settime(bell->timer_fd, TFD_TIMER_ABSTIME, &when, NULL);
}
