/* Lets a signal end a wait of the main thread.
 *
 * Python's handlers only set a flag, for the main thread to act on, and the library waits on
 * through signals. So for the length of a long wait, each handler is wrapped in one that also calls
 * xport_interrupt(). */
#pragma once

#include <stdbool.h>
#include <xport.h>

int signals_init(void);
bool signals_reach_this_thread(void);

/* These three are for the main thread. */
void signals_wrap(void);
/* From now on a signal interrupts @ep. Returns false if one has come since signals_wrap(). */
bool signals_direct(struct xport *ep);
void signals_unwrap(void);
/* For any thread that is about to close @ep. Once this returns, no handler uses it. */
void signals_forget(struct xport *ep);
