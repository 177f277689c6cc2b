/* The endpoints that one endpoint has talked to, found by address or by index. */
#pragma once

#include "provider/base/name.h"
#include "provider/resources/av.h"

#include <uthash.h>

struct peer {
	struct xport_addr addr; /* never changes, so that all goes by one flow and stays in order */
	uint64_t holder;	/* its incarnation; for a plain address, 0 until it has sent */
	int error;		/* nothing more can be sent to it */
	bool is_gone;		/* nothing may wait for it either */
	bool has_gap; /* a record of its was dropped, so later ones would be out of order */
	bool write_was_refused; /* a piece of the write that is arriving */

	/* The outbox's. */
	struct op *ordered, *bulk;
	struct peer *prev_blocked, *next_blocked;

	/* Eager bytes that it has not returned, that were sent since asking, and that we owe. */
	size_t credit_used, credit_unasked, credit_owed;

	fi_addr_t index;
	uint64_t index_as_of; /* the vector's count of changes */
	unsigned holds;
	struct peer *next_plain;
	struct identity identity;
	UT_hash_handle hh;
};

struct peers {
	struct xport *xport;
	struct av *av;
	struct xport_addr self;
	struct peer *by_identity; /* hash table of them all */
	struct peer *plain;	  /* those with no incarnation in their address */
	struct peer *last_sender;
	struct peer **by_index; /* a cache of the vector, which holds what it points to */
	size_t index_count;
	uint64_t removals; /* the vector's, when the cache was last emptied */
};

void peers_destroy(struct peers *peers);
int peers_resolve(struct peers *peers, fi_addr_t index, struct peer **peer);
/* The peer that a message or an event names, or NULL. */
struct peer *peers_find(struct peers *peers, const struct xport_addr *addr);
/* The same, but makes one if it can. */
struct peer *peers_meet(struct peers *peers, const struct xport_addr *addr);
/* FI_ADDR_NOTAVAIL if it is not in the vector. */
fi_addr_t peers_index_of(struct peers *peers, struct peer *peer);
/* Gives up a hold. A peer is freed when it is gone and not held. */
void peers_release(struct peers *peers, struct peer *peer);

static inline struct peer *peer_hold(struct peer *peer)
{
	peer->holds++;
	return peer;
}

/* -FI_EINVAL: @index is not in the vector. */
static inline int peers_at(struct peers *peers, fi_addr_t index, struct peer **peer)
{
	if (unlikely(index >= peers->index_count || !peers->by_index[index] ||
		     peers->removals != peers->av->removals))
		return peers_resolve(peers, index, peer);
	*peer = peers->by_index[index];
	return 0;
}

/* NULL if there is no memory. */
static inline struct peer *peers_sender(struct peers *peers, const struct xport_addr *from)
{
	const struct peer *last = peers->last_sender;

	if (unlikely(!last || last->holder != from->incarnation || last->addr.port != from->port))
		peers->last_sender = peers_meet(peers, from);
	return peers->last_sender;
}
