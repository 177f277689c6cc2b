#include "provider/api/endpoint.h"

#include "provider/api/atomic.h"
#include "provider/api/messages.h"
#include "provider/api/rma.h"
#include "provider/base/attach.h"
#include "provider/base/unsupported.h"
#include "provider/transfer/inbox.h"
#include "provider/transfer/outbox.h"
#include "provider/transfer/probe.h"
#include "provider/transfer/receive.h"

#include <rdma/fi_cm.h>
#include <stdlib.h>

enum { MIN_MULTI_RECV = 64 };

static const uint64_t counted_flags[COUNTED_KINDS] = {
	[COUNTED_SEND] = FI_SEND,
	[COUNTED_RECV] = FI_RECV,
	[COUNTED_READ] = FI_READ,
	[COUNTED_WRITE] = FI_WRITE,
	[COUNTED_REMOTE_READ] = FI_REMOTE_READ,
	[COUNTED_REMOTE_WRITE] = FI_REMOTE_WRITE,
};

static struct endpoint *endpoint_at(struct fid *fid)
{
	return CONTAINER(fid, struct endpoint, fid.fid);
}

static int bind_av(struct transport *transport, struct av *av)
{
	if (av->progress != transport->progress)
		return -FI_EDOMAIN;
	if (transport->peers.av)
		return -FI_EINVAL;
	transport->peers.av = av;
	av->bindings++;
	return 0;
}

static int bind_cq(struct endpoint *endpoint, struct cq *cq, uint64_t flags)
{
	struct reporting *reporting = &endpoint->transport.reporting;
	uint64_t forced = flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;

	if (cq->waiter.progress != endpoint->transport.progress)
		return -FI_EDOMAIN;
	if (!(flags & (FI_TRANSMIT | FI_RECV)))
		return -FI_EBADFLAGS;
	if (((flags & FI_TRANSMIT) && reporting->tx) || ((flags & FI_RECV) && reporting->rx))
		return -FI_EINVAL;
	if (flags & FI_TRANSMIT) {
		reporting->tx = cq;
		endpoint->tx.forced = forced;
		cq->bindings++;
	}
	if (flags & FI_RECV) {
		reporting->rx = cq;
		endpoint->rx.forced = forced;
		cq->bindings++;
	}
	return 0;
}

static int bind_counter(struct transport *transport, struct counter *counter, uint64_t flags)
{
	struct counter **counters = transport->reporting.counters;

	if (counter->waiter.progress != transport->progress)
		return -FI_EDOMAIN;
	for (size_t kind = 0; kind < COUNTED_KINDS; kind++)
		if ((flags & counted_flags[kind]) && counters[kind])
			return -FI_EINVAL;
	for (size_t kind = 0; kind < COUNTED_KINDS; kind++) {
		if (flags & counted_flags[kind]) {
			counters[kind] = counter;
			counter->bindings++;
		}
	}
	return 0;
}

static int endpoint_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct endpoint *endpoint = endpoint_at(fid);
	struct transport *transport = &endpoint->transport;
	int r = other->fclass == FI_CLASS_EQ ? 0 : -FI_EINVAL;

	progress_lock(transport->progress);
	if (other->fclass == FI_CLASS_AV)
		r = bind_av(transport, CONTAINER(other, struct av, fid.fid));
	else if (other->fclass == FI_CLASS_CQ)
		r = bind_cq(endpoint, CONTAINER(other, struct cq, fid.fid), flags);
	else if (other->fclass == FI_CLASS_CNTR)
		r = bind_counter(transport, CONTAINER(other, struct counter, fid.fid), flags);
	progress_unlock(transport->progress);
	return r;
}

static void unbind(struct transport *transport)
{
	struct reporting *reporting = &transport->reporting;

	if (transport->peers.av)
		transport->peers.av->bindings--;
	if (reporting->tx)
		reporting->tx->bindings--;
	if (reporting->rx)
		reporting->rx->bindings--;
	for (size_t kind = 0; kind < COUNTED_KINDS; kind++)
		if (reporting->counters[kind])
			reporting->counters[kind]->bindings--;
}

static int enable(struct endpoint *endpoint)
{
	struct transport *transport = &endpoint->transport;

	if (!transport->peers.av)
		return -FI_ENOAV;
	progress_lock(transport->progress);
	int r = endpoint->is_enabled ? 0 : progress_add(transport->progress, &transport->source);
	endpoint->is_enabled = !r;
	progress_unlock(transport->progress);
	return r;
}

static int control_defaults(struct endpoint *endpoint, int command, uint64_t *flags)
{
	uint64_t side = *flags & (FI_TRANSMIT | FI_RECV);
	struct direction *direction = side == FI_RECV ? &endpoint->rx : &endpoint->tx;

	if (side != FI_TRANSMIT && side != FI_RECV)
		return -FI_EINVAL;
	if (command == FI_GETOPSFLAG)
		*flags = direction->defaults;
	else if (*flags & ~(side | (side == FI_RECV ? RX_FLAGS : TX_FLAGS)))
		return -FI_EBADFLAGS;
	else
		direction->defaults = *flags & ~side;
	return 0;
}

static int endpoint_control(struct fid *fid, int command, void *argument)
{
	if (command == FI_ENABLE)
		return enable(endpoint_at(fid));
	if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
		return control_defaults(endpoint_at(fid), command, argument);
	return -FI_ENOSYS;
}

