#include "daemon/drivers/fabric/provider.h"

enum { IPV6_EXTRA_HEADER_LEN = 20 };

const struct provider provider_usnic = {
	.name = "usnic",
	.kind = RAIL_FABRIC_USNIC,
	.insertion = INSERTION_EVENT,
	.hardware = true,
	.socket_addresses = true,
	.limit_counts_prefix = true,
	.speed_in_mbps = true,
	.fabric_is_subnet = true,
};

const struct provider provider_verbs = {
	.name = "verbs",
	.kind = RAIL_FABRIC_VERBS,
	.insertion = INSERTION_BLOCKING,
	.hardware = true,
	.prefix_on_wire = true,
	.domain_suffix = "-dgram",
};

const struct provider provider_efa = {
	.name = "efa",
	.kind = RAIL_FABRIC_EFA,
	.insertion = INSERTION_QUICK,
	.hardware = true,
	.full_read_loses = true,
	.domain_suffix = "-dgrm",
};

const struct provider provider_udp = {
	.name = "udp",
	.kind = RAIL_FABRIC_UDP,
	.insertion = INSERTION_QUICK,
	.socket_addresses = true,
};

static void fill_hints(struct fi_info *hints, struct queue_depths depths)
{
	hints->caps = FI_MSG;
	hints->mode = FI_MSG_PREFIX | FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA;
	hints->ep_attr->type = FI_EP_DGRAM;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_ALLOCATED | FI_MR_VIRT_ADDR | FI_MR_PROV_KEY;
	hints->tx_attr->size = depths.send;
	hints->rx_attr->size = depths.receive;
	/* usnic takes size * iov_limit descriptors, and picks a limit of its own if given none. */
	hints->tx_attr->iov_limit = 1;
	hints->rx_attr->iov_limit = 1;
}

struct fi_info *provider_find(const struct provider *provider, struct queue_depths depths,
			      const struct ip *source)
{
	struct fi_info *hints = fi_allocinfo(), *found = NULL;

	if (!hints)
		return NULL;
	fill_hints(hints, depths);
	hints->fabric_attr->prov_name = strdup(provider->name);
	if (hints->fabric_attr->prov_name &&
	    fi_getinfo(FI_VERSION(1, 17), source ? ip_format(source).text : NULL, NULL,
		       source ? FI_SOURCE : 0, hints, &found) < 0)
		found = NULL;
	fi_freeinfo(hints);
	return found;
}

uint32_t provider_packet_max(const struct provider *provider, const struct fi_info *info)
{
	const struct sockaddr *source = info->src_addr;
	size_t limit = info->ep_attr->max_msg_size;

	if (provider->limit_counts_prefix)
		limit -= info->ep_attr->msg_prefix_size;
	/* The udp provider gives the limit for IPv4 whatever the address. */
	if (provider->socket_addresses && source->sa_family == AF_INET6)
		limit -= IPV6_EXTRA_HEADER_LEN;
	return (uint32_t)limit;
}

uint32_t provider_speed_mbps(const struct provider *provider, const struct fi_info *info)
{
	if (!info->nic || !info->nic->link_attr)
		return 0;
	return (uint32_t)(info->nic->link_attr->speed / (provider->speed_in_mbps ? 1 : 1000000));
}
