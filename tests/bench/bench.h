/* What the benchmark's programs share. The driver gives them their settings in the environment. */
#pragma once

#include "daemon/base/util.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define MUST(condition) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, #condition))

static inline _Noreturn void give_up(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: does not hold: %s (errno: %m)\n", file, line, condition);
	_exit(1);
}

static inline uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return SEC(now.tv_sec) + now.tv_nsec;
}

static inline const char *setting(const char *name)
{
	return getenv(name) ?: "";
}

static inline uint64_t setting_number(const char *name)
{
	return strtoull(setting(name), NULL, 10);
}

static inline void *zeroed(size_t count, size_t size)
{
	void *memory = calloc(count, size);

	MUST(memory);
	return memory;
}
