#include "libclient/feed/slots.h"

#include <errno.h>
#include <stdlib.h>

struct closed_slot {
	struct feed_slot *slot;
	uint32_t index;
	STAILQ_ENTRY(closed_slot) in_closed;
};

void feed_slots_init(struct feed_slots *all, struct connection *connection)
{
	*all = (struct feed_slots){ .connection = connection };
	STAILQ_INIT(&all->closed);
}

static void forget_oldest_closed(struct feed_slots *all)
{
	struct closed_slot *closed = STAILQ_FIRST(&all->closed);

	STAILQ_REMOVE_HEAD(&all->closed, in_closed);
	free(closed);
}

void feed_slots_clear(struct feed_slots *all)
{
	while (!STAILQ_EMPTY(&all->closed))
		forget_oldest_closed(all);
	slot_table_clear(&all->members);
	all->count = 0;
}

struct feed_member *feed_slots_find(const struct feed_slots *all, uint32_t index, uint32_t serial)
{
	struct feed_member *member = slot_table_get(&all->members, index);

	return member && load_relaxed(&member->slot->serial) == serial ? member : NULL;
}

void feed_slots_announce(struct feed_slots *all)
{
	all->has_news = true;
	waiter_wake_all(all->connection->waiter);
}

void feed_member_init(struct feed_member *member, struct feed_slots *all,
		      const struct feed_request *request)
{
	*member = (struct feed_member){ &all->none, all, .request = *request };
}

int feed_member_open(struct feed_member *member)
{
	struct feed_slots *all = member->all;
	struct attachment *attachment = all->connection->attachment;
	const struct closed_slot *closed = STAILQ_FIRST(&all->closed);
	bool reuses = closed && load_acquire(&closed->slot->freed) == closed->slot->serial;
	uint32_t index = reuses ? closed->index : all->count;

	if (index == FEED_SLOTS)
		return -ETOOMANYREFS;

	struct slot_pair *slots = attachment_slot(attachment, index);
	if (!slots || slot_table_put(&all->members, index, member) < 0)
		return -ENOMEM;
	if (reuses)
		forget_oldest_closed(all);
	else
		store_release(&attachment->segment->feed_slot_count, ++all->count);

	struct feed_slot *slot = &slots->feed;
	memset(&slot->request, 0, sizeof(*slot) - offsetof(struct feed_slot, request));
	slot->request = member->request;
	store_relaxed(&slot->report_at, UINT64_MAX);
	word_raise(&slot->serial);
	member->slot = slot;
	member->index = index;
	feed_member_tell(member);
	return 0;
}

void feed_member_close(struct feed_member *member)
{
	struct feed_slots *all = member->all;

	if (!feed_member_has_slot(member))
		return;
	store_release(&member->slot->closing, 1);
	feed_member_tell(member);
	all->members.entries[member->index] = NULL;

	/* With no memory to remember it, the slot is merely not used again. */
	struct closed_slot *closed = malloc(sizeof(*closed));
	if (closed) {
		*closed = (struct closed_slot){ member->slot, member->index };
		STAILQ_INSERT_TAIL(&all->closed, closed, in_closed);
	}
	member->slot = &all->none;
}

void feed_member_tell(const struct feed_member *member)
{
	if (feed_member_has_slot(member))
		attachment_tell(member->all->connection->attachment, RING_FEED_SLOT, member->index);
}

void feed_member_report(const struct feed_member *member)
{
	word_raise(&member->slot->reports);
	feed_member_tell(member);
}
