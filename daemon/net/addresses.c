#include "daemon/net/addresses.h"
#include "daemon/base/util.h"

#include <errno.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/netlink.h>
#include <linux/sockios.h>
#include <net/ethernet.h>
#include <stdio.h>
#include <sys/ioctl.h>

/* Not from /sys, which shows the network namespace of whoever mounted it. */
static void ask_interface(int fd, struct host_address *address)
{
	struct ethtool_cmd settings = { .cmd = ETHTOOL_GSET };
	struct ifreq request = { 0 };

	memcpy(request.ifr_name, address->interface, sizeof(request.ifr_name));
	address->ifindex = ioctl(fd, SIOCGIFINDEX, &request) ? 0 : request.ifr_ifindex;
	address->mtu = ioctl(fd, SIOCGIFMTU, &request) ? ETHERMTU : request.ifr_mtu;
	request.ifr_data = (char *)&settings;
	if (ioctl(fd, SIOCETHTOOL, &request) < 0)
		return;
	uint32_t speed = (uint32_t)settings.speed_hi << 16 | settings.speed;

	address->speed_mbps = speed == (uint32_t)SPEED_UNKNOWN ? 0 : speed;
}

static bool read_address(int fd, struct host_address *address, const struct ifaddrs *entry)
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
	if (address_reaches_peers(address))
		ask_interface(fd, address);
	return true;
}

int addresses_load(struct addresses *addresses)
{
	AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	struct ifaddrs *list;
	size_t count = 0;

	if (fd < 0 || getifaddrs(&list) < 0)
		return -errno;
	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next)
		count++;
	*addresses = (struct addresses){ calloc(count + 1, sizeof(*addresses->items)) };
	for (const struct ifaddrs *entry = list; entry && addresses->items; entry = entry->ifa_next)
		addresses->count += read_address(fd, &addresses->items[addresses->count], entry);
	freeifaddrs(list);
	return addresses->items ? 0 : -ENOMEM;
}

void addresses_free(struct addresses *addresses)
{
	free(addresses->items);
	*addresses = (struct addresses){ 0 };
}

const struct host_address *addresses_find(const struct addresses *addresses, const struct ip *ip)
{
	for (size_t i = 0; i < addresses->count; i++)
		if (ip_equal(&addresses->items[i].ip, ip))
			return &addresses->items[i];
	return NULL;
}
