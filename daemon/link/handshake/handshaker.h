/* What both halves of a handshake work from: who this node is, its cluster keys, and the table of
 * sessions. Handshakes know no link; they end in a struct handshake_result. */
#pragma once

#include "daemon/base/rail.h"
#include "daemon/crypto/key.h"
#include "daemon/link/handshake/bad_sources.h"
#include "daemon/link/handshake/counters.h"
#include "daemon/link/handshake/random.h"
#include "daemon/link/handshake/session.h"

#define WRONG_VERSION "it speaks another version of the protocol"
#define LINK_LOCAL "a link-local address names no interface; use a global or unique local one"

struct handshake_key {
	struct cluster_key key;
	struct noise start;
};

struct handshaker {
	uint64_t node_id;
	bool encrypt;
	struct mesh_random *random;
	struct handshake_key *keys; /* the first is offered */
	size_t key_count;
	uint64_t serial; /* rises with each welcome and connection, to order them */
	struct handshake_counters counters;
	struct bad_sources bad_sources;
	struct sessions sessions;
};

struct handshake_result {
	struct session *session; /* now the caller's */
	bool initiated;		 /* by this node */
	struct ends ends;	 /* of the link that it is for */
	struct greeting ours, theirs;
	uint64_t rtt_guess_ns;
	uint64_t serial; /* of our welcome */
};

/* Copies the keys. Returns 1 if they differ from those before, 0 if not, or -ENOMEM. */
int handshaker_set_keys(struct handshaker *handshaker, const struct cluster_key *keys,
			size_t count);
void handshaker_free(struct handshaker *handshaker);
/* The place in the list of the key that @session came from, or -1 if it has been removed. */
int handshaker_key_index(const struct handshaker *handshaker, const struct session *session);
/* Counts a packet from @from in @counter, and in the table of bad sources. */
void handshaker_refuse(struct handshaker *handshaker, const struct ip *from, uint64_t *counter,
		       const char *cause, uint64_t now_ns);

static inline const struct greeting *handshake_welcome(const struct handshake_result *result)
{
	return result->initiated ? &result->theirs : &result->ours;
}

static inline bool handshake_is_rekey(const struct handshake_result *result)
{
	return result->ours.connection == result->theirs.connection;
}
