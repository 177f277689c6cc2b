/* An endpoint's feed slots. Each publication and subscription has one while a daemon knows it. */
#pragma once

#include "libclient/base/connection.h"
#include "shm/slot_table.h"

struct feed_slots {
	struct connection *connection;
	struct slot_table members;
	uint32_t count;			   /* ever used */
	STAILQ_HEAD(, closed_slot) closed; /* oldest first; the daemon may have yet to free them */
	struct feed_slot none;		   /* stands in while there is no daemon */
	bool has_news;			   /* that a call which gave -EAGAIN may be waiting for */
};

struct feed_member {
	struct feed_slot *slot;
	struct feed_slots *all;
	uint32_t index;
	struct feed_request request;
};

void feed_slots_init(struct feed_slots *all, struct connection *connection);
/* The attachment is lost or closed, and its members have let go of their slots. */
void feed_slots_clear(struct feed_slots *all);
/* The member that has slot @index, if that is in its use @serial; or NULL. */
struct feed_member *feed_slots_find(const struct feed_slots *all, uint32_t index, uint32_t serial);
/* Wakes the calls that wait for a member's state to change. */
void feed_slots_announce(struct feed_slots *all);

/* Starts with no slot. */
void feed_member_init(struct feed_member *member, struct feed_slots *all,
		      const struct feed_request *request);
/* Takes a slot and puts the request to the daemon. There must be an attachment. */
int feed_member_open(struct feed_member *member);
void feed_member_close(struct feed_member *member);
void feed_member_tell(const struct feed_member *member);
/* Has the daemon work out the writer's limit afresh. */
void feed_member_report(const struct feed_member *member);

static inline bool feed_member_has_slot(const struct feed_member *member)
{
	return member->slot != &member->all->none;
}

/* For a slot's counters, which only we write. */
static inline void word_raise(word32 *word)
{
	store_release(word, load_relaxed(word) + 1);
}
