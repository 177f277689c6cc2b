#include "provider/transfer/peer.h"

#include <stdlib.h>
#include <utlist.h>

static bool enter(struct peers *peers, struct peer *peer)
{
	HASH_ADD_BYHASHVALUE(hh, peers->by_identity, identity, sizeof(peer->identity),
			     identity_hash(peer->identity), peer);
	return peer->hh.tbl;
}

static struct peer *with_identity(const struct peers *peers, struct identity identity)
{
	struct peer *peer;

	HASH_FIND_BYHASHVALUE(hh, peers->by_identity, &identity, sizeof(identity),
			      identity_hash(identity), peer);
	return peer;
}

/* A peer that was named by host and port is whoever first answers from there. */
static struct peer *holder_of_plain_name(struct peers *peers, const struct xport_addr *from)
{
	for (struct peer *peer = peers->plain; peer; peer = peer->next_plain) {
		if (!peer->holder && !peer->is_gone &&
		    xport_addr_match(peers->xport, &peer->addr, from) > 0)
			peer->holder = from->incarnation;
		if (peer->holder == from->incarnation)
			return peer;
	}
	return NULL;
}

static struct peer *with_plain_name(const struct peers *peers, const struct xport_addr *name)
{
	for (struct peer *peer = peers->by_identity; peer; peer = peer->hh.next)
		if (!xport_addr_compare(&peer->addr, name) ||
		    (!peer->is_gone && xport_addr_match(peers->xport, name, &peer->addr) > 0))
			return peer;
	return NULL;
}

struct peer *peers_find(struct peers *peers, const struct xport_addr *addr)
{
	if (!addr->incarnation)
		return with_plain_name(peers, addr);
	return with_identity(peers, identity_of(addr)) ?: holder_of_plain_name(peers, addr);
}

SLOW_PATH struct peer *peers_meet(struct peers *peers, const struct xport_addr *addr)
{
	struct peer *peer = peers_find(peers, addr);

	if (peer)
		return peer;
	peer = malloc(sizeof(*peer));
	if (!peer)
		return NULL;
	*peer = (struct peer){ .addr = *addr,
			       .identity = identity_of(addr),
			       .holder = addr->incarnation,
			       .index = FI_ADDR_NOTAVAIL };
	if (!enter(peers, peer)) {
		free(peer);
		return NULL;
	}
	if (!addr->incarnation)
		LL_PREPEND2(peers->plain, peer, next_plain);
	/* A peer that could die unnoticed would leave its receives waiting for ever. */
	peer->error = xport_watch(peers->xport, addr);
	peer->is_gone = peer->error;
	return peer;
}

void peers_release(struct peers *peers, struct peer *peer)
{
	if (--peer->holds || !peer->is_gone)
		return;
	if (peers->last_sender == peer)
		peers->last_sender = NULL;
	if (!peer->addr.incarnation)
		LL_DELETE2(peers->plain, peer, next_plain);
	xport_unwatch(peers->xport, &peer->addr);
	xport_reset(peers->xport, &peer->addr);
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the table holds the peer. */
	HASH_DEL(peers->by_identity, peer);
	free(peer);
}

static void empty_cache(struct peers *peers)
{
	for (size_t i = 0; i < peers->index_count; i++) {
		if (peers->by_index[i])
			peers_release(peers, peers->by_index[i]);
		peers->by_index[i] = NULL;
	}
	peers->removals = peers->av->removals;
}

static bool widen_cache(struct peers *peers, size_t count)
{
	struct peer **wider = reallocarray(peers->by_index, count, sizeof(*wider));

	if (!wider)
		return false;
	memset(wider + peers->index_count, 0, (count - peers->index_count) * sizeof(*wider));
	peers->by_index = wider;
	peers->index_count = count;
	return true;
}

SLOW_PATH int peers_resolve(struct peers *peers, fi_addr_t index, struct peer **peer)
{
	const struct xport_addr *addr = av_get(peers->av, index);

	if (!addr)
		return -FI_EINVAL;
	if (peers->removals != peers->av->removals)
		empty_cache(peers);
	if (index >= peers->index_count && !widen_cache(peers, peers->av->capacity))
		return -FI_ENOMEM;
	*peer = peers_meet(peers, addr);
	if (!*peer)
		return -FI_ENOMEM;
	peers->by_index[index] = peer_hold(*peer);
	return 0;
}

SLOW_PATH fi_addr_t peers_index_of(struct peers *peers, struct peer *peer)
{
	if (peer->index_as_of != peers->av->changes) {
		peer->index = av_find(peers->av, peers->xport, &peer->addr);
		peer->index_as_of = peers->av->changes;
	}
	return peer->index;
}

void peers_destroy(struct peers *peers)
{
	struct peer *peer = peers->by_identity;

	HASH_CLEAR(hh, peers->by_identity);
	for (struct peer *next; peer; peer = next) {
		next = peer->hh.next;
		free(peer);
	}
	free(peers->by_index);
}
