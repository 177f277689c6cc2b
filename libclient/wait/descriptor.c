#include "libclient/wait/descriptor.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

void close_if_open(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static bool add(const struct descriptor *descriptor, int member)
{
	return member >= 0 && !epoll_ctl(descriptor->fd, EPOLL_CTL_ADD, member,
					 &(struct epoll_event){ .events = EPOLLIN });
}

int descriptor_open(struct descriptor *descriptor, int poller)
{
	*descriptor = (struct descriptor){
		.fd = epoll_create1(EPOLL_CLOEXEC),
		.flag = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK),
		.deadline_ns = UINT64_MAX,
	};
	if (descriptor->fd >= 0 && add(descriptor, poller) && add(descriptor, descriptor->flag) &&
	    add(descriptor, descriptor->timer))
		return 0;

	int error = errno;
	descriptor_close(descriptor);
	return -error;
}

void descriptor_close(struct descriptor *descriptor)
{
	close_if_open(&descriptor->fd);
	close_if_open(&descriptor->flag);
	close_if_open(&descriptor->timer);
}

void descriptor_reset(struct descriptor *descriptor)
{
	eventfd_t ignored;

	descriptor->armed = false;
	if (descriptor->fired)
		descriptor->fired = eventfd_read(descriptor->flag, &ignored) != 0;
}

void descriptor_arm(struct descriptor *descriptor)
{
	descriptor->armed = true;
}

void descriptor_fire(struct descriptor *descriptor)
{
	if (descriptor->armed && !descriptor->fired)
		descriptor->fired = !eventfd_write(descriptor->flag, 1);
	descriptor->armed = false;
}

/* Setting the timer also clears an expiry that was not read. */
void descriptor_set_deadline(struct descriptor *descriptor, uint64_t deadline_ns)
{
	struct itimerspec setting = { 0 };

	if (deadline_ns == descriptor->deadline_ns)
		return;
	descriptor->deadline_ns = deadline_ns;
	if (deadline_ns != UINT64_MAX)
		setting.it_value = (struct timespec){ (time_t)(deadline_ns / 1000000000),
						      (long)(deadline_ns % 1000000000) };
	timerfd_settime(descriptor->timer, TFD_TIMER_ABSTIME, &setting, NULL);
}
