/* The keeper: this same program, started again as a detached process that only holds descriptors.
 * It listens beside the control socket, and serves one daemon at a time, of its own user alone.
 *
 * It reads a dead daemon's notes to their end before it hands over to the next, and a hand-over
 * gives copies, so a daemon may be killed at any point. When it exits, clients see the end of
 * their connections. */
#pragma once

#include "daemon/state/shelf.h"

#include <sys/un.h>

#define KEEPER_NAME "xport-keeper"
#define KEEPER_SUFFIX ".keep"

enum { KEEPER_DOOR_FD = 3 };

/* For main(), when argv[0] is KEEPER_NAME. Its listening socket is KEEPER_DOOR_FD. */
int keeper_main(void);

/* The daemon's side. Each returns a socket for notes. */
/* Adds all that the keeper at @door holds to @shelf. -ENOENT: there is no keeper. */
int keeper_join(const struct sockaddr_un *door, struct shelf *shelf);
/* Starts an empty keeper, in place of any other. It keeps nothing until it gets NOTE_KEEP. */
int keeper_start(const struct sockaddr_un *door);
