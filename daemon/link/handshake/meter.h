/* A rate limiter for hellos that get no answer, for each user and in all.
 *
 * Each costs curve arithmetic and an entry in the kernel's neighbour table, and one user can name
 * thousands of dead addresses. An answer refunds the cost, so live peers are met as fast as they
 * reply. Users take turns, and a user's first tries go before its repeats. */
#pragma once

#include "daemon/link/handshake/token_bucket.h"

#include <sys/queue.h>

/* One caller's place in the meter. All zero is one that is not waiting. */
struct meter_entry {
	TAILQ_ENTRY(meter_entry) in_queue;
	struct meter_user *waits_with;
	uint8_t level;
	bool granted;
};

struct meter {
	struct token_bucket bucket;
	TAILQ_HEAD(, meter_user) users;
	size_t waiting;
	uint64_t due_ns;
};

void meter_init(struct meter *meter);
/* Once no entry waits. */
void meter_free(struct meter *meter);

/* Whether a hello may leave now, after @tries unanswered ones. If not, ask again once
 * meter_grant() has returned @entry; or after a pause, if it had no memory to wait. */
bool meter_admit(struct meter *meter, struct meter_entry *entry, uint64_t user, unsigned tries,
		 uint64_t now_ns);
void meter_cancel(struct meter *meter, struct meter_entry *entry);
/* The peer has answered, so these @tries were not wasted. */
void meter_refund(struct meter *meter, uint64_t user, unsigned tries);
/* The next entry whose turn has come, or NULL. */
struct meter_entry *meter_grant(struct meter *meter, uint64_t now_ns);
/* How many of @user's entries wait. */
size_t meter_backlog(const struct meter *meter, uint64_t user);

static inline bool meter_holds(const struct meter_entry *entry)
{
	return entry->waits_with;
}

/* When meter_grant() is next needed. */
static inline uint64_t meter_deadline(const struct meter *meter)
{
	return meter->waiting ? meter->due_ns : NEVER;
}
