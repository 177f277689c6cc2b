/* A pool of equal packet buffers, registered with the device where it needs that. Each packet
 * starts on a cache line and has room before it for the provider's prefix. */
#pragma once

#include <rdma/fi_domain.h>
#include <stdint.h>

struct pool {
	uint8_t *first_packet;
	size_t stride;
	void *descriptor;
	struct fid_mr *registration;
	void *memory;
	size_t size;
};

/* Returns 0 or a negative libfabric error. @pool starts zeroed, and needs closing either way. */
int pool_open(struct pool *pool, struct fid_domain *domain, const struct fi_info *info,
	      size_t count, size_t packet_max);
/* Comes after the endpoint is closed: until then the device may use the memory. */
void pool_close(struct pool *pool);

static inline uint8_t *pool_packet(const struct pool *pool, size_t index)
{
	return pool->first_packet + index * pool->stride;
}
