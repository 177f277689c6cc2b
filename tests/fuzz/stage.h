/* The daemon's client side, run by hand in the fuzzer's own process, with no network and with a
 * descriptor store that is only an array. */
#pragma once

void stage_open(void);
/* Fails unless all is given back, so every connection must have been closed. */
void stage_close(void);
void stage_restart(void);

/* Runs the daemon until it would sleep. Fails if it never would. */
void stage_settle(void);
/* Fires the timers that tidy memory and that end the wait for a port. */
void stage_pass_time(void);
int stage_connect(void);
