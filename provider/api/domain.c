#include "provider/api/domain.h"

#include "provider/api/atomic.h"
#include "provider/api/endpoint.h"
#include "provider/base/unsupported.h"

#include <stdlib.h>

struct domain {
	struct fid_domain fid;
	struct progress progress;
	struct regions regions;
};

static struct domain *domain_of(struct fid_domain *fid)
{
	return CONTAINER(fid, struct domain, fid);
}

static int open_av(struct fid_domain *fid, struct fi_av_attr *attr, struct fid_av **av,
		   void *context)
{
	return av_open(&domain_of(fid)->progress, attr, av, context);
}

static int open_cq(struct fid_domain *fid, struct fi_cq_attr *attr, struct fid_cq **cq,
		   void *context)
{
	return cq_open(&domain_of(fid)->progress, attr, cq, context);
}

static int open_counter(struct fid_domain *fid, struct fi_cntr_attr *attr,
			struct fid_cntr **counter, void *context)
{
	return counter_open(&domain_of(fid)->progress, attr, counter, context);
}

static int open_endpoint(struct fid_domain *fid, struct fi_info *info, struct fid_ep **ep,
			 void *context)
{
	return endpoint_open(&domain_of(fid)->progress, &domain_of(fid)->regions, info, ep,
			     context);
}

static int register_attr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
			 struct fid_mr **mr)
{
	return region_open(&CONTAINER(fid, struct domain, fid.fid)->regions, attr, flags, mr);
}

static int register_parts(struct fid *fid, const struct iovec *parts, size_t count, uint64_t access,
			  uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr,
			  void *context)
{
	struct fi_mr_attr attr = { .mr_iov = parts,
				   .iov_count = count,
				   .access = access,
				   .offset = offset,
				   .requested_key = key,
				   .context = context };

	return register_attr(fid, &attr, flags, mr);
}

static int register_one(struct fid *fid, const void *buf, size_t len, uint64_t access,
			uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr,
			void *context)
{
	return register_parts(fid, &(struct iovec){ (void *)buf, len }, 1, access, offset, key,
			      flags, mr, context);
}

/* An event queue will get nothing. With flags it would be for asynchronous registration. */
static int domain_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	return other->fclass == FI_CLASS_EQ && !flags ? 0 : -FI_ENOSYS;
}

static int domain_close(struct fid *fid)
{
	struct domain *domain = CONTAINER(fid, struct domain, fid.fid);

	if (domain->progress.users)
		return -FI_EBUSY;
	progress_destroy(&domain->progress);
	free(domain);
	return 0;
}

static struct fi_ops fid_ops = { sizeof(fid_ops), domain_close, domain_bind, UNSUPPORTED,
				 UNSUPPORTED };

static struct fi_ops_domain domain_ops = {
	.size = sizeof(domain_ops),
	.av_open = open_av,
	.cq_open = open_cq,
	.endpoint = open_endpoint,
	.scalable_ep = UNSUPPORTED,
	.cntr_open = open_counter,
	.poll_open = UNSUPPORTED,
	.stx_ctx = UNSUPPORTED,
	.srx_ctx = UNSUPPORTED,
	.query_atomic = atomic_query,
	.query_collective = UNSUPPORTED,
};

static struct fi_ops_mr mr_ops = { sizeof(mr_ops), register_one, register_parts, register_attr };

int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **fid,
		void *context)
{
	if (!info || !info->domain_attr)
		return -FI_EINVAL;

	struct domain *domain = malloc(sizeof(*domain));
	if (!domain)
		return -FI_ENOMEM;
	domain->fid =
		(struct fid_domain){ { FI_CLASS_DOMAIN, context, &fid_ops }, &domain_ops, &mr_ops };
	progress_init(&domain->progress, info->domain_attr->threading != FI_THREAD_DOMAIN);
	regions_init(&domain->regions, &domain->progress, info->domain_attr->mr_mode);
	*fid = &domain->fid;
	return 0;
}
