#include "daemon/drivers/fabric/pool.h"

#include "daemon/base/util.h"

#include <errno.h>
#include <sys/mman.h>

int pool_open(struct pool *pool, struct fid_domain *domain, const struct fi_info *info,
	      size_t count, size_t packet_max)
{
	size_t head_room = roundup(info->ep_attr->msg_prefix_size, CACHE_LINE);

	pool->stride = head_room + roundup(packet_max, CACHE_LINE);
	pool->size = count * pool->stride;

	void *memory =
		mmap(NULL, pool->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		return -errno;
	pool->memory = memory;
	pool->first_packet = (uint8_t *)memory + head_room;
	if (!(info->domain_attr->mr_mode & FI_MR_LOCAL))
		return 0;
	/* Or after a fork our next write would move us to a copy that the device does not see. */
	if (madvise(memory, pool->size, MADV_DONTFORK) < 0)
		return -errno;

	int error = fi_mr_reg(domain, memory, pool->size, FI_SEND | FI_RECV, 0, 0, 0,
			      &pool->registration, NULL);
	if (!error)
		pool->descriptor = fi_mr_desc(pool->registration);
	return error;
}

void pool_close(struct pool *pool)
{
	if (pool->registration)
		fi_close(&pool->registration->fid);
	if (pool->memory)
		munmap(pool->memory, pool->size);
}
