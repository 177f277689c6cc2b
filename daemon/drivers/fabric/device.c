#include "daemon/drivers/fabric/device.h"

#include "daemon/base/util.h"
#include "daemon/drivers/fabric/endpoint.h"
#include "daemon/drivers/fabric/interface.h"

#include <errno.h>
#include <rdma/fi_errno.h>
#include <sys/epoll.h>
#include <syslog.h>

enum { PRIORITY_RECEIVE_SHARE = 4 };

struct device {
	struct rail rail;
	struct driver_host *host;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct addresses *addresses;
	struct endpoint *endpoints[CHANNEL_COUNT];
	struct fabric_counters counters;
	bool failed;
	uint8_t *sink; /* lent for packets that can only be lost */
	bool sink_lent;
};

struct fabric_route {
	struct route route;
	struct destination *to;
};

static struct device *device_of(const struct rail *rail)
{
	return CONTAINER_OF(rail, struct device, rail);
}

static struct destination *destination_of(struct route *route)
{
	return CONTAINER_OF(route, struct fabric_route, route)->to;
}

static struct route *route_open(struct rail *rail, const struct rail_info *remote)
{
	if (remote->kind != rail->info.kind || remote->address_len != rail->info.address_len)
		return NULL;

	struct fabric_route *new = malloc(sizeof(*new));
	if (!new)
		return NULL;
	*new = (struct fabric_route){ .route.rail = rail,
				      .to = destination_open(device_of(rail)->addresses, remote) };
	if (new->to)
		return &new->route;
	free(new);
	return NULL;
}

/* Sends in flight keep the destination: the device may still read its address handle. */
static void route_close(struct route *route)
{
	destination_release(destination_of(route));
	free(CONTAINER_OF(route, struct fabric_route, route));
}

/* A route that does not work loses packets. Refusing them would keep the loop spinning. */
static bool route_claim(struct route *route, enum channel channel, size_t packet_len,
			struct burst *burst)
{
	struct device *device = device_of(route->rail);

	device->sink_lent = device->failed || !destination_is_ready(destination_of(route));
	if (!device->sink_lent)
		return endpoint_claim(device->endpoints[channel], packet_len, burst);
	*burst = (struct burst){ .base = device->sink, .stride = packet_len, .capacity = 1 };
	return true;
}

static void route_send(struct route *route, enum channel channel, unsigned count, size_t last_len)
{
	struct device *device = device_of(route->rail);

	if (!device->sink_lent)
		endpoint_send(device->endpoints[channel], destination_of(route), count, last_len);
	else if (device->failed)
		device->counters.fabric_send_errors += count;
	else
		device->counters.fabric_unresolved_drops += count;
}

static void device_flush(struct rail *rail)
{
	for (int channel = 0; channel < CHANNEL_COUNT; channel++)
		endpoint_flush(device_of(rail)->endpoints[channel]);
}

/* Its paths fall silent, and the link leaves them. Its descriptors might stay readable. */
static void give_up(struct device *device, int fault)
{
	device->failed = true;
	device->host->log(LOG_ERR, "%s has failed (%s); restart xportd to use it again",
			  device->rail.name, fi_strerror(-fault));
	for (int channel = 0; channel < CHANNEL_COUNT && device->rail.wait_fd >= 0; channel++)
		epoll_ctl(device->rail.wait_fd, EPOLL_CTL_DEL,
			  endpoint_wait_fd(device->endpoints[channel]), NULL);
}

static bool device_poll(struct rail *rail, struct rail_receiver *receiver)
{
	struct device *device = device_of(rail);
	bool worked = false;

	for (int channel = 0; channel < CHANNEL_COUNT && !device->failed; channel++) {
		struct endpoint *endpoint = device->endpoints[channel];

		worked |= endpoint_poll(endpoint, receiver);
		if (endpoint_fault(endpoint))
			give_up(device, endpoint_fault(endpoint));
	}
	return worked;
}

static bool device_prepare_sleep(struct rail *rail)
{
	struct device *device = device_of(rail);

	for (int channel = 0; channel < CHANNEL_COUNT && !device->failed; channel++)
		if (!endpoint_prepare_sleep(device->endpoints[channel], device->fabric))
			return false;
	return true;
}

static void device_visit_counters(const struct rail *rail, struct counter_visitor *visitor)
{
	const struct fabric_counters *counters = &device_of(rail)->counters;

	FABRIC_COUNTERS(COUNTER_VISIT)
}

static void device_close(struct rail *rail)
{
	struct device *device = device_of(rail);

	close_if_valid(&rail->wait_fd);
	for (int channel = 0; channel < CHANNEL_COUNT; channel++)
		endpoint_close(device->endpoints[channel]);
	addresses_close(device->addresses);
	if (device->domain)
		fi_close(&device->domain->fid);
	if (device->fabric)
		fi_close(&device->fabric->fid);
	fi_freeinfo(device->info);
	free(device->sink);
	free(device);
}

