/* The libfabric provider "xport": its entry point, and its one fabric. See fi_xport(7).
 *
 * Each folder calls only those below it:
 *   api/        libfabric's calls on domains and endpoints
 *   transfer/   the protocol between two endpoints, which wire.h describes
 *   match/      the queues that pair messages with receives
 *   resources/  completion queues, counters, address vectors, regions, and waiting
 *   base/
 */
#include "provider/api/domain.h"
#include "provider/api/info.h"
#include "provider/base/attach.h"
#include "provider/base/log.h"
#include "provider/base/unsupported.h"
#include "provider/resources/counter.h"
#include "provider/resources/cq.h"
#include "provider/resources/eq.h"

#include <stdlib.h>

static int try_wait_on(struct fid *fid)
{
	switch (fid->fclass) {
	case FI_CLASS_CQ:
		return cq_try_wait(CONTAINER(fid, struct cq, fid.fid));
	case FI_CLASS_CNTR:
		return counter_try_wait(CONTAINER(fid, struct counter, fid.fid));
	case FI_CLASS_EQ:
		return eq_try_wait(fid);
	default:
		return -FI_EINVAL;
	}
}

static int fabric_try_wait(struct fid_fabric *fabric, struct fid **fids, int count)
{
	int r = 0;

	for (int i = 0; i < count && !r; i++)
		r = try_wait_on(fids[i]);
	return r;
}

static int fabric_close(struct fid *fid)
{
	free(CONTAINER(fid, struct fid_fabric, fid));
	return 0;
}

static struct fi_ops fid_ops = { sizeof(fid_ops), fabric_close, UNSUPPORTED, UNSUPPORTED,
				 UNSUPPORTED };

static struct fi_ops_fabric fabric_ops = {
	.size = sizeof(fabric_ops),
	.domain = domain_open,
	.passive_ep = UNSUPPORTED,
	.eq_open = eq_open,
	.wait_open = UNSUPPORTED,
	.trywait = fabric_try_wait,
};

static int fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **out, void *context)
{
	struct fid_fabric *fabric = malloc(sizeof(*fabric));

	if (!fabric)
		return -FI_ENOMEM;
	*fabric = (struct fid_fabric){ { FI_CLASS_FABRIC, context, &fid_ops }, &fabric_ops };
	*out = fabric;
	return 0;
}

struct fi_provider *fi_prov_ini(void);

FI_EXT_INI
{
	/* A loaded provider keeps libfabric loaded, and xportd reloads that to find new devices. */
	if (getenv("XPORT_IN_DAEMON"))
		return NULL;
	xport_provider.version = FI_VERSION(XPORT_MAJOR, XPORT_MINOR);
	/* libfabric passes over a provider that is older than the program. What later versions add
	 * is optional and has to be asked for, so one build serves whichever library loads it. */
	xport_provider.fi_version = fi_version();
	xport_provider.getinfo = info_get;
	xport_provider.fabric = fabric_open;
	attach_define_variables();
	return &xport_provider;
}
