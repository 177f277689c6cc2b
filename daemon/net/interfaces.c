#include "daemon/net/interfaces.h"
#include "daemon/base/log.h"
#include "daemon/net/policy.h"

static const char *why_unused(const struct host_address *address, const struct config *config)
{
	const char *why = policy_forbids(config, address->interface, NULL, &address->ip);

	if (why)
		return why;
	if (!(address->flags & IFF_UP))
		return "it is down";
	return address->flags & IFF_RUNNING ? NULL : "it has no carrier";
}

static struct device *find(const struct devices *devices, const char *name)
{
	struct device *device;

	TAILQ_FOREACH(device, devices, entry)
		if (!strcmp(device->name, name))
			break;
	return device;
}

static bool is_unchanged(const struct rail_info *old, const struct rail_info *now)
{
	return ip_equal(&old->ip, &now->ip) && old->prefix_bits == now->prefix_bits &&
	       old->speed_mbps == now->speed_mbps && old->packet_max == now->packet_max;
}

static struct rail *open_rail(struct rail *home, const struct host_address *address)
{
	struct rail_info info = { 0 };

	address_describe(address, &info);
	return udp_open_interface(home, address->interface, address->ifindex, &info, address->mtu);
}

/* Leaves in @interfaces only the rails that would be opened just so today. */
static void drop_outdated(struct devices *interfaces, struct mesh *mesh, struct rail *home,
			  const struct addresses *addresses, const struct config *config)
{
	for (struct device *device = TAILQ_FIRST(interfaces), *next; device; device = next) {
		const struct host_address *address =
			device->rail ? addresses_find(addresses, &device->rail->info.ip) : NULL;
		const char *why = address && address->ifindex == device->ifindex &&
						  !strcmp(address->interface, device->name)
					  ? why_unused(address, config)
					  : "its address is gone";
		struct rail *fresh = why ? NULL : open_rail(home, address);
		bool keep = fresh && is_unchanged(&device->rail->info, &fresh->info);

		next = TAILQ_NEXT(device, entry);
		if (fresh)
			fresh->ops->close(fresh);
		if (device->rail && why)
			log_warning("no longer using %s: %s", device->name, why);
		if (!keep)
			devices_remove(interfaces, mesh, device);
	}
}

void interfaces_sync(struct devices *interfaces, struct mesh *mesh, struct rail *home,
		     const struct addresses *addresses, const struct config *config)
{
	const struct host_address *end = addresses->items + addresses->count;

	drop_outdated(interfaces, mesh, home, addresses, config);
	for (const struct host_address *at = addresses->items; at < end; at++) {
		if (!address_reaches_peers(at) || why_unused(at, config) ||
		    find(interfaces, at->interface))
			continue;
		struct rail *rail = open_rail(home, at);
		struct device *device = rail ? devices_add(interfaces, "udp", rail) : NULL;

		if (!device || !device_offer(device, mesh))
			continue;
		device->ifindex = at->ifindex;
		log_info("using %s at %s", at->interface, ip_format(&at->ip).text);
	}
	for (const struct host_address *at = addresses->items; at < end; at++)
		if (address_reaches_peers(at) && !find(interfaces, at->interface))
			devices_skip(interfaces, "udp", at->interface,
				     why_unused(at, config) ?: "there was no memory for it");
}