static const struct rail_ops device_ops = {
	.route_open = route_open,
	.route_close = route_close,
	.claim = route_claim,
	.send = route_send,
	.flush = device_flush,
	.poll = device_poll,
	.prepare_sleep = device_prepare_sleep,
	.visit_counters = device_visit_counters,
	.close = device_close,
};

static int open_domain(struct device *device, const struct provider *provider)
{
	struct fi_fabric_attr fabric_attr = *device->info->fabric_attr;

	/* usnic also knows a fabric by the name of its device, which is exact. */
	if (provider->fabric_is_subnet)
		fabric_attr.name = device->info->domain_attr->name;

	int error = fi_fabric(&fabric_attr, &device->fabric, NULL);
	if (!error)
		error = fi_domain(device->fabric, device->info, &device->domain, NULL);
	if (!error)
		error = addresses_open(&device->addresses, provider, device->fabric,
				       device->domain);
	return error;
}

static void set_port(struct sockaddr *address, uint16_t port)
{
	if (address->sa_family == AF_INET6)
		((struct sockaddr_in6 *)address)->sin6_port = htons(port);
	else
		((struct sockaddr_in *)address)->sin_port = htons(port);
}

static int open_channel(struct device *device, const struct device_plan *plan, enum channel channel,
			const char **step)
{
	struct endpoint_plan endpoint_plan = {
		.provider = plan->provider,
		.domain = device->domain,
		.info = device->info,
		.addresses = device->addresses,
		.rail = &device->rail,
		.counters = &device->counters,
		.channel = channel,
		.depths = plan->depths,
	};
	struct rail_info *info = &device->rail.info;
	size_t name_len = RAIL_ADDRESS_MAX / CHANNEL_COUNT;

	if (channel == CHANNEL_PRIORITY)
		endpoint_plan.depths.receive /= PRIORITY_RECEIVE_SHARE;
	if (plan->port && plan->provider->socket_addresses)
		set_port(device->info->src_addr, (uint16_t)(plan->port + channel));

	int error = endpoint_open(&device->endpoints[channel], &endpoint_plan, step);
	if (error)
		return error;
	*step = "read an endpoint's address";
	error = endpoint_name(device->endpoints[channel], info->address + info->address_len,
			      &name_len);
	info->address_len += (uint8_t)name_len;
	return error;
}

/* A rail has one descriptor, and only if both endpoints have theirs. */
static int join_wait_fds(struct device *device)
{
	for (int channel = 0; channel < CHANNEL_COUNT; channel++)
		if (endpoint_wait_fd(device->endpoints[channel]) < 0)
			return 0;
	device->rail.wait_fd = epoll_create1(EPOLL_CLOEXEC);
	if (device->rail.wait_fd < 0)
		return -errno;
	for (int channel = 0; channel < CHANNEL_COUNT; channel++)
		if (epoll_ctl(device->rail.wait_fd, EPOLL_CTL_ADD,
			      endpoint_wait_fd(device->endpoints[channel]),
			      &(struct epoll_event){ .events = EPOLLIN }) < 0)
			return -errno;
	return 0;
}

static int set_up(struct device *device, const struct device_plan *plan, const char **step)
{
	device->info = fi_dupinfo(plan->info);
	device->sink = malloc(MAX(device->rail.info.packet_max, (uint32_t)PRIORITY_PACKET_MAX));
	if (!device->info || !device->sink)
		return -FI_ENOMEM;

	int error = open_domain(device, plan->provider);
	for (int channel = 0; channel < CHANNEL_COUNT && !error; channel++)
		error = open_channel(device, plan, channel, step);
	if (error)
		return error;
	*step = "watch its descriptors";
	return join_wait_fds(device);
}

static uint32_t speed_of(const struct device_plan *plan)
{
	uint32_t mbps =
		plan->provider->socket_addresses ? 0 : interface_port_speed_mbps(plan->name);

	return mbps ?: provider_speed_mbps(plan->provider, plan->info);
}

int device_open(struct rail **rail, const struct device_plan *plan, struct driver_host *host,
		const char **step)
{
	struct device *device = calloc(1, sizeof(*device));
	uint32_t speed_mbps = speed_of(plan);

	*step = "open it";
	if (!device)
		return -FI_ENOMEM;
	device->host = host;
	device->rail = (struct rail){ .ops = &device_ops, .info = plan->rail, .wait_fd = -1 };
	device->rail.info.kind = plan->provider->kind;
	device->rail.info.tier = plan->provider->hardware ? TIER_HARDWARE : TIER_EMULATED;
	device->rail.info.packet_max = provider_packet_max(plan->provider, plan->info);
	if (speed_mbps)
		device->rail.info.speed_mbps = speed_mbps;
	memcpy(device->rail.name, plan->name, sizeof(plan->name));

	int error = set_up(device, plan, step);
	if (error) {
		device_close(&device->rail);
		return error;
	}
	*rail = &device->rail;
	return 0;
}
