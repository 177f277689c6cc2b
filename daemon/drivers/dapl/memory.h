/* Registered memory: single regions, and the pools of buffers that packets are sent from. */
#pragma once

#include "daemon/config/dapl.h"

#include <dat2/udat.h>
#include <sys/queue.h>

/* Where memory is registered. */
struct zone {
	DAT_IA_HANDLE ia;
	DAT_PZ_HANDLE pz;
};

struct region {
	uint8_t *base; /* NULL: there is none */
	size_t size;
	DAT_LMR_HANDLE lmr;
	DAT_LMR_CONTEXT local_key;
	DAT_RMR_CONTEXT remote_key;
};

/* The memory is zeroed. Peers can write it only if @exposed, and can never read it. */
DAT_RETURN region_create(struct region *region, const struct zone *zone, size_t size, bool exposed);
void region_destroy(struct region *region);

static inline DAT_LMR_TRIPLET region_segment(const struct region *region, const uint8_t *bytes,
					     size_t len)
{
	return (DAT_LMR_TRIPLET){ .virtual_address = (uintptr_t)bytes,
				  .segment_length = (DAT_SEG_LENGTH)len,
				  .lmr_context = region->local_key };
}

struct buffer {
	STAILQ_ENTRY(buffer) entry;
	struct pool *pool;
	const struct region *region;
	uint8_t *bytes;
};

STAILQ_HEAD(buffer_queue, buffer);

/* It grows on demand, as the free_list settings say, and never shrinks. */
struct pool {
	const struct zone *zone;
	const struct dapl_config *config;
	size_t stride;
	uint64_t count;
	struct buffer_queue free;
	SLIST_HEAD(, slab) slabs;
};

void pool_init(struct pool *pool, const struct zone *zone, const struct dapl_config *config,
	       size_t buffer_size);
/* Adds buffers, unless the pool is at its ceiling. */
DAT_RETURN pool_grow(struct pool *pool);
/* The pool must have a free buffer; this is the one that pool_peek() showed. */
struct buffer *pool_take(struct pool *pool);
void pool_give(struct buffer *buffer);
void pool_destroy(struct pool *pool);

static inline struct buffer *pool_peek(const struct pool *pool)
{
	return STAILQ_FIRST(&pool->free);
}
