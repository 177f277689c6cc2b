#include "provider/api/info.h"

#include "provider/api/posting.h"
#include "provider/base/attach.h"
#include "provider/base/log.h"
#include "provider/transfer/initiator.h"

#include <limits.h>
#include <stdlib.h>

#define KINDS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC)
#define MESSAGE_DIRECTIONS (FI_SEND | FI_RECV)
#define RMA_DIRECTIONS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define REACH (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define TX_CAPS (KINDS | FI_SEND | FI_READ | FI_WRITE)
#define RX_CAPS                                                                                    \
	(KINDS | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_DIRECTED_RECV | FI_MULTI_RECV |   \
	 FI_SOURCE | FI_RMA_EVENT)
#define CAPS (TX_CAPS | RX_CAPS | REACH)

/* A long message may still be arriving when a later operation is carried out, so nothing is
 * promised of what follows a send, but for the order of matching. */
#define ORDERS                                                                                     \
	(FI_ORDER_SAS | FI_ORDER_SAW | FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_WAR | FI_ORDER_WAW | \
	 FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAR | FI_ORDER_RMA_WAW |               \
	 FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)

/* Memory is the only limit to queues and objects. Programs size arrays by these, so they are
 * modest unless more is asked for. */
enum { USUAL_COUNT = 16384 };

/* libfabric asks several times for each fi_getinfo(), so a dead daemon is not waited for. */
enum { PROBE_TIMEOUT_MS = 1 };

#define MESSAGE_MAX ((size_t)SSIZE_MAX)
/* Each of the 64 bits is a field of its own. */
#define ANY_TAG_FORMAT UINT64_C(0xaaaaaaaaaaaaaaaa)

/* True if @is_unmet, and then logs which hint that is. */
#define REFUSES(is_unmet) refuses(is_unmet, #is_unmet)

static bool refuses(bool is_unmet, const char *condition)
{
	if (is_unmet)
		log_info("cannot meet the hints: %s\n", condition);
	return is_unmet;
}

static bool is_other_name(const char *name)
{
	return name && strcmp(name, xport_provider.name) != 0;
}

static bool refuses_endpoint(const struct fi_ep_attr *ep)
{
	return ep && (REFUSES(ep->type != FI_EP_UNSPEC && ep->type != FI_EP_RDM) ||
		      REFUSES(ep->protocol != FI_PROTO_UNSPEC) ||
		      REFUSES(ep->max_msg_size > MESSAGE_MAX) ||
		      REFUSES(ep->max_order_war_size > INJECT_MAX) || REFUSES(ep->tx_ctx_cnt > 1) ||
		      REFUSES(ep->rx_ctx_cnt > 1) || REFUSES(ep->auth_key_size));
}

static bool refuses_tx(const struct fi_tx_attr *tx)
{
	return tx && (REFUSES(tx->caps & ~CAPS) || REFUSES(tx->op_flags & ~TX_FLAGS) ||
		      REFUSES(tx->msg_order & ~ORDERS) || REFUSES(tx->comp_order) ||
		      REFUSES(tx->inject_size > INJECT_MAX) || REFUSES(tx->iov_limit > IOV_LIMIT) ||
		      REFUSES(tx->rma_iov_limit > 1) || REFUSES(tx->size > RMA_IN_PROGRESS_MAX));
}

static bool refuses_rx(const struct fi_rx_attr *rx)
{
	return rx && (REFUSES(rx->caps & ~CAPS) || REFUSES(rx->op_flags & ~RX_FLAGS) ||
		      REFUSES(rx->msg_order & ~ORDERS) || REFUSES(rx->comp_order) ||
		      REFUSES(rx->iov_limit > IOV_LIMIT));
}

static bool refuses_domain(const struct fi_domain_attr *domain)
{
	return domain && (REFUSES(is_other_name(domain->name)) ||
			  REFUSES(domain->data_progress == FI_PROGRESS_AUTO) ||
			  REFUSES(domain->caps & ~REACH) ||
			  REFUSES(domain->cq_data_size > sizeof(uint64_t)) ||
			  REFUSES(domain->mr_key_size > sizeof(uint64_t)) ||
			  REFUSES(domain->mr_iov_limit > 1) || REFUSES(domain->max_ep_tx_ctx > 1) ||
			  REFUSES(domain->max_ep_rx_ctx > 1) || REFUSES(domain->max_ep_stx_ctx) ||
			  REFUSES(domain->max_ep_srx_ctx) || REFUSES(domain->auth_key_size));
}

