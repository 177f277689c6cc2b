#include "daemon/drivers/dapl/doorbell.h"

#include "daemon/base/util.h"
#include "daemon/drivers/dapl/status.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

/* An agent fires once, and its object then ignores events until it has been waited on. The agent
 * undoes both before it rings, so what was ignored meanwhile is there when the doorbell is heard.
 */
static void notify(DAT_PVOID context, DAT_EVD_HANDLE evd)
{
	struct doorbell *doorbell = context;

	dat_cno_modify_agent(doorbell->cno, (DAT_OS_WAIT_PROXY_AGENT){ doorbell, notify });
	dat_cno_wait(doorbell->cno, 0, &evd);
	doorbell_ring(doorbell);
}

static bool watch(const struct doorbell *doorbell, int fd)
{
	return !epoll_ctl(doorbell->fd, EPOLL_CTL_ADD, fd,
			  &(struct epoll_event){ .events = EPOLLIN });
}

DAT_RETURN doorbell_open(struct doorbell *doorbell, DAT_IA_HANDLE ia)
{
	doorbell->fd = epoll_create1(EPOLL_CLOEXEC);
	doorbell->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	doorbell->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	doorbell->deadline_ns = NEVER;
	if (!watch(doorbell, doorbell->event_fd) || !watch(doorbell, doorbell->timer_fd))
		return STATUS_NO_MEMORY;
	return dat_cno_create(ia, (DAT_OS_WAIT_PROXY_AGENT){ doorbell, notify }, &doorbell->cno);
}

void doorbell_close(struct doorbell *doorbell)
{
	close_if_valid(&doorbell->fd);
	close_if_valid(&doorbell->event_fd);
	close_if_valid(&doorbell->timer_fd);
}

void doorbell_ring(struct doorbell *doorbell)
{
	/* In this order, the descriptor is never left readable with nobody due to read it. */
	eventfd_write(doorbell->event_fd, 1);
	atomic_store(&doorbell->rung, true);
}

bool doorbell_take(struct doorbell *doorbell)
{
	eventfd_t rings;

	if (!atomic_load_explicit(&doorbell->rung, memory_order_relaxed))
		return false;
	atomic_store(&doorbell->rung, false);
	eventfd_read(doorbell->event_fd, &rings);
	return true;
}

void doorbell_set_deadline(struct doorbell *doorbell, uint64_t deadline_ns)
{
	struct itimerspec when = { 0 };

	if (deadline_ns == doorbell->deadline_ns)
		return;
	doorbell->deadline_ns = deadline_ns;
	if (deadline_ns != NEVER)
		when.it_value = (struct timespec){ .tv_sec = (time_t)(deadline_ns / SEC(1)),
						   .tv_nsec = (long)(deadline_ns % SEC(1)) };
	timerfd_settime(doorbell->timer_fd, TFD_TIMER_ABSTIME, &when, NULL);
}
