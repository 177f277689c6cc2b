/* The libfabric driver's entry: finds the devices that the settings allow, and opens each. */
#include "daemon/base/util.h"
#include "daemon/config/config.h"
#include "daemon/drivers/fabric/device.h"
#include "daemon/drivers/fabric/interface.h"

#include <errno.h>
#include <ifaddrs.h>
#include <pthread.h>
#include <rdma/fi_errno.h>
#include <syslog.h>

enum { REASON_MAX = 160 };

static const struct provider *const provider_by_setting[] = {
	[PROVIDER_USNIC] = &provider_usnic,
	[PROVIDER_VERBS] = &provider_verbs,
	[PROVIDER_EFA] = &provider_efa,
	[PROVIDER_UDP] = &provider_udp,
};

static bool is_loopback(const struct ip *ip)
{
	return ip_is_v4(ip) ? ip->bytes[V4_OFFSET] == IN_LOOPBACKNET
			    : !memcmp(ip, &in6addr_loopback, sizeof(*ip));
}

static void name_device(char name[RAIL_NAME_MAX], const struct provider *provider,
			const struct fi_info *info)
{
	snprintf(name, RAIL_NAME_MAX, "%s", info->domain_attr->name);

	char *suffix = provider->domain_suffix ? strstr(name, provider->domain_suffix) : NULL;
	if (suffix)
		*suffix = '\0';
}

/* Gives a verbs or EFA rail the first allowed address of its interface, to be paired by. */
static const char *borrow_address(struct driver_host *host, struct device_plan *plan)
{
	char interface[IF_NAMESIZE];
	struct ifaddrs *all;

	if (!interface_of_device(interface, plan->name))
		return host->forbids(host, plan->name, NULL, NULL);
	if (getifaddrs(&all) < 0)
		return "the kernel does not list its addresses";

	const char *forbidden = host->forbids(host, plan->name, interface, NULL);
	for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
		struct ip ip;

		if (strcmp(each->ifa_name, interface) != 0 || !each->ifa_addr ||
		    !ip_from_sockaddr(&ip, each->ifa_addr) || ip_is_link_local(&ip))
			continue;
		forbidden = host->forbids(host, plan->name, interface, &ip);
		if (!forbidden) {
			plan->rail.ip = ip;
			host->describe(host, &plan->rail);
			break;
		}
	}
	freeifaddrs(all);
	return forbidden;
}

/* Fills in the rail's place in the network. Returns why it may not be used, or NULL. */
static const char *locate(struct driver_host *host, struct device_plan *plan)
{
	if (!plan->provider->socket_addresses)
		return borrow_address(host, plan);
	ip_from_sockaddr(&plan->rail.ip, plan->info->src_addr);
	return host->forbids(host, plan->name, host->describe(host, &plan->rail), &plan->rail.ip);
}

static struct queue_depths depths_of(const struct config *config)
{
	return (struct queue_depths){ config->fabric.send_queue, config->fabric.receive_queue };
}

static void offer_device(struct driver_host *host, const struct provider *provider,
			 const struct fi_info *info)
{
	struct device_plan plan = { .provider = provider,
				    .info = info,
				    .depths = depths_of(host->config),
				    .port = (uint16_t)host->config->fabric.port };
	char reason[REASON_MAX];
	const char *step;
	struct rail *rail;

	name_device(plan.name, provider, info);

	const char *forbidden = locate(host, &plan);
	if (forbidden) {
		host->skip_device(host, plan.name, forbidden);
		return;
	}

	int error = device_open(&rail, &plan, host, &step);
	if (!error) {
		host->add_rail(host, rail);
		return;
	}
	snprintf(reason, sizeof(reason), "libfabric's %s provider cannot %s: %s", provider->name,
		 step, fi_strerror(-error));
	host->skip_device(host, plan.name, reason);
}

static bool same_device(const struct fi_info *a, const struct fi_info *b)
{
	return !strcmp(a->domain_attr->name, b->domain_attr->name) &&
	       a->src_addrlen == b->src_addrlen &&
	       (!a->src_addrlen || !memcmp(a->src_addr, b->src_addr, a->src_addrlen));
}

static bool listed_before(const struct fi_info *list, const struct fi_info *info)
{
	while (!same_device(list, info))
		list = list->next;
	return list != info;
}

/* The udp provider lists every address of the host, of which peers can reach only some. */
static bool leads_to_peers(const struct provider *provider, const struct fi_info *info)
{
	struct ip ip;

	return provider->hardware || (info->src_addr && ip_from_sockaddr(&ip, info->src_addr) &&
				      !is_loopback(&ip) && !ip_is_link_local(&ip));
}

/* These return whether they told the host of any device. */
static bool offer_listed(struct driver_host *host, const struct provider *provider)
{
	struct fi_info *list = provider_find(provider, depths_of(host->config), NULL);
	bool any = false;

	for (const struct fi_info *info = list; info; info = info->next) {
		if (leads_to_peers(provider, info) && !listed_before(list, info)) {
			offer_device(host, provider, info);
			any = true;
		}
	}
	fi_freeinfo(list);
	return any;
}

/* Loopback addresses are nodes of their own when net.listen names them. */
static bool offer_loopback(struct driver_host *host, const struct provider *provider)
{
	const struct ip_list *listen = &host->config->net.listen;
	bool any = false;

	for (size_t i = 0; i < listen->count; i++) {
		const struct ip *ip = &listen->items[i];
		struct fi_info *info =
			is_loopback(ip) ? provider_find(provider, depths_of(host->config), ip)
					: NULL;

		if (info) {
			offer_device(host, provider, info);
			any = true;
		}
		fi_freeinfo(info);
	}
	return any;
}

static bool skip_shallow(struct driver_host *host, const struct provider *provider)
{
	struct fi_info *deep = provider_find(provider, depths_of(host->config), NULL);
	struct fi_info *any = provider_find(provider, (struct queue_depths){ 0 }, NULL);
	bool shallow = any && !deep;

	if (shallow)
		host->skip_device(host, provider->name,
				  "its queues are shorter than fabric.send_queue or "
				  "fabric.receive_queue");
	fi_freeinfo(deep);
	fi_freeinfo(any);
	return shallow;
}

static bool offer_provider(struct driver_host *host, const struct provider *provider)
{
	bool any = offer_listed(host, provider);

	if (!provider->hardware)
		any |= offer_loopback(host, provider);
	return any || skip_shallow(host, provider);
}

static void offer_all(struct driver_host *host)
{
	const struct provider *chosen = provider_by_setting[host->config->fabric.provider];
	bool any = false;

	for (size_t i = PROVIDER_AUTO + 1; i < COUNT_OF(provider_by_setting); i++) {
		const struct provider *provider = provider_by_setting[i];

		if (chosen ? provider == chosen : provider->hardware)
			any |= offer_provider(host, provider);
	}
	if (!any && chosen)
		host->skip_device(host, chosen->name,
				  "libfabric lacks this provider, or it found no active device");
	else if (!any)
		host->skip_device(host, "libfabric",
				  "it found no active usnic, verbs or efa device");
}

static int fabric_open(struct driver_host *host)
{
	/* Or verbs would serve names on TCP port 5678. Addresses travel in the hello. */
	if (setenv("FI_VERBS_DGRAM_USE_NAME_SERVER", "0", 1) < 0) {
		host->log(LOG_ERR, "cannot set up libfabric: out of memory");
		return -ENOMEM;
	}
	offer_all(host);
	return 0;
}

const struct driver xport_driver = { .version = XPORT_VERSION, .open = fabric_open };