static bool refuses_hints(const struct fi_info *hints)
{
	return refuses_endpoint(hints->ep_attr) || REFUSES(hints->caps & ~CAPS) ||
	       REFUSES(hints->addr_format != FI_FORMAT_UNSPEC) ||
	       REFUSES(hints->src_addrlen && hints->src_addrlen != XPORT_ADDR_BYTES) ||
	       REFUSES(hints->dest_addrlen && hints->dest_addrlen != XPORT_ADDR_BYTES) ||
	       REFUSES(hints->fabric_attr && is_other_name(hints->fabric_attr->name)) ||
	       refuses_tx(hints->tx_attr) || refuses_rx(hints->rx_attr) ||
	       refuses_domain(hints->domain_attr);
}

/* The communication that this process can have now, or 0. Only attaching tells for sure. */
static uint64_t find_reach(void)
{
	struct xport_addr self;
	struct xport *xport;

	if (attach(&xport, 0, PROBE_TIMEOUT_MS, &self) < 0)
		return 0;
	xport_close(xport);
	return addr_is_local(&self) ? FI_LOCAL_COMM : REACH;
}

/* What changes a call's meaning, or opens memory to peers, is on only if asked for. */
static uint64_t caps_for(uint64_t asked)
{
	uint64_t caps = asked & ~REACH ? asked : CAPS & ~REACH;

	if (!(caps & KINDS))
		caps |= KINDS;
	if ((caps & (FI_MSG | FI_TAGGED)) && !(caps & MESSAGE_DIRECTIONS))
		caps |= MESSAGE_DIRECTIONS;
	if ((caps & (FI_RMA | FI_ATOMIC)) && !(caps & RMA_DIRECTIONS))
		caps |= RMA_DIRECTIONS;
	return caps & FI_MSG ? caps | FI_MULTI_RECV : caps;
}

static void describe_queues(struct fi_info *info, const struct fi_info *hints)
{
	const struct fi_tx_attr *tx = hints->tx_attr ?: info->tx_attr;
	const struct fi_rx_attr *rx = hints->rx_attr ?: info->rx_attr;

	info->tx_attr->caps = info->caps & TX_CAPS;
	info->tx_attr->op_flags = tx->op_flags;
	info->tx_attr->msg_order = ORDERS;
	info->tx_attr->inject_size = INJECT_MAX;
	info->tx_attr->size = RMA_IN_PROGRESS_MAX;
	info->tx_attr->iov_limit = IOV_LIMIT;
	info->tx_attr->rma_iov_limit = 1;
	info->rx_attr->caps = info->caps & RX_CAPS;
	info->rx_attr->op_flags = rx->op_flags;
	info->rx_attr->msg_order = ORDERS;
	info->rx_attr->size = MAX(rx->size, USUAL_COUNT);
	info->rx_attr->iov_limit = IOV_LIMIT;
}

static void describe_endpoint(struct fi_ep_attr *ep, const struct fi_ep_attr *asked)
{
	ep->type = FI_EP_RDM;
	ep->protocol_version = WIRE_VERSION;
	ep->max_msg_size = ep->max_order_raw_size = ep->max_order_waw_size = MESSAGE_MAX;
	ep->max_order_war_size = INJECT_MAX;
	ep->mem_tag_format = asked->mem_tag_format ?: ANY_TAG_FORMAT;
	ep->tx_ctx_cnt = ep->rx_ctx_cnt = 1;
}

/* Nothing is required of a program. One that asks for a mode of the old kind gets it. */
static int mr_mode_for(uint32_t version, int asked)
{
	if (asked == MR_BASIC || asked == MR_SCALABLE)
		return asked;
	return version < FI_VERSION(1, 5) ? MR_SCALABLE : 0;
}

