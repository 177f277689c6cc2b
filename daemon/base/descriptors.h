/* Calls on descriptors that could otherwise wait. */
#pragma once

#include <stdbool.h>

/* Closes @fd, and interrupts any wait in doing so. A client can pass a TCP socket with SO_LINGER,
 * whose last close waits for as long as the client likes. Other threads must block SIGALRM. */
void close_promptly(int fd);
/* Whether the next datagram on @socket carries descriptors, which reading it would close. */
bool socket_holds_fds(int socket);
/* Grows the descriptor table while the process has one thread. With more, each doubling waits some
 * 20 ms for an RCU grace period. */
void descriptors_reserve(void);
