/* A long wire between two hosts: a process that carries IP packets between two tun devices, with a
 * rate, a queue, delay, jitter, reordering and loss. It needs no netem in the kernel. */
#pragma once

#include "tests/e2e/harness/harness.h"

/* The same each way. */
struct relay_shape {
	unsigned rate_mbit, queue_us;
	unsigned delay_us;
	unsigned jitter_us; /* each packet's delay is off by up to this, either way */
	bool reorders;	    /* else a packet waits for those before it */
	double loss;
};

struct relay {
	struct node *from, *to;
	_Atomic unsigned delay_us; /* the test may change it */
};

/* Two hosts, started, whose only way to each other is the relay. It runs until the test ends. */
struct relay *relay_start(struct relay_shape shape);
