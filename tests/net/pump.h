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
/* Stops sending. All that was sent must arrive, and no call may have failed. */
void pump_finish(struct pump *pump);

/* Starts a child that sends every message to @port back. It runs until the test ends. */
void echo_start(const struct node *node, uint16_t port);
void echo_round_trip(struct xport *ep, const struct xport_addr *echo);

/* Starts a TCP CUBIC flow between two hosts, and returns its count of bytes received. */
const _Atomic uint64_t *cubic_start(const struct node *from, const struct node *to);
