#include "provider/resources/region.h"

#include "provider/base/unsupported.h"

#include <stdlib.h>

void regions_init(struct regions *regions, struct progress *progress, int mr_mode)
{
	*regions = (struct regions){ .progress = progress,
				     .by_address = mr_mode & (MR_BASIC | FI_MR_VIRT_ADDR),
				     .chooses_keys = mr_mode & (MR_BASIC | FI_MR_PROV_KEY) };
}

static struct region *with_key(const struct regions *regions, uint64_t key)
{
	struct region *region;

	HASH_FIND(hh, regions->by_key, &key, sizeof(key), region);
	return region;
}

struct region *region_find(const struct regions *regions, uint64_t key, uint64_t address,
			   uint64_t len, uint64_t access)
{
	struct region *region = with_key(regions, key);

	if (!region || (access & ~region->access) || address < region->origin ||
	    len > region->len || address - region->origin > region->len - len)
		return NULL;
	return region;
}

struct region *region_hold(struct region *region)
{
	region->references++;
	return region;
}

void region_release(struct region *region)
{
	if (!--region->references)
		free(region);
}

static int region_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct region *region = CONTAINER(fid, struct region, fid.fid);

	/* A region serves every endpoint of its domain already. */
	if (other->fclass == FI_CLASS_EP)
		return 0;
	if (other->fclass != FI_CLASS_CNTR || flags != FI_REMOTE_WRITE || region->writes)
		return -FI_EINVAL;

	struct counter *counter = CONTAINER(other, struct counter, fid.fid);
	if (counter->waiter.progress != region->regions->progress)
		return -FI_EDOMAIN;
	progress_lock(region->regions->progress);
	region->writes = counter;
	counter->bindings++;
	progress_unlock(region->regions->progress);
	return 0;
}

static int region_control(struct fid *fid, int command, void *argument)
{
	return command == FI_ENABLE || command == FI_REFRESH ? 0 : -FI_ENOSYS;
}

static int region_close(struct fid *fid)
{
	struct region *region = CONTAINER(fid, struct region, fid.fid);
	struct regions *regions = region->regions;

	progress_lock(regions->progress);
	if (region->access)
		HASH_DEL(regions->by_key, region);
	if (region->writes)
		region->writes->bindings--;
	region->regions = NULL;
	region_release(region);
	progress_unlock(regions->progress);
	progress_count_user(regions->progress, -1);
	return 0;
}

static struct fi_ops fid_ops = { sizeof(fid_ops), region_close, region_bind, region_control,
				 UNSUPPORTED };

/* A region for local use alone needs no key, so its key cannot clash. */
static int publish(struct regions *regions, struct region *region)
{
	if (regions->chooses_keys)
		region->fid.key = ++regions->last_key;
	if (!region->access)
		return 0;
	if (region->fid.key == FI_KEY_NOTAVAIL)
		return -FI_EKEYREJECTED;
	if (with_key(regions, region->fid.key))
		return -FI_ENOKEY;
	HASH_ADD(hh, regions->by_key, fid.key, sizeof(region->fid.key), region);
	return region->hh.tbl ? 0 : -FI_ENOMEM;
}

int region_open(struct regions *regions, const struct fi_mr_attr *attr, uint64_t flags,
		struct fid_mr **fid)
{
	if (!attr || attr->iov_count > 1 || (attr->iov_count && !attr->mr_iov))
		return -FI_EINVAL;
	if (flags & ~FI_RMA_EVENT)
		return -FI_EBADFLAGS;

	struct iovec memory = attr->iov_count ? *attr->mr_iov : (struct iovec){ 0 };
	struct region *region = malloc(sizeof(*region));
	if (!region)
		return -FI_ENOMEM;
	*region = (struct region){
		.fid = { { FI_CLASS_MR, attr->context, &fid_ops }, region, attr->requested_key },
		.regions = regions,
		.base = (uintptr_t)memory.iov_base,
		.len = memory.iov_len,
		.origin = regions->by_address ? (uintptr_t)memory.iov_base : attr->offset,
		.access = attr->access & (FI_REMOTE_READ | FI_REMOTE_WRITE),
		.references = 1,
	};
	progress_lock(regions->progress);
	int r = publish(regions, region);
	progress_unlock(regions->progress);
	if (r < 0) {
		free(region);
		return r;
	}
	progress_count_user(regions->progress, 1);
	*fid = &region->fid;
	return 0;
}
