#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>
#include <time.h>

#define CONTAINER(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define LENGTH(array) (sizeof(array) / sizeof(*(array)))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
/* A call on the path of a small message is built with all that it calls inlined, but for these. */
#define FAST_PATH __attribute__((flatten))
#define SLOW_PATH __attribute__((noinline))

static inline uint64_t now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* A negative timeout never ends. */
static inline uint64_t deadline_after(int timeout_ms)
{
	return timeout_ms < 0 ? UINT64_MAX : now_us() + timeout_ms * UINT64_C(1000);
}

/* What is left until @deadline_us, as poll() takes it. */
static inline int timeout_until(uint64_t deadline_us)
{
	uint64_t at_us = now_us();

	return deadline_us == UINT64_MAX
		       ? -1
		       : (int)howmany(deadline_us - MIN(at_us, deadline_us), 1000);
}
