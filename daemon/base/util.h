/* Units and small idioms that the whole daemon uses. */
#pragma once

#include "shm/word.h"

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/time.h>
#include <unistd.h>

#define USEC(n) (UINT64_C(1000) * (n))
#define MSEC(n) (UINT64_C(1000000) * (n))
#define SEC(n) (UINT64_C(1000000000) * (n))
#define NEVER UINT64_MAX

#define KIB(n) ((uint64_t)(n) << 10)
#define MIB(n) ((uint64_t)(n) << 20)
#define GIB(n) ((uint64_t)(n) << 30)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define AUTO_CLOSE __attribute__((cleanup(close_if_valid)))
#define AUTO_FREE __attribute__((cleanup(free_pointee)))

static inline void close_if_valid(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

static inline void free_pointee(void *pointer)
{
	free(*(void **)pointer);
}

static inline struct timeval timeval_of(uint64_t ns)
{
	return (struct timeval){ (time_t)(ns / SEC(1)), (suseconds_t)(ns % SEC(1) / USEC(1)) };
}

static inline int take_fd(int *fd)
{
	int taken = *fd;
	*fd = -1;
	return taken;
}
