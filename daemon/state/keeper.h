/* The keeper: this same program, run as a process that only holds descriptors. It serves one daemon
 * at a time, of its own user alone.
 *
 * It reads a dead daemon's messages to their end before it hands over to the next, and a hand-over
 * gives copies, so a daemon may be killed at any point. When it exits, clients see the end of
 * their connections. */
#pragma once

#define KEEPER_NAME "xport-keeper"
#define KEEPER_SUFFIX ".keep"

/* Where systemd too puts a service's socket. */
enum { KEEPER_LISTENER_FD = 3 };

/* Each returns an exit code. */
/* As a service of its own. */
int keeper_run_activated(void);
/* As started by a daemon, with KEEPER_NAME for argv[0]. */
int keeper_run_detached(void);
