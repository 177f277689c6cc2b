/* Fabrics, domains and registered memory. */
#include "tests/drivers/usnic/usnic.h"

static int region_close(struct fid *fid)
{
	struct region *region = CONTAINER_OF(fid, struct region, api.fid);

	demand(!region->posted, "memory deregistered while the card holds a buffer in it");
	LIST_REMOVE(region, entry);
	region->domain->users--;
	free(region);
	return 0;
}

static int region_open(struct fid *fid, const void *start, size_t len, uint64_t access,
		       uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **api,
		       void *context)
{
	static struct fi_ops base = { sizeof(base), .close = region_close };
	struct domain *domain = CONTAINER_OF(fid, struct domain, api.fid);

	demand(!flags, "fi_mr_reg takes no flags");

	struct region *region = allocate(sizeof(*region));
	*region = (struct region){ .api.fid = { FI_CLASS_MR, context, &base },
				   .domain = domain,
				   .start = start,
				   .len = len };
	LIST_INSERT_HEAD(&domain->regions, region, entry);
	domain->users++;
	*api = &region->api;
	return 0;
}

struct region *region_around(struct domain *domain, const void *start, size_t len)
{
	struct region *region;

	LIST_FOREACH(region, &domain->regions, entry) {
		uintptr_t offset = (uintptr_t)start - (uintptr_t)region->start;

		if (offset <= region->len && len <= region->len - offset)
			return region;
	}
	punish("unregistered buffer");
}

static int domain_close(struct fid *fid)
{
	struct domain *domain = CONTAINER_OF(fid, struct domain, api.fid);

	demand(!domain->users, "domain closed while in use");
	domain->fabric->users--;
	free(domain);
	return 0;
}

static int domain_open(struct fid_fabric *parent, struct fi_info *info, struct fid_domain **api,
		       void *context)
{
	static struct fi_ops base = { sizeof(base), .close = domain_close };
	static struct fi_ops_domain ops = { sizeof(ops), .av_open = vector_open,
					    .cq_open = queue_open, .endpoint = endpoint_open };
	static struct fi_ops_mr mr_ops = { sizeof(mr_ops), .reg = region_open };
	struct fabric *fabric = CONTAINER_OF(parent, struct fabric, api);

	demand(device_named(info->domain_attr->name) == fabric->device,
	       "the fabric is that of another device on the subnet");

	struct domain *domain = allocate(sizeof(*domain));
	domain->api = (struct fid_domain){ { FI_CLASS_DOMAIN, context, &base }, &ops, &mr_ops };
	domain->fabric = fabric;
	fabric->users++;
	*api = &domain->api;
	return 0;
}

static int fabric_close(struct fid *fid)
{
	struct fabric *fabric = CONTAINER_OF(fid, struct fabric, api.fid);

	demand(!fabric->users, "fabric closed while in use");
	free(fabric);
	return 0;
}

int usnic_fabric(struct fi_fabric_attr *attr, struct fid_fabric **api, void *context)
{
	static struct fi_ops base = { sizeof(base), .close = fabric_close };
	static struct fi_ops_fabric ops = { sizeof(ops), .domain = domain_open,
					    .eq_open = events_open, .trywait = queue_trywait };
	struct fabric *fabric = allocate(sizeof(*fabric));

	fabric->api =
		(struct fid_fabric){ .fid = { FI_CLASS_FABRIC, context, &base }, .ops = &ops };
	fabric->device = device_named(attr->name);
	*api = &fabric->api;
	return 0;
}
