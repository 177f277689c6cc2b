#include "handle.h"

#include "arguments.h"
#include "signals.h"
#include "values.h"

#include <time.h>
#include <unistd.h>

/* A copy of this much takes microseconds, for which other threads can wait. */
enum { COPY_WITH_GIL_MAX = 64 << 10 };
/* Most waits are over by then, and so save the system calls of signals_wrap(). */
enum { SHORT_WAIT_MS = 10 };
/* Another thread's wait can use up a signal's xport_interrupt() just before ours begins. */
enum { SHARED_WAIT_MS = 500 };
enum { CLOSE_POLL_US = 100, NS_PER_MS = 1000000 };

int64_t monotonic_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

bool timeout_from(PyObject *seconds, struct timeout *timeout)
{
	*timeout = (struct timeout){ .length_ns = -1 };
	return argument_to_time(argument_or_null(seconds), "timeout", 1e9, &timeout->length_ns);
}

static int timeout_left_ms(struct timeout *timeout)
{
	if (timeout->length_ns <= 0)
		return (int)timeout->length_ns;

	int64_t now_ns = monotonic_ns();
	if (!timeout->start_ns)
		timeout->start_ns = now_ns;

	int64_t left_ns = timeout->length_ns - (now_ns - timeout->start_ns);
	return left_ns <= 0 ? 0 : (int)Py_MIN((left_ns - 1) / NS_PER_MS + 1, INT_MAX);
}

static int at_most(int timeout_ms, int most_ms)
{
	return timeout_ms < 0 || timeout_ms > most_ms ? most_ms : timeout_ms;
}

void handle_init(struct handle *handle, struct xport *ep)
{
	handle->ep = ep;
	handle->owner = getpid();
}

bool handle_is_closed(const struct handle *handle)
{
	return handle->closed;
}

struct xport *handle_get(struct handle *handle)
{
	if (!handle->closed)
		return handle->ep;
	raise_error(-EBADF, NULL);
	return NULL;
}

struct call {
	struct handle *handle;
	handle_attempt *attempt;
	void *arguments;
};

static ssize_t call_without_gil(const struct call *call, int timeout_ms)
{
	struct handle *handle = call->handle;
	unsigned interrupts = handle->interrupts;
	struct xport *ep = handle->ep;

	handle->callers++;
	handle->in_library++;

	PyThreadState *thread = PyEval_SaveThread();
	ssize_t r = call->attempt(ep, call->arguments, timeout_ms);
	handle->in_library--;
	PyEval_RestoreThread(thread);

	handle->callers--;
	handle->unwoken -= interrupts != handle->interrupts;
	/* A caller that had not begun to wait has missed the interruption. */
	if (handle->unwoken && !handle->closed)
		xport_interrupt(ep);
	return r;
}

static ssize_t call_until_signal(const struct call *call, int timeout_ms)
{
	struct handle *handle = call->handle;
	unsigned interrupts = handle->interrupts;
	ssize_t r = -EINTR;

	signals_wrap();
	/* A signal may have come just before its handler was wrapped. */
	if (!PyErr_CheckSignals() && !handle->closed && !handle->interrupt_pending &&
	    interrupts == handle->interrupts && signals_direct(handle->ep))
		r = call_without_gil(call, handle->callers ? at_most(timeout_ms, SHARED_WAIT_MS)
							   : timeout_ms);
	signals_unwrap();
	return r;
}

static ssize_t call_and_wait(const struct call *call, struct timeout *timeout)
{
	struct handle *handle = call->handle;
	unsigned interrupts = handle->interrupts;

	for (bool first = true;; first = false) {
		int left_ms = timeout_left_ms(timeout);
		ssize_t r;

		if (handle->closed)
			return -EBADF;
		if (timeout->length_ns &&
		    (handle->interrupt_pending || interrupts != handle->interrupts)) {
			handle->interrupt_pending = false;
			return -EINTR;
		}
		if (first || !left_ms)
			r = call_without_gil(call, at_most(left_ms, SHORT_WAIT_MS));
		else if (signals_reach_this_thread())
			r = call_until_signal(call, left_ms);
		else
			r = call_without_gil(call, left_ms);

		if (r != -EINTR && (r != -EAGAIN || !timeout_left_ms(timeout))) {
			/* An interruption that came too late for this wait ends the next. */
			handle->interrupt_pending |= interrupts != handle->interrupts;
			return r;
		}
		if (PyErr_Occurred() || PyErr_CheckSignals() < 0)
			return -EINTR;
	}
}

ssize_t handle_call(struct handle *handle, handle_attempt *attempt, void *arguments, size_t bytes,
		    struct timeout *timeout)
{
	/* Releasing the GIL costs more than a small message does. But while another thread is in
	 * the library, it may hold the endpoint's lock for a long copy. */
	if (!handle->closed && !handle->callers && bytes <= COPY_WITH_GIL_MAX) {
		ssize_t r = attempt(handle->ep, arguments, timeout->length_ns ? XPORT_POLL : 0);

		if (r != -EINTR && (r != -EAGAIN || !timeout->length_ns))
			return r;
	}
	return call_and_wait(&(struct call){ handle, attempt, arguments }, timeout);
}

void handle_interrupt(struct handle *handle)
{
	if (handle->closed)
		return;
	if (!handle->callers) {
		handle->interrupt_pending = true;
		return;
	}
	handle->interrupts++;
	handle->unwoken = handle->callers;
	xport_interrupt(handle->ep);
}

/* A forked child has the count of its parent's threads, but not the threads. */
static bool is_in_use(const struct handle *handle)
{
	return handle->in_library && handle->owner == getpid();
}

static void close_if_unused(struct handle *handle)
{
	struct xport *ep = handle->ep;

	if (!ep || !handle->closed || is_in_use(handle) || handle->pins)
		return;
	handle->ep = NULL;
	signals_forget(ep);
	xport_close(ep);
}

void handle_close(struct handle *handle)
{
	handle->closed = true;
	while (is_in_use(handle)) {
		xport_interrupt(handle->ep);

		PyThreadState *thread = PyEval_SaveThread();
		usleep(CLOSE_POLL_US);
		PyEval_RestoreThread(thread);
	}
	close_if_unused(handle);
}

void handle_pin(struct handle *handle)
{
	handle->pins++;
}

struct xport *handle_pinned(struct handle *handle)
{
	return handle->ep;
}

void handle_unpin(struct handle *handle)
{
	handle->pins--;
	close_if_unused(handle);
}
