/* Who opened an endpoint, as the kernel told its daemon, and who may send to one. Users and groups
 * have the same numbers on every node. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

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

enum { ACCESS_LIST_MAX = 128 };

/* An empty list admits anyone. */
struct access_list {
	uint32_t user_count, count;
	uint32_t ids[ACCESS_LIST_MAX]; /* the users, and then the groups */
};

/* The list must have room. */
static inline void access_list_add(struct access_list *list, uint32_t id, bool is_group)
{
	uint32_t at = is_group ? list->count : list->user_count++;

	memmove(&list->ids[at + 1], &list->ids[at], (list->count++ - at) * sizeof(id));
	list->ids[at] = id;
}
