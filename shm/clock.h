/* The one clock of the library and the daemon. Steps of the wall clock do not move it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

static inline uint64_t clock_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Whether @bytes in @ns is over 200 MB/s. */
static inline bool is_fast_stream(uint64_t bytes, uint64_t ns)
{
	enum { NS_PER_BYTE = 5 };

	return ns / NS_PER_BYTE < bytes;
}
