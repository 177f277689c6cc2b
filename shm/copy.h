/* Copies of messages, into and out of memory that another core is using. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Both are for more than 64 bytes. The second writes past the cache, where it can. */
void copy_long(void *to, const void *from, size_t len);
void copy_uncached(void *to, const void *from, size_t len);

static inline void copy_both_ends(uint8_t *to, const uint8_t *from, size_t len, size_t piece)
{
	memcpy(to, from, piece);
	memcpy(to + len - piece, from + len - piece, piece);
}

static inline void copy_message(void *to, const void *from, size_t len)
{
	if (len - 8 <= 8)
		copy_both_ends(to, from, len, 8);
	else if (len - 16 <= 16)
		copy_both_ends(to, from, len, 16);
	else if (len - 32 <= 32)
		copy_both_ends(to, from, len, 32);
	else if (len > 64)
		copy_long(to, from, len);
	else if (len)
		memcpy(to, from, len);
}
