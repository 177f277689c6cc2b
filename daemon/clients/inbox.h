/* The memory in which one client receives. Small fragments and large ones have a pool each. The
 * large pool holds only fragments that go with their messages, so no idle flow can leave that pool
 * in useless pieces, and no large message can take what the small flows need. */
#pragma once

#include "daemon/clients/allotment.h"
#include "daemon/clients/ledger.h"
#include "daemon/clients/sink.h"

struct inbox_pool {
	struct pool pool;
	struct allotment allotment;
	uint64_t wanted; /* this round */
};

struct inbox {
	struct sink_supply supply;
	const struct config *const *config;
	struct inbox_pool small, large;
	uint64_t small_max; /* the longest fragment that counts as small */
};

/* @place gives the file, the arena's offset in it and the account. */
int inbox_open(struct inbox *inbox, struct arena arena, struct allotment place,
	       struct client_record *record, const struct config *const *config);
void inbox_close(struct inbox *inbox);
/* Takes the fragments that an earlier daemon gave to @record. */
int inbox_reclaim(struct inbox *inbox, const struct sink_record *record);
/* The longest message that can ever be granted. */
uint64_t inbox_message_max(const struct inbox *inbox);

void inbox_plan_trim(struct inbox *inbox, bool thorough);
/* Returns whether there is more to do. */
bool inbox_trim(struct inbox *inbox);
