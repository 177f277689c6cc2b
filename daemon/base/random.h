/* Unpredictable numbers from the kernel. */
#pragma once

#include <stdint.h>
#include <sys/random.h>

/* Never 0. */
static inline uint64_t random_id(void)
{
	uint64_t id = 0;

	while (getrandom(&id, sizeof(id), 0) < 0 || !id)
		;
	return id;
}
