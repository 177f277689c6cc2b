#include "daemon/drivers/dapl/memory.h"

#include "daemon/base/util.h"
#include "daemon/drivers/dapl/status.h"

#include <sys/mman.h>

struct slab {
	SLIST_ENTRY(slab) entry;
	struct region region;
	struct buffer buffers[];
};

DAT_RETURN region_create(struct region *region, const struct zone *zone, size_t size, bool exposed)
{
	void *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (base == MAP_FAILED)
		return STATUS_NO_MEMORY;
	/* After a fork, an older kernel would leave the device with the child's pages. */
	madvise(base, size, MADV_DONTFORK);

	struct region made = { .base = base, .size = size };
	DAT_MEM_PRIV_FLAGS access = DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG |
				    (exposed ? DAT_MEM_PRIV_REMOTE_WRITE_FLAG : 0);
	DAT_VLEN registered_size;
	DAT_VADDR registered_address;
	DAT_RETURN status = dat_lmr_create(
		zone->ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){ .for_va = base }, size,
		zone->pz, access, DAT_VA_TYPE_VA, &made.lmr, &made.local_key, &made.remote_key,
		&registered_size, &registered_address);
	if (status) {
		munmap(base, size);
		return status;
	}
	*region = made;
	return DAT_SUCCESS;
}

void region_destroy(struct region *region)
{
	if (!region->base)
		return;
	dat_lmr_free(region->lmr);
	munmap(region->base, region->size);
	region->base = NULL;
}

void pool_init(struct pool *pool, const struct zone *zone, const struct dapl_config *config,
	       size_t buffer_size)
{
	*pool = (struct pool){ .zone = zone,
			       .config = config,
			       .stride = roundup(buffer_size, config->buffer_alignment) };
	STAILQ_INIT(&pool->free);
}

DAT_RETURN pool_grow(struct pool *pool)
{
	const struct dapl_config *config = pool->config;
	uint64_t step = pool->count ? config->free_list_inc : config->free_list_num;
	size_t count = MIN(step, config->free_list_max - pool->count);
	if (!count)
		return DAT_SUCCESS;

	struct slab *slab = malloc(sizeof(*slab) + count * sizeof(struct buffer));
	if (!slab)
		return STATUS_NO_MEMORY;
	DAT_RETURN status = region_create(&slab->region, pool->zone, count * pool->stride, false);
	if (status) {
		free(slab);
		return status;
	}
	SLIST_INSERT_HEAD(&pool->slabs, slab, entry);
	for (size_t i = 0; i < count; i++) {
		slab->buffers[i] = (struct buffer){ .pool = pool,
						    .region = &slab->region,
						    .bytes = slab->region.base + i * pool->stride };
		pool_give(&slab->buffers[i]);
	}
	pool->count += count;
	return DAT_SUCCESS;
}

struct buffer *pool_take(struct pool *pool)
{
	struct buffer *buffer = pool_peek(pool);

	STAILQ_REMOVE_HEAD(&pool->free, entry);
	return buffer;
}

void pool_give(struct buffer *buffer)
{
	/* The latest is the likeliest to be in the cache. */
	STAILQ_INSERT_HEAD(&buffer->pool->free, buffer, entry);
}

void pool_destroy(struct pool *pool)
{
	for (struct slab *slab; (slab = SLIST_FIRST(&pool->slabs));) {
		SLIST_REMOVE_HEAD(&pool->slabs, entry);
		region_destroy(&slab->region);
		free(slab);
	}
}
