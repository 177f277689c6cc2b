/* A TCP CUBIC flow (RFC 9438) that shares a port's bottleneck with the simulated nodes. */
#pragma once

#include "tests/sim/world.h"

struct cubic;

/* Free it with free(). */
struct cubic *cubic_new(struct port *bottleneck);
/* Runs the world too. Returns the bytes that the flow got through. */
uint64_t cubic_run(struct cubic *cubic, uint64_t span_ns);
