/* The library's endpoint, shared among Python threads: calls that release the GIL, their timeouts
 * and interruption, and a close that is safe at any moment. All of these need the GIL, except
 * handle_pin(). */
#pragma once

#include <Python.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <xport.h>

struct handle {
	struct xport *ep; /* NULL once it is closed and unpinned */
	pid_t owner;
	bool closed;

	atomic_uint in_library; /* threads in a call now */
	unsigned callers;	/* those, and the ones that have yet to get the GIL back */
	atomic_uint pins;

	unsigned interrupts; /* calls of handle_interrupt() that found callers */
	unsigned unwoken;    /* callers that have yet to notice the latest */
	bool interrupt_pending;
};

/* One timeout over several calls. Its clock starts when the first of them has to wait. */
struct timeout {
	int64_t length_ns; /* -1: for ever */
	int64_t start_ns;
};

#define TIMEOUT_ZERO (&(struct timeout){ 0 })

int64_t monotonic_ns(void);
/* @seconds may be NULL or None. Returns false if it has raised. */
bool timeout_from(PyObject *seconds, struct timeout *timeout);

/* For the bytes of a call that may take long even if it need not wait. */
#define HANDLE_SLOW SIZE_MAX

/* A call of the library. It may run without the GIL, and several times. */
typedef ssize_t handle_attempt(struct xport *ep, void *arguments, int timeout_ms);

void handle_init(struct handle *handle, struct xport *ep);
bool handle_is_closed(const struct handle *handle);
/* For calls that never wait. Raises and returns NULL once it is closed. */
struct xport *handle_get(struct handle *handle);
/* Returns the result of @attempt, which copies up to @bytes. -EBADF: closed. -EINTR: interrupted,
 * or a signal's handler has raised. */
ssize_t handle_call(struct handle *handle, handle_attempt *attempt, void *arguments, size_t bytes,
		    struct timeout *timeout);
/* Ends every wait in progress, or else the next. */
void handle_interrupt(struct handle *handle);
/* Ends every wait, and then closes the endpoint, or leaves that to the last handle_unpin(). */
void handle_close(struct handle *handle);

/* Keeps the endpoint's memory mapped. Called within an attempt, so that no close comes between. */
void handle_pin(struct handle *handle);
/* The endpoint of a pinned handle, closed or not. */
struct xport *handle_pinned(struct handle *handle);
void handle_unpin(struct handle *handle);
