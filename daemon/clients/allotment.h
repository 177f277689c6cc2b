/* An allotment is the prefix of a pool that may have pages, charged to a user. It grows in steps,
 * and is trimmed back to what was wanted lately. A *lease* is one that a client allocates from. */
#pragma once

#include "shm/grant.h"
#include "shm/pool.h"

struct config;

struct allotment {
	int fd;
	uint64_t file_offset; /* of offset 0 of the arena */
	struct extent whole;
	uint64_t *granted;	  /* a size, in the ledger */
	uint64_t *account;	  /* the user's */
	uint64_t floor;		  /* never charged less */
	uint64_t keep, trim_from; /* a trim under way works down from the second to the first */
};

/* Charges what the ledger says is granted. */
void allotment_start(struct allotment *allotment);
void allotment_end(struct allotment *allotment);
/* Returns whether at least @size is granted now. */
bool allotment_grow(struct allotment *allotment, uint64_t size, const struct config *config,
		    bool is_large);
/* Begins a trim if much more than @wanted is granted, or in any case if @thorough. */
void allotment_plan_trim(struct allotment *allotment, uint64_t wanted, bool thorough,
			 const struct config *config);
/* Frees pages in the holes of @live, for a bounded time. */
void allotment_trim(struct allotment *allotment, const struct pool *live);
/* Frees the pages of @extent of the arena. */
void allotment_punch(const struct allotment *allotment, struct extent extent);

static inline bool allotment_is_trimming(const struct allotment *allotment)
{
	return allotment->trim_from > allotment->keep;
}

struct lease {
	struct allotment allotment;
	struct grant *grant; /* NULL once the client has no more to say */
	uint32_t round;
	/* Takes the client's fragments out of @live. False: it could not. */
	bool (*mark_live)(struct lease *lease, struct pool *live);
};

void lease_start(struct lease *lease, const struct config *config);
/* Grants what the client asks for. Returns false if that had to be refused. */
bool lease_serve(struct lease *lease, const struct config *config);
/* Ends a round. The client must be woken, as it may be waiting on a request of that round. */
void lease_plan_trim(struct lease *lease, bool thorough, const struct config *config);
void lease_trim(struct lease *lease);
