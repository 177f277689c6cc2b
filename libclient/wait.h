/* Waiting: poll briefly, hand over a shared core, then sleep.
 *
 * A call tries, and on -EAGAIN calls wait_more() and tries again. The lock is let go in between, so
 * nothing found in one try lasts to the next. One sleeping thread, the leader, waits in epoll, and
 * the others on a futex. Whoever uses up a wake-up that another may be counting on *stirs* them. */
#pragma once

#include "libclient/endpoint.h"

enum { WAKE_SOCKET, WAKE_KICK, WAKE_FIRST_BOX };

struct wait {
	int timeout_ms;
	bool for_progress; /* of our own flows, and not for a message */
	bool armed;
	uint32_t stirs; /* when it armed */
	unsigned yields, futile_yields;
	uint64_t start_ns, spin_start_ns, yielded_ns;
};

/* Returns 0 to try again, or -EAGAIN when the time is up. */
int wait_more(struct xport *ep, struct wait *wait);
/* Ends a wait whose call returns @result, and gives that back. */
ssize_t wait_end(struct xport *ep, const struct wait *wait, ssize_t result);
uint64_t wait_elapsed_ns(const struct wait *wait);

int waiting_open(struct xport *ep);
void waiting_close(struct xport *ep);
int waiting_add_fd(struct xport *ep, int fd, uint64_t wake_id);
void waiting_remove_fd(struct xport *ep, int fd);
/* Asks to be woken. The caller then looks once more. */
void waiting_arm(struct xport *ep);
/* Doorbells are heard by their edge, and left unread for a while to keep a read off the way to the
 * message. True: the caller empties this one now. */
bool doorbell_is_due_emptying(struct xport *ep, struct doorbell *doorbell);
/* Takes the doorbells that have rung, and what the daemon has sent. */
void waiting_hear(struct xport *ep);
void waiting_stir(struct xport *ep);
/* Now and then, lets a caller that never sleeps notice that its connection has ended. */
void waiting_check_connection(struct xport *ep, uint64_t now_ns);

void close_if_open(int *fd);
