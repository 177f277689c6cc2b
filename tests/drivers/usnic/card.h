/* The card behind the usnic test provider: a file, named by $USNIC_CARD, that the provider and the
 * test both map. The test says what hardware there is and how it misbehaves, and reads its
 * counters. Without the variable the provider finds no device. */
#pragma once

#include <netinet/in.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { CARD_DEVICES_MAX = 8, CARD_SPEED_MBPS = 40000 };

struct card {
	unsigned device_count;
	struct in_addr addresses[CARD_DEVICES_MAX]; /* each on a /24 */
	unsigned mtu;
	bool interrupts; /* without them a completion queue has no descriptor */

	_Atomic in_addr_t silent_host;	/* answers no ARP request; 0 for none */
	_Atomic unsigned corrupt_every; /* every Nth frame fails its checksum; 0 for none */
	_Atomic bool sends_stuck;	/* no send completes */
	_Atomic bool thread_gone;	/* the provider's, so waiting for ARP never ends */
	_Atomic bool failed;		/* completion queues give an error, as only verbs' can */

	_Atomic uint64_t frames_sent, frames_received, frames_corrupted, bytes_received;
	_Atomic uint64_t doorbells;	 /* for receive buffers */
	_Atomic uint64_t addresses_held; /* in address vectors now */
	_Atomic uint64_t addresses_failed;
};

/* For tests: makes the file @path, for one device at @address with MTU 1500 and interrupts. */
struct card *card_new(const char *path, const char *address);
void card_add_device(struct card *card, const char *address);
/* Makes libfabric, in this process and its children, load the provider with that card. */
void card_insert(const char *path);
/* The same, as arguments for env(1). */
const char *card_environment(const char *path);
