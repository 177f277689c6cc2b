/* The responder's half of a handshake.
 *
 * A hello can be replayed, so answering one changes no link. It only leaves a *half-open*
 * handshake, in a bounded table, which takes effect when a packet arrives under its keys. Hellos
 * that lead to no such packet get a bounded share of the daemon's time. */
#pragma once

#include "daemon/link/handshake/handshaker.h"
#include "daemon/link/handshake/token_bucket.h"

enum { HALF_OPEN_BUCKETS = 1024 };

/* Each has its own share, so that a flood of one kind does not keep out the others. */
enum source_class { SOURCE_PEER, SOURCE_UNKNOWN, SOURCE_SUSPECT, SOURCE_CLASSES };

struct responder;

/* Fills in the features and rails of @ours, for the link between @ends, and the connection if this
 * is a rekey. False: the hello gets no answer. */
typedef bool responder_greet_fn(struct responder *responder, const struct ends *ends,
				const struct greeting *theirs, struct greeting *ours);

struct responder {
	struct handshaker *handshaker;
	struct rail *home;
	responder_greet_fn *greet;
	struct token_bucket shares[SOURCE_CLASSES];
	size_t count;
	TAILQ_HEAD(, half_open) by_age;
	LIST_HEAD(, half_open) by_hello[HALF_OPEN_BUCKETS];
};

void responder_init(struct responder *responder, struct handshaker *handshaker, struct rail *home,
		    responder_greet_fn *greet);
/* @is_peer: this node has a link to the address that it came from. */
void responder_on_hello(struct responder *responder, const struct arrival *arrival,
			const struct header *header, struct slice body, bool is_peer,
			uint64_t now_ns);
/* An authentic packet came under @session, which is half open. */
void responder_confirm(struct responder *responder, struct session *session, uint64_t now_ns,
		       struct handshake_result *result);

/* Forgets the half-open handshakes that have run out by @now_ns; with NEVER, all of them. */
void responder_expire(struct responder *responder, uint64_t now_ns);
uint64_t responder_deadline(const struct responder *responder);
