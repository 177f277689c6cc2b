/* Calls that were refused with -EAGAIN, kept so that the descriptor or a WRITABLE event can say
 * when they would go on. Each is filed under what held it back, and is tried again only when that
 * changes, so a look costs nothing for those that still wait. */
#pragma once

#include "libclient/xport.h"
#include "shm/slot_table.h"

#include <stdbool.h>

enum obstacle_kind {
	OBSTACLE_NONE,
	OBSTACLE_SLOT,	 /* a flow's backlog; an event will come for its slot */
	OBSTACLE_MEMORY, /* the endpoint's */
	OBSTACLE_DAEMON, /* there is no attachment */
	OBSTACLE_OTHER,	 /* a fast box, or something rare: tried at every look */
};

struct obstacle {
	enum obstacle_kind kind;
	uint32_t slot;
};

/* Starts zeroed, but for `retry`. */
struct refusals {
	/* Says what would hold the call back now. It must not change the refusals. */
	struct obstacle (*retry)(struct refusals *refusals, const struct xport_addr *to,
				 size_t len);
	struct refusal *table;
	struct refusal *due, *polled, *short_of_memory, *detached;
	struct slot_table by_slot;
	uint64_t looks;
};

/* Returns whether anything is due for a try as a result. */
bool refusals_add(struct refusals *refusals, const struct xport_addr *to, size_t len);
void refusals_remove(struct refusals *refusals, const struct xport_addr *to);
void refusals_clear(struct refusals *refusals);

/* An obstacle may have gone. */
void refusals_note_slot(struct refusals *refusals, uint32_t slot);
void refusals_note_memory(struct refusals *refusals);
void refusals_note_attachment(struct refusals *refusals);

/* Begins a look: what is tried at each becomes due. */
void refusals_begin_look(struct refusals *refusals);
/* Takes out one that would go on now, and gives its address. */
bool refusals_take_cleared(struct refusals *refusals, struct xport_addr *to);
/* Whether any would go on now. Only a new call shows that the program has noticed, and one that has
 * given up makes none, so each counts for a few rounds of looks and no longer. */
bool refusals_remind(struct refusals *refusals);

static inline bool refusals_exist(const struct refusals *refusals)
{
	return refusals->table;
}
