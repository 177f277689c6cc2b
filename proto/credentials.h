/* Who opened an endpoint, as the kernel told its daemon. Users and groups have the same numbers on
 * every node. */
#pragma once

#include <stdint.h>

/* As many as leave an offer within the smallest packet. */
enum { CREDENTIALS_GROUPS_MAX = 64 };

struct credentials {
	uint32_t uid;
	uint32_t group_count;
	uint32_t groups[CREDENTIALS_GROUPS_MAX]; /* the primary one first */
};

/* Where a user is optional it is kept as a *user tag*: 0 for none, or else the uid plus one. */
static inline uint32_t user_tag(uint32_t uid)
{
	return uid + 1;
}
