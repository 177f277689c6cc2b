/* The descriptor of xport_fd(). It is readable when a doorbell has rung and nobody has heard it
 * yet, or when the library has raised its flag: on hearing a doorbell in its place, or on finding
 * work while arming it. A timer in it drives attaching again. */
#pragma once

#include "libclient/endpoint.h"

/* Only a new send or flush shows that the program has noticed that it can go on. One that has
 * given up makes none, so the descriptor fires for this many rounds of calls and no longer. */
enum { REMINDER_ROUNDS = 4 };

/* For a call that is about to return -EAGAIN. */
void descriptor_arm(struct xport *ep);
/* A wake-up that it was armed for may never come, so it fires now. */
void descriptor_disarm(struct xport *ep);
void descriptor_close(struct xport *ep);
