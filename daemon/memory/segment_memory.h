/* The daemon's mapping of one endpoint's segment, and the two pools in it. */
#pragma once

#include "daemon/base/jobs.h"
#include "daemon/memory/receive_pool.h"
#include "daemon/memory/send_pool.h"
#include "daemon/state/records.h"

/* Other modules may use the first five fields. */
struct segment_memory {
	struct segment *segment;
	struct segment_map map;
	struct arena send_arena;
	struct send_pool send;
	struct receive_pool receive;

	const struct endpoint_record *record;
	bool has_client, is_unused;
	uint64_t shed_from; /* in the two arenas */
};

static inline uint64_t segment_size(const struct endpoint_record *record)
{
	return SEGMENT_HEAD_BYTES + 2 * record->arena_size;
}

/* @memory starts zeroed, and is closed even if this fails. @fd stays the caller's. */
int segment_memory_open(struct segment_memory *memory, int fd, struct endpoint_record *record,
			struct user *user, struct reclaimable *owner, const struct config *config);
/* Takes @fd, which may be -1. Most pages are unmapped and freed on the thread of @closer. */
void segment_memory_close(struct segment_memory *memory, int fd, struct job_queue *closer);
/* Its incoming flows must be gone. */
void segment_memory_lose_client(struct segment_memory *memory);
/* From then on frees all but what the client has queued, or with @everything that too. Freeing a
 * gigabyte takes long, so it goes on for a bounded time, and returns whether there is more to do.
 */
bool segment_memory_shed(struct segment_memory *memory, bool everything);
/* Bytes charged to the user's quota, but for an unused reserve. */
uint64_t segment_memory_charged(const struct segment_memory *memory);

void segment_memory_end_round(struct segment_memory *memory, bool thorough);
/* Returns whether there is more to do. */
bool segment_memory_trim(struct segment_memory *memory);
