/* A checked stream that runs between two child processes while the test does things to it. */
#pragma once

#include "tests/e2e/harness/harness.h"

struct pump;

/* Sends messages of @min_len to @max_len bytes to a new port of @to, until told to finish. */
struct pump *pump_start(const struct node *from, const struct node *to, size_t min_len,
			size_t max_len);
uint64_t pump_received_bytes(const struct pump *pump);
/* Waits until @bytes more have arrived. */
void pump_advance(const struct pump *pump, uint64_t bytes);
/* The longest wait for a message since the last call. */
uint64_t pump_longest_gap_ms(struct pump *pump);
void pump_pin(const struct pump *pump, int sender_core, int receiver_core);
/* Stops sending. All that was sent must arrive, and no call may have failed. */
void pump_finish(struct pump *pump);

/* Starts a child that sends every message to @port back. It runs until the test ends. */
void echo_start(const struct node *node, uint16_t port);
void echo_round_trip(struct xport *ep, const struct xport_addr *echo);

/* Starts a child that, as @uid, sends a message to each of @count addresses on the host's wire that
 * nobody has. Returns once all are queued. They wait until the test ends. */
void unused_addresses_start(const struct node *node, uid_t uid, unsigned count);

/* Starts a TCP CUBIC flow between two hosts, and returns its count of bytes received. */
const _Atomic uint64_t *cubic_start(const struct node *from, const struct node *to);
