/* What each user holds. Memory for sending and for receiving is counted apart, or a user's queued
 * messages could use up the very memory that they need to be delivered. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <uthash.h>

struct user {
	uid_t uid;
	uint64_t connections, endpoints, out_flows, in_flows;
	uint64_t send_bytes, receive_bytes;
	uint64_t next_box_ns;
	unsigned references;
	UT_hash_handle hh;
};

/* NULL: no memory. */
struct user *user_hold(struct user **users, uid_t uid);
void user_drop(struct user **users, struct user *user);

/* The part of @quota that large requests may use. The rest keeps small flows moving. */
static inline uint64_t quota_for_large(uint64_t quota)
{
	return quota - quota / 8;
}
