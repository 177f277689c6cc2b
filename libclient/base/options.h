/* The public structs of options each begin with their size, so that they can grow. */
#pragma once

#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

enum { OPTIONS_SIZE_MAX = 4096 };

/* Copies over the defaults in @to. The caller may have been built against a shorter or a longer
 * struct, or have given NULL. */
static inline int options_copy(void *to, size_t size, const void *given)
{
	if (!given)
		return 0;

	size_t given_size = *(const size_t *)given;
	if (given_size < sizeof(given_size) || given_size > OPTIONS_SIZE_MAX)
		return -EINVAL;
	for (size_t at = size; at < given_size; at++)
		if (((const uint8_t *)given)[at])
			return -EINVAL;
	memcpy(to, given, MIN(given_size, size));
	return 0;
}
