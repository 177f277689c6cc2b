/* The descriptor that the daemon sleeps on. DAT offers none, so a notification object's agent rings
 * this doorbell from the library's thread. It also rings at a deadline. */
#pragma once

#include "shm/clock.h"

#include <dat2/udat.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct doorbell {
	int fd; /* readable once rung, or past the deadline */
	int event_fd, timer_fd;
	uint64_t deadline_ns;
	atomic_bool rung;
	DAT_CNO_HANDLE cno; /* a dispatcher that names it rings the doorbell */
};

/* Whatever this returns, doorbell_close() follows, after the adapter is closed. */
DAT_RETURN doorbell_open(struct doorbell *doorbell, DAT_IA_HANDLE ia);
void doorbell_close(struct doorbell *doorbell);
/* Any thread may ring. */
void doorbell_ring(struct doorbell *doorbell);
/* Returns whether it has rung since the last call. Look for the cause afterwards. */
bool doorbell_take(struct doorbell *doorbell);
/* On the clock of clock_now_ns(), or NEVER. */
void doorbell_set_deadline(struct doorbell *doorbell, uint64_t deadline_ns);
