/* What the two sides of `xportctl bench` say after the greeting. A message's first byte tells the
 * answering side what to do with it, so that side keeps no state and serves many at once. */
#pragma once

#include "ctl/commands/call.h"

enum { BENCH_PORT = 7476 };

enum bench_order {
	BENCH_ECHO = 'E',
	BENCH_DISCARD = 'D',
};

extern const struct service bench_service;

/* Answers on @port until an error, and returns its exit code. */
int bench_serve(uint16_t port);
/* Forks a process that answers on a free port of this node. Returns an exit code. */
int bench_start_partner(struct xport_addr *addr, pid_t *pid);
void bench_stop_partner(pid_t pid);