static int endpoint_close(struct fid *fid)
{
	struct endpoint *endpoint = endpoint_at(fid);
	struct transport *transport = &endpoint->transport;

	progress_lock(transport->progress);
	if (endpoint->is_enabled)
		progress_remove(transport->progress, &transport->source);
	outbox_linger(transport);
	unbind(transport);
	receive_destroy(transport);
	op_table_destroy(&transport->ops);
	progress_unlock(transport->progress);
	progress_count_user(transport->progress, -1);
	peers_destroy(&transport->peers);
	xport_close(transport->source.xport);
	free(endpoint);
	return 0;
}

static ssize_t endpoint_cancel(struct fid *fid, void *context)
{
	struct transport *transport = posting_begin(&endpoint_at(fid)->fid);

	return transport ? posting_end(transport, probe_cancel(transport, context))
			 : -FI_EOPBADSTATE;
}

static int endpoint_getopt(struct fid *fid, int level, int name, void *value, size_t *len)
{
	if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
		return -FI_ENOPROTOOPT;
	if (*len < sizeof(size_t))
		return -FI_ETOOSMALL;
	*(size_t *)value = endpoint_at(fid)->transport.matching.min_multi_recv;
	*len = sizeof(size_t);
	return 0;
}

static int endpoint_setopt(struct fid *fid, int level, int name, const void *value, size_t len)
{
	if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
		return -FI_ENOPROTOOPT;
	if (len != sizeof(size_t))
		return -FI_EINVAL;
	endpoint_at(fid)->transport.matching.min_multi_recv = *(const size_t *)value;
	return 0;
}

static int endpoint_getname(struct fid *fid, void *out, size_t *len)
{
	uint8_t name[XPORT_ADDR_BYTES];
	size_t cap = *len;

	xport_addr_pack(&endpoint_at(fid)->transport.peers.self, name);
	if (cap)
		memcpy(out, name, MIN(cap, sizeof(name)));
	*len = sizeof(name);
	return cap < sizeof(name) ? -FI_ETOOSMALL : 0;
}

static struct fi_ops fid_ops = { sizeof(fid_ops), endpoint_close, endpoint_bind, endpoint_control,
				 UNSUPPORTED };

static struct fi_ops_ep endpoint_ops = {
	.size = sizeof(endpoint_ops),
	.cancel = endpoint_cancel,
	.getopt = endpoint_getopt,
	.setopt = endpoint_setopt,
	.tx_ctx = UNSUPPORTED,
	.rx_ctx = UNSUPPORTED,
	.rx_size_left = UNSUPPORTED,
	.tx_size_left = UNSUPPORTED,
};

static struct fi_ops_cm cm_ops = {
	.size = sizeof(cm_ops),
	.setname = UNSUPPORTED,
	.getname = endpoint_getname,
	.getpeer = UNSUPPORTED,
	.connect = UNSUPPORTED,
	.listen = UNSUPPORTED,
	.accept = UNSUPPORTED,
	.reject = UNSUPPORTED,
	.shutdown = UNSUPPORTED,
	.join = UNSUPPORTED,
};

/* With neither direction named, a program means both. */
static uint64_t remote_access_of(uint64_t caps)
{
	uint64_t remote = FI_REMOTE_READ | FI_REMOTE_WRITE;

	if (!(caps & (FI_RMA | FI_ATOMIC)))
		return 0;
	return caps & (FI_READ | FI_WRITE | remote) ? caps & remote : remote;
}

int endpoint_open(struct progress *progress, struct regions *regions, const struct fi_info *info,
		  struct fid_ep **fid, void *context)
{
	struct xport_addr self = { 0 };
	struct xport *xport;

	if (!info || (info->ep_attr && info->ep_attr->type != FI_EP_RDM) ||
	    (info->src_addr && info->src_addrlen != XPORT_ADDR_BYTES))
		return -FI_EINVAL;
	/* This refuses a name with no port, which leaves the choice to the daemon. */
	if (info->src_addr)
		xport_addr_unpack(&self, info->src_addr);

	struct endpoint *endpoint = malloc(sizeof(*endpoint));
	int r = endpoint ? attach(&xport, self.port, 0, &self) : -FI_ENOMEM;
	if (r < 0) {
		free(endpoint);
		return r;
	}
	*endpoint = (struct endpoint){
		.fid = { { FI_CLASS_EP, context, &fid_ops },
			 &endpoint_ops,
			 &cm_ops,
			 &msg_ops,
			 &rma_ops,
			 &tagged_ops,
			 &atomic_ops },
		.is_directed = info->caps & FI_DIRECTED_RECV,
		.tx.defaults = info->tx_attr ? info->tx_attr->op_flags & TX_FLAGS : 0,
		.rx.defaults = info->rx_attr ? info->rx_attr->op_flags & RX_FLAGS : 0,
		.transport = { .source = { inbox_poll, xport },
			       .progress = progress,
			       .regions = regions,
			       .remote_access = remote_access_of(info->caps),
			       .peers = { .xport = xport, .self = self },
			       .reporting.wants_source = info->caps & FI_SOURCE,
			       .matching.min_multi_recv = MIN_MULTI_RECV },
	};
	progress_count_user(progress, 1);
	*fid = &endpoint->fid;
	return 0;
}
