/* libevent's events, embedded in their owners so that setting one up cannot fail. */
#pragma once

#include "daemon/base/util.h"

#include <event2/event.h>
#include <event2/event_struct.h>

static inline void timer_start(struct event *timer, uint64_t delay_ns)
{
	struct timeval delay = timeval_of(delay_ns);

	evtimer_add(timer, &delay);
}
