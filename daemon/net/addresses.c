#include "daemon/net/addresses.h"
#include "daemon/base/util.h"

#include <errno.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <net/ethernet.h>
#include <stdio.h>
#include <sys/ioctl.h>

static bool read_address(struct host_address *address, const struct ifaddrs *entry)
{
	struct ip mask;

	*address = (struct host_address){ .flags = entry->ifa_flags };
	if (!entry->ifa_addr || !entry->ifa_netmask ||
	    !ip_from_sockaddr(&address->ip, entry->ifa_addr) ||
	    !ip_from_sockaddr(&mask, entry->ifa_netmask))
		return false;

	unsigned bits = ip_is_v4(&address->ip) ? 96 : 0;
	for (size_t i = bits / 8; i < sizeof(mask.bytes); i++)
		bits += __builtin_popcount(mask.bytes[i]);
	address->prefix_bits = (uint8_t)bits;
	/* A labelled address is listed as "eth0:label". */
	snprintf(address->interface, sizeof(address->interface), "%.*s",
		 (int)strcspn(entry->ifa_name, ":"), entry->ifa_name);
	address->ifindex = (int)if_nametoindex(address->interface);
	return true;
}

static int reload(struct addresses *addresses)
{
	struct ifaddrs *list;
	size_t count = 0;

	if (getifaddrs(&list) < 0)
		return -errno;
	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next)
		count++;

	struct host_address *items = calloc(count + 1, sizeof(*items));
	if (items) {
		free(addresses->items);
		addresses->items = items;
		addresses->count = 0;
		for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next)
			addresses->count += read_address(&items[addresses->count], entry);
	}
	freeifaddrs(list);
	return items ? 0 : -ENOMEM;
}

int addresses_open(struct addresses *addresses)
{
	struct sockaddr_nl groups = {
		.nl_family = AF_NETLINK,
		.nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR,
	};

	*addresses = (struct addresses){
		.fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE),
	};
	if (addresses->fd < 0 ||
	    bind(addresses->fd, (struct sockaddr *)&groups, sizeof(groups)) < 0)
		return -errno;
	return reload(addresses);
}

void addresses_close(struct addresses *addresses)
{
	if (addresses->fd >= 0)
		close(addresses->fd);
	free(addresses->items);
}

bool addresses_update(struct addresses *addresses)
{
	char unread;

	/* ENOBUFS: there was more news than the socket holds. */
	while (recv(addresses->fd, &unread, sizeof(unread), 0) >= 0 || errno == ENOBUFS)
		addresses->stale = true;
	if (!addresses->stale || reload(addresses) < 0)
		return false;
	addresses->stale = false;
	return true;
}

const struct host_address *addresses_find(const struct addresses *addresses, const struct ip *ip)
{
	for (size_t i = 0; i < addresses->count; i++)
		if (ip_equal(&addresses->items[i].ip, ip))
			return &addresses->items[i];
	return NULL;
}

bool addresses_cover(const struct addresses *addresses, const struct ip *ip)
{
	static const struct {
		struct ip ip;
		unsigned prefix_bits;
	} always[] = {
		{ { { [10] = 0xff, [11] = 0xff, [12] = 127 } }, 104 }, /* 127.0.0.0/8 */
		{ { { [10] = 0xff, [11] = 0xff } }, 128 },	       /* 0.0.0.0 */
		{ { { 0 } }, 127 },				       /* :: and ::1 */
	};

	for (size_t i = 0; i < COUNT_OF(always); i++)
		if (ip_same_subnet(ip, &always[i].ip, always[i].prefix_bits))
			return true;
	return addresses_find(addresses, ip);
}

static bool ask_interface(const struct addresses *addresses, const struct host_address *address,
			  unsigned long question, struct ifreq *request)
{
	memcpy(request->ifr_name, address->interface, sizeof(request->ifr_name));
	return !ioctl(addresses->fd, question, request);
}

/* Not from /sys, which shows the network namespace of whoever mounted it. */
static uint32_t speed_mbps(const struct addresses *addresses, const struct host_address *address)
{
	struct ethtool_cmd settings = { .cmd = ETHTOOL_GSET };
	struct ifreq request = { .ifr_data = (char *)&settings };

	if (!ask_interface(addresses, address, SIOCETHTOOL, &request))
		return 0;
	uint32_t speed = (uint32_t)settings.speed_hi << 16 | settings.speed;
	return speed == (uint32_t)SPEED_UNKNOWN ? 0 : speed;
}

void address_describe(const struct addresses *addresses, const struct host_address *address,
		      struct rail_info *info)
{
	info->ip = address->ip;
	info->prefix_bits = address->prefix_bits;
	info->speed_mbps = speed_mbps(addresses, address);
}

unsigned address_mtu(const struct addresses *addresses, const struct host_address *address)
{
	struct ifreq request = { 0 };

	return ask_interface(addresses, address, SIOCGIFMTU, &request) ? request.ifr_mtu : ETHERMTU;
}