/* Field by field: the library's struct may be longer, or shorter, than the one in our headers. */
static void describe_domain(struct fi_domain_attr *domain, const struct fi_domain_attr *asked,
			    uint32_t version)
{
	domain->threading = asked->threading ?: FI_THREAD_SAFE;
	domain->control_progress = asked->control_progress ?: FI_PROGRESS_AUTO;
	domain->data_progress = FI_PROGRESS_MANUAL;
	domain->resource_mgmt = FI_RM_ENABLED;
	domain->av_type = asked->av_type;
	domain->mr_mode = mr_mode_for(version, asked->mr_mode);
	domain->mr_key_size = domain->cq_data_size = sizeof(uint64_t);
	domain->cq_cnt = MAX(asked->cq_cnt, USUAL_COUNT);
	domain->cntr_cnt = MAX(asked->cntr_cnt, USUAL_COUNT);
	domain->mr_cnt = MAX(asked->mr_cnt, USUAL_COUNT);
	domain->ep_cnt = MAX(asked->ep_cnt, USUAL_COUNT);
	domain->tx_ctx_cnt = domain->rx_ctx_cnt = domain->ep_cnt;
	domain->max_ep_tx_ctx = domain->max_ep_rx_ctx = domain->mr_iov_limit = 1;
}

/* A name of zeros stands for any port. @hint is a name or NULL, and a service overrides it. */
static int make_name(void **name, size_t *len, const void *hint, const char *node,
		     const char *service)
{
	*name = calloc(1, XPORT_ADDR_BYTES);
	if (!*name)
		return -FI_ENOMEM;
	*len = XPORT_ADDR_BYTES;
	if (hint)
		memcpy(*name, hint, XPORT_ADDR_BYTES);

	int r = service && strcmp(service, "0") != 0 ? name_resolve(node, service, *name) : 0;
	if (r < 0)
		log_info("%s:%s is no address: %s\n", node ?: "local", service, xport_strerror(r));
	return r < 0 ? -FI_ENODATA : 0;
}

static int set_addresses(struct fi_info *info, const struct fi_info *hints, const char *node,
			 const char *service, uint64_t flags)
{
	const void *source = hints->src_addrlen ? hints->src_addr : NULL;
	const void *destination = hints->dest_addrlen ? hints->dest_addr : NULL;
	bool names_source = flags & FI_SOURCE;
	/* An endpoint is reached at every address of its node, so it chooses only its port. */
	int r = make_name(&info->src_addr, &info->src_addrlen, source, NULL,
			  names_source ? service : NULL);

	if (r < 0 || (!destination && (names_source || (!node && !service))))
		return r;
	return make_name(&info->dest_addr, &info->dest_addrlen, destination, node,
			 names_source ? NULL : service);
}

int info_get(uint32_t version, const char *node, const char *service, uint64_t flags,
	     const struct fi_info *hints, struct fi_info **out)
{
	hints = hints ?: &(const struct fi_info){ 0 };
	if (refuses_hints(hints))
		return -FI_ENODATA;

	uint64_t reach = find_reach();
	uint64_t wanted = hints->caps | (hints->domain_attr ? hints->domain_attr->caps : 0);
	if (!reach || REFUSES(wanted & FI_REMOTE_COMM & ~reach))
		return -FI_ENODATA;

	struct fi_info *info = fi_allocinfo();
	if (!info)
		return -FI_ENOMEM;
	info->caps = caps_for(hints->caps) | reach;
	describe_queues(info, hints);
	describe_endpoint(info->ep_attr, hints->ep_attr ?: info->ep_attr);
	describe_domain(info->domain_attr, hints->domain_attr ?: info->domain_attr, version);
	info->domain_attr->caps = reach;
	info->domain_attr->name = strdup(xport_provider.name);
	info->fabric_attr->name = strdup(xport_provider.name);

	int r = info->domain_attr->name && info->fabric_attr->name
			? set_addresses(info, hints, node, service, flags)
			: -FI_ENOMEM;
	if (r < 0)
		fi_freeinfo(info);
	else
		*out = info;
	return r;
}
