#include "signals.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct sigaction originals[NSIG];
static sigset_t wrapped;

/* A handler may run on any thread. */
static struct xport *_Atomic target;
static atomic_bool arrived;
static atomic_uint handlers_running;

static void on_signal(int number)
{
	int saved_errno = errno;

	originals[number].sa_handler(number);
	handlers_running++;
	arrived = true;

	struct xport *ep = target;
	if (ep)
		xport_interrupt(ep);
	handlers_running--;
	errno = saved_errno;
}

/* Another thread forked. The child has no waiting thread to do this. */
static void unwrap_in_child(void)
{
	handlers_running = 0;
	signals_unwrap();
}

int signals_init(void)
{
	return -pthread_atfork(NULL, NULL, unwrap_in_child);
}

bool signals_reach_this_thread(void)
{
	return syscall(SYS_gettid) == getpid();
}

static bool may_be_pythons(const struct sigaction *action)
{
	return !(action->sa_flags & SA_SIGINFO) && action->sa_handler != SIG_DFL &&
	       action->sa_handler != SIG_IGN && action->sa_handler != on_signal;
}

void signals_wrap(void)
{
	struct sigaction action;

	arrived = false;
	for (int number = 1; number < NSIG; number++) {
		if (sigaction(number, NULL, &action) < 0 || !may_be_pythons(&action))
			continue;
		originals[number] = action;
		sigaddset(&wrapped, number);
		action.sa_handler = on_signal;
		sigaction(number, &action, NULL);
	}
}

bool signals_direct(struct xport *ep)
{
	target = ep;
	return !arrived;
}

void signals_unwrap(void)
{
	struct sigaction action;

	target = NULL;
	for (int number = 1; number < NSIG; number++)
		if (sigismember(&wrapped, number) > 0 && !sigaction(number, NULL, &action) &&
		    action.sa_handler == on_signal)
			sigaction(number, &originals[number], NULL);
	sigemptyset(&wrapped);
	/* If this wait ran in a handler, the wait that it interrupted must wrap afresh. */
	arrived = true;
}

void signals_forget(struct xport *ep)
{
	atomic_compare_exchange_strong(&target, &ep, NULL);
	while (handlers_running)
		sched_yield();
}
