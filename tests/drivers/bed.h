/* A bed is one way to join two nodes by one driver. The conformance suite runs on every bed, so a
 * new driver needs a row in beds.c and a line in meson.build, and no test of its own. */
#pragma once

#include "tests/e2e/harness/harness.h"

enum { BED_COUNTERS_MAX = 4 };

struct bed {
	const char *name;
	const char *driver;	    /* its word in net.drivers */
	const char *without_driver; /* a net.drivers that leaves it out */
	const char *with_udp;	    /* one that allows UDP too, if the driver should then win */
	bool needs_root;
	/* The sender's counters that mixed traffic must move: one for each way that it can take. */
	const char *counters[BED_COUNTERS_MAX];

	/* The next node, not yet started, with all its settings but net.drivers. */
	struct node *(*new_node)(void);
	/* No less than the bytes that have reached @node's device, by the device's own count. */
	uint64_t (*device_bytes)(const struct node *node);
	/* Makes the driver unavailable to @node, and returns words of the error to expect. */
	const char *(*take_away)(struct node *node);
	/* Optional: makes @node's device lose all that it receives, or mends it. */
	void (*cut)(const struct node *node, bool is_cut);
};

/* NULL if there is none of that name. */
const struct bed *bed_named(const char *name);
