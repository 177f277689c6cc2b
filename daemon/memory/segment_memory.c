#include "daemon/memory/segment_memory.h"

#include "daemon/base/util.h"
#include "daemon/config/config.h"
#include "shm/clock.h"

#include <errno.h>

/* A client could lay out its fragments to make marking them take minutes. */
#define MARK_TIME_NS MSEC(10)

static bool mark_live(struct send_pool *pool, struct pool *live)
{
	struct segment_memory *memory = CONTAINER_OF(pool, struct segment_memory, send);
	uint64_t deadline_ns = clock_now_ns() + MARK_TIME_NS;

	for (uint32_t i = 0; i < SEGMENT_SLOTS; i++) {
		const struct slot_pair *slots = segment_slot(&memory->map, i);
		if (!slots)
			return false;

		const struct out_slot *slot = &slots->out;

		if (!load_acquire(&slot->use.serial))
			break;
		if (slot_in_use(&slot->use) &&
		    (clock_now_ns() > deadline_ns ||
		     !queue_mark_live(&slot->queue, memory->record->arena_size, live)))
			return false;
	}
	return true;
}

int segment_memory_open(struct segment_memory *memory, int fd, struct endpoint_record *record,
			struct user *user, struct reclaimable *owner, const struct config *config)
{
	struct pool_place place = { .config = config,
				    .fd = fd,
				    .file_offset = SEGMENT_HEAD_BYTES,
				    .whole.size = record->arena_size,
				    .granted = &record->send_granted,
				    .floor =
					    MIN(record->send_granted,
						round_up_to(config->shm.pool_initial, BLOCK_BYTES)),
				    .user = user,
				    .resource = RESOURCE_SEND_BYTES };

	if (segment_map_open(&memory->map, fd) < 0)
		return -ENOMEM;
	memory->segment = memory->map.segment;
	memory->send_arena = segment_send_arena(fd, record->arena_size);
	memory->record = record;
	memory->has_client = true;
	send_pool_open(&memory->send, &place, &memory->segment->grant, mark_live, owner);

	struct arena arena = segment_receive_arena(fd, record->arena_size);
	place.file_offset += record->arena_size;
	place.floor = 0;
	place.resource = RESOURCE_RECEIVE_BYTES;
	return receive_pool_open(&memory->receive, arena, place, &record->small_granted,
				 &record->large_granted);
}

void segment_memory_close(struct segment_memory *memory, int fd, struct job_queue *closer)
{
	struct region slots = memory->map.more_slots;

	receive_pool_close(&memory->receive);
	send_pool_close(&memory->send);
	arena_destroy(&memory->send_arena);
	memory->map.more_slots.mapped = 0; /* those may be tens of thousands of pages */
	segment_map_close(&memory->map);
	job_queue_close_mapped(closer, fd, slots.base, slots.mapped);
}

void segment_memory_lose_client(struct segment_memory *memory)
{
	memory->has_client = false;
	send_pool_lose_writer(&memory->send);
	/* Only what it was granted for sending may stay, whatever else it has touched. */
	memory->shed_from = memory->record->send_granted;
	send_pool_end_round(&memory->send, true);
}

bool segment_memory_shed(struct segment_memory *memory, bool everything)
{
	if (everything && !memory->is_unused)
		memory->shed_from = 0;
	memory->is_unused |= everything;
	if (pool_grant_shed(&memory->send.grant, &memory->shed_from,
			    2 * memory->record->arena_size))
		return true;
	receive_pool_close(&memory->receive);
	return !everything && send_pool_trim(&memory->send);
}

uint64_t segment_memory_charged(const struct segment_memory *memory)
{
	const struct endpoint_record *record = memory->record;

	return memory->send.grant.active +
	       (memory->has_client ? record->small_granted + record->large_granted : 0);
}

void segment_memory_end_round(struct segment_memory *memory, bool thorough)
{
	send_pool_end_round(&memory->send, thorough);
	if (memory->has_client)
		receive_pool_end_round(&memory->receive, thorough);
}

bool segment_memory_trim(struct segment_memory *memory)
{
	bool more = send_pool_trim(&memory->send);

	arena_shrink(&memory->send_arena, memory->send.grant.active, 0);
	return (memory->has_client && receive_pool_trim(&memory->receive)) || more;
}
