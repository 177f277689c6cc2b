/* A feed as the workload of feed.c uses it. Each rival has a file in wires/. */
#pragma once

#include "tests/bench/bench.h"

/* The publisher is on $HOST0. Neither side drops a message. */
void feed_open(bool publishes);
void feed_send(const void *message, size_t len);
void feed_receive(void *message, size_t len);
