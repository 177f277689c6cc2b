/* One segment, mapped. It outlives the connection that brought it while flows still refer to it. */
#pragma once

#include "shm/segment.h"
#include "shm/writer.h"

struct attachment {
	struct segment *segment;
	struct segment_map map;
	struct allocator allocator; /* of the arena that we fill */
	struct arena inbound;
	uint64_t number; /* rises with each attachment of the endpoint */
	int socket;	 /* the connection's; -1 once that has ended */
	uint32_t told;
	unsigned references;
};

/* Maps @fd, and returns the first reference, or NULL. */
struct attachment *attachment_open(int fd, uint64_t arena_size, int socket, uint64_t number);
struct attachment *attachment_hold(struct attachment *attachment);
void attachment_drop(struct attachment *attachment);
/* Posts to the daemon's event ring, and wakes the daemon if it sleeps. */
void attachment_tell(struct attachment *attachment, enum ring_event_kind kind, uint32_t slot);

/* NULL: there is no such slot, or it cannot be mapped. */
static inline struct slot_pair *attachment_slot(struct attachment *attachment, uint32_t index)
{
	return segment_slot(&attachment->map, index);
}

/* No daemon knows this segment any more. */
static inline bool attachment_is_lost(const struct attachment *attachment)
{
	return attachment->socket < 0;
}

static inline void attachment_lose(struct attachment *attachment)
{
	attachment->socket = -1;
}
