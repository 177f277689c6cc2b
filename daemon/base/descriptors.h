/* Calls on descriptors that could otherwise wait. */
#pragma once

/* Closes @fd, and interrupts any wait in doing so. A client can pass a TCP socket with SO_LINGER,
 * whose last close waits for as long as the client likes. It uses SIGRTMIN. */
void close_promptly(int fd);
/* Grows the descriptor table while the process has one thread. With more, each doubling waits some
 * 20 ms for an RCU grace period. */
void descriptors_reserve(void);
