/* The descriptor that the daemon sleeps on. DAT offers none, so a notification object's agent rings
 * this bell from the library's thread. It also rings at a deadline. */
#pragma once

#include "shm/clock.h"

#include <dat2/udat.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct bell {
	int fd; /* readable once rung, or past the deadline */
	int event_fd, timer_fd;
	uint64_t deadline_ns;
	atomic_bool rung;
	DAT_CNO_HANDLE cno; /* a dispatcher that names it rings the bell */
};

/* Whatever this returns, bell_close() follows, after the adapter is closed. */
DAT_RETURN bell_open(struct bell *bell, DAT_IA_HANDLE ia);
void bell_close(struct bell *bell);
/* Any thread may ring. */
void bell_ring(struct bell *bell);
/* Returns whether it has rung since the last call. Look for the cause afterwards. */
bool bell_answer(struct bell *bell);
/* On the clock of clock_now_ns(), or NEVER. */
void bell_set_deadline(struct bell *bell, uint64_t deadline_ns);
