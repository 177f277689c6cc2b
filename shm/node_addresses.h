/* The addresses that mean this node, which the daemon shows in each segment. With them the library
 * keeps one flow, and so one order, for all names of a local port. */
#pragma once

#include "shm/word.h"

#include <string.h>

enum { NODE_ADDRESSES_MAX = 32 };

struct node_addresses {
	uint32_t count;
	uint16_t first_is_reachable; /* by other nodes */
	uint16_t has_loopback_net;   /* all of 127.0.0.0/8 */
	uint8_t ips[NODE_ADDRESSES_MAX][16];
};

/* A sequence lock, which only the daemon writes. */
struct shared_node_addresses {
	word32 sequence; /* odd during a change */
	struct node_addresses value;
};

static inline void node_addresses_publish(struct shared_node_addresses *shared,
					  const struct node_addresses *value)
{
	uint32_t sequence = load_relaxed(&shared->sequence) | 1;

	store_relaxed(&shared->sequence, sequence);
	/* Pairs with the fence in node_addresses_refresh(): it sees the odd number or no change. */
	atomic_thread_fence(memory_order_release);
	shared->value = *value;
	store_release(&shared->sequence, sequence + 1);
}

/* Brings @copy, which was made at *@sequence, up to date. During a change it stays as it is. */
static inline void node_addresses_refresh(struct node_addresses *copy, uint32_t *sequence,
					  const struct shared_node_addresses *shared)
{
	uint32_t seen = load_acquire(&shared->sequence);

	if (seen == *sequence || seen % 2)
		return;

	struct node_addresses value = shared->value;
	atomic_thread_fence(memory_order_acquire);
	if (load_relaxed(&shared->sequence) != seen || value.count > NODE_ADDRESSES_MAX)
		return;
	*copy = value;
	*sequence = seen;
}

static inline bool ip_is_in_loopback_net(const uint8_t ip[16])
{
	return !memcmp(ip, (const uint8_t[]){ [10] = 0xff, [11] = 0xff, [12] = 127 }, 13);
}

static inline bool node_addresses_include(const struct node_addresses *all, const uint8_t ip[16])
{
	for (uint32_t i = 0; i < all->count; i++)
		if (!memcmp(all->ips[i], ip, sizeof(all->ips[i])))
			return true;
	return all->has_loopback_net && ip_is_in_loopback_net(ip);
}
