#include "libclient/descriptor.h"

#include "libclient/attach.h"
#include "libclient/flush.h"
#include "libclient/recv.h"
#include "libclient/refusal.h"
#include "libclient/wait.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

void descriptor_disarm(struct xport *ep)
{
	struct descriptor *descriptor = &ep->descriptor;

	if (descriptor->armed && !descriptor->fired)
		descriptor->fired = !eventfd_write(descriptor->flag, 1);
	descriptor->armed = false;
}

/* Setting the timer also clears an expiry that was not read. */
static void set_timer(struct descriptor *descriptor, uint64_t at_ns)
{
	struct itimerspec setting = { 0 };

	if (at_ns == descriptor->timer_ns)
		return;
	descriptor->timer_ns = at_ns;
	if (at_ns != UINT64_MAX)
		setting.it_value = (struct timespec){ (time_t)(at_ns / 1000000000),
						      (long)(at_ns % 1000000000) };
	timerfd_settime(descriptor->timer, TFD_TIMER_ABSTIME, &setting, NULL);
}

void descriptor_arm(struct xport *ep)
{
	struct descriptor *descriptor = &ep->descriptor;
	eventfd_t ignored;

	descriptor->armed = false;
	waiting_hear(ep);
	if (descriptor->fired)
		descriptor->fired = eventfd_read(descriptor->flag, &ignored) != 0;
	waiting_arm(ep);
	descriptor->armed = true;
	if (recv_would_return(ep) || refusals_fire_descriptor(ep) || flushes_fire_descriptor(ep))
		descriptor_disarm(ep);
	set_timer(descriptor, ep->attachment ? UINT64_MAX : connection_retry(ep, clock_now_ns()));
}

static int descriptor_open(struct xport *ep)
{
	struct descriptor *descriptor = &ep->descriptor;

	*descriptor = (struct descriptor){
		.fd = epoll_create1(EPOLL_CLOEXEC),
		.flag = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK),
		.timer_ns = UINT64_MAX,
	};
	if (descriptor->fd < 0 || descriptor->flag < 0 || descriptor->timer < 0)
		return -errno;

	int members[] = { ep->waiting.poller, descriptor->flag, descriptor->timer };
	for (size_t i = 0; i < sizeof(members) / sizeof(*members); i++)
		if (epoll_ctl(descriptor->fd, EPOLL_CTL_ADD, members[i],
			      &(struct epoll_event){ .events = EPOLLIN }))
			return -errno;
	descriptor_arm(ep);
	/* Refusals from before there was a descriptor were not kept. */
	if (ep->sending.has_refused)
		descriptor_disarm(ep);
	return 0;
}

void descriptor_close(struct xport *ep)
{
	close_if_open(&ep->descriptor.fd);
	close_if_open(&ep->descriptor.flag);
	close_if_open(&ep->descriptor.timer);
}

int xport_fd(struct xport *ep)
{
	int r = endpoint_enter(ep);

	if (r < 0)
		return r;
	if (ep->descriptor.fd < 0)
		r = descriptor_open(ep);
	if (r < 0)
		descriptor_close(ep);
	else
		r = ep->descriptor.fd;
	endpoint_leave(ep);
	return r;
}
