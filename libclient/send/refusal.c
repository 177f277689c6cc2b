#include "libclient/send/refusal.h"

#include "libclient/base/addr.h"

#include <stdlib.h>
#include <utlist.h>

enum { REMINDER_ROUNDS = 4 };

struct refusal {
	struct xport_addr to;
	size_t len;
	struct obstacle obstacle; /* OBSTACLE_NONE while it is due */
	uint64_t due_since;	  /* a count of looks */
	struct refusal *prev, *next;
	UT_hash_handle hh;
};

static struct refusal **list_for(struct refusals *refusals, struct obstacle obstacle)
{
	switch (obstacle.kind) {
	case OBSTACLE_NONE:
		return &refusals->due;
	case OBSTACLE_SLOT:
		return (struct refusal **)&refusals->by_slot.entries[obstacle.slot];
	case OBSTACLE_MEMORY:
		return &refusals->short_of_memory;
	case OBSTACLE_DAEMON:
		return &refusals->detached;
	default:
		return &refusals->polled;
	}
}

static void unfile(struct refusals *refusals, struct refusal *refusal)
{
	struct refusal **list = list_for(refusals, refusal->obstacle);

	DL_DELETE(*list, refusal);
}

/* Those short of memory are kept shortest first, so that the first to fail speaks for the rest. */
static void file(struct refusals *refusals, struct refusal *refusal, struct obstacle obstacle)
{
	if (obstacle.kind == OBSTACLE_SLOT && obstacle.slot >= refusals->by_slot.capacity &&
	    slot_table_put(&refusals->by_slot, obstacle.slot, NULL) < 0)
		obstacle.kind = OBSTACLE_OTHER;

	struct refusal **list = list_for(refusals, obstacle);
	struct refusal *before = *list ? (*list)->prev : NULL;

	if (obstacle.kind == OBSTACLE_MEMORY && before && refusal->len < (*list)->len)
		before = NULL;
	while (obstacle.kind == OBSTACLE_MEMORY && before && before->len > refusal->len)
		before = before->prev;
	DL_APPEND_ELEM(*list, before, refusal);
	refusal->obstacle = obstacle;
	refusal->due_since = refusals->looks;
}

static void refile(struct refusals *refusals, struct refusal *refusal, struct obstacle obstacle)
{
	unfile(refusals, refusal);
	file(refusals, refusal, obstacle);
}

static void make_due(struct refusals *refusals, struct refusal *const *list)
{
	while (*list)
		refile(refusals, *list, (struct obstacle){ OBSTACLE_NONE });
}

static struct refusal *find(const struct refusals *refusals, const struct xport_addr *to)
{
	struct refusal *refusal;

	HASH_FIND(hh, refusals->table, to, sizeof(*to), refusal);
	return refusal;
}

static void refusal_free(struct refusals *refusals, struct refusal *refusal)
{
	unfile(refusals, refusal);
	HASH_DEL(refusals->table, refusal);
	free(refusal);
}

bool refusals_add(struct refusals *refusals, const struct xport_addr *to, size_t len)
{
	struct refusal *refusal = find(refusals, to);

	if (refusal && refusal->len == len && refusal->obstacle.kind != OBSTACLE_NONE)
		return false;
	if (refusal) {
		unfile(refusals, refusal);
	} else {
		refusal = calloc(1, sizeof(*refusal));
		if (!refusal)
			return false;
		refusal->to = *to;
		HASH_ADD(hh, refusals->table, to, sizeof(*to), refusal);
		if (!refusal->hh.tbl) {
			free(refusal);
			return false;
		}
	}
	refusal->len = len;
	file(refusals, refusal, (struct obstacle){ OBSTACLE_NONE });
	return true;
}

void refusals_remove(struct refusals *refusals, const struct xport_addr *to)
{
	struct refusal *refusal = refusals->table ? find(refusals, to) : NULL;

	if (refusal)
		refusal_free(refusals, refusal);
}

void refusals_clear(struct refusals *refusals)
{
	while (refusals->table)
		refusal_free(refusals, refusals->table);
	slot_table_clear(&refusals->by_slot);
}

void refusals_note_slot(struct refusals *refusals, uint32_t slot)
{
	if (slot < refusals->by_slot.capacity)
		make_due(refusals, list_for(refusals, (struct obstacle){ OBSTACLE_SLOT, slot }));
}

void refusals_note_memory(struct refusals *refusals)
{
	struct refusal *refusal;

	while ((refusal = refusals->short_of_memory)) {
		struct obstacle obstacle = refusals->retry(refusals, &refusal->to, refusal->len);

		if (obstacle.kind == OBSTACLE_MEMORY)
			return;
		refile(refusals, refusal, obstacle);
	}
}

void refusals_note_attachment(struct refusals *refusals)
{
	make_due(refusals, &refusals->detached);
	make_due(refusals, &refusals->short_of_memory);
}

void refusals_begin_look(struct refusals *refusals)
{
	refusals->looks++;
	make_due(refusals, &refusals->polled);
}

static struct refusal *first_cleared(struct refusals *refusals)
{
	struct refusal *refusal;

	while ((refusal = refusals->due)) {
		struct obstacle obstacle = refusals->retry(refusals, &refusal->to, refusal->len);

		if (obstacle.kind == OBSTACLE_NONE)
			break;
		refile(refusals, refusal, obstacle);
	}
	return refusal;
}

bool refusals_take_cleared(struct refusals *refusals, struct xport_addr *to)
{
	struct refusal *refusal = first_cleared(refusals);

	if (!refusal)
		return false;
	*to = refusal->to;
	refusal_free(refusals, refusal);
	return true;
}

bool refusals_remind(struct refusals *refusals)
{
	uint64_t looks_max = REMINDER_ROUNDS * (HASH_COUNT(refusals->table) + UINT64_C(1));
	struct refusal *refusal = first_cleared(refusals);

	if (refusal && refusals->looks - refusal->due_since >= looks_max)
		refusal_free(refusals, refusal);
	return refusal;
}
