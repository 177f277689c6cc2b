#include "daemon/net/hardware.h"
#include "daemon/base/log.h"
#include "daemon/base/util.h"
#include "daemon/drivers/loader.h"
#include "daemon/net/policy.h"

#include <errno.h>
#include <glob.h>
#include <signal.h>

static const struct module {
	const char *name;
	enum net_driver driver;
} modules[] = {
	{ "fabric", DRIVER_FABRIC },
	{ "dapl", DRIVER_DAPL },
};

static struct hardware *hardware_of(struct driver_host *host)
{
	return CONTAINER_OF(host, struct hardware, host);
}

static const char *forbids(struct driver_host *host, const char *device, const char *interface,
			   const struct ip *ip)
{
	struct hardware *hardware = hardware_of(host);
	const struct host_address *address = ip ? addresses_find(hardware->addresses, ip) : NULL;
	const char *why =
		policy_forbids(host->config, device, address ? address->interface : interface, ip);

	if (why || hardware->mesh)
		return why;
	hardware->usable_count++;
	return "there is no key";
}

static const char *describe(struct driver_host *host, struct rail_info *info)
{
	const struct addresses *addresses = hardware_of(host)->addresses;
	const struct host_address *address = addresses_find(addresses, &info->ip);

	if (!address)
		return NULL;
	address_describe(addresses, address, info);
	return address->interface;
}

static void add_rail(struct driver_host *host, struct rail *rail)
{
	struct hardware *hardware = hardware_of(host);

	if (!hardware->mesh) {
		rail->ops->close(rail);
	} else if (devices_add(&hardware->devices, hardware->mesh, hardware->driver, rail)) {
		log_info("using %s device %s", hardware->driver, rail->name);
		hardware->usable_count++;
	}
}

static void skip_device(struct driver_host *host, const char *device, const char *reason)
{
	struct hardware *hardware = hardware_of(host);

	devices_skip(&hardware->devices, hardware->driver, device, reason);
}

void hardware_init(struct hardware *hardware, const struct addresses *addresses)
{
	*hardware = (struct hardware){
		.host = { .log = log_at,
			  .forbids = forbids,
			  .describe = describe,
			  .add_rail = add_rail,
			  .skip_device = skip_device },
		.addresses = addresses,
	};
	TAILQ_INIT(&hardware->devices);
}

/* Loading a device library takes much of a second, and every supported device shows here. */
static bool may_find_device(const struct module *module, const struct config *config)
{
	glob_t found;

	if (module->driver == DRIVER_FABRIC &&
	    (config->fabric.provider != PROVIDER_AUTO || getenv("FI_PROVIDER_PATH")))
		return true;
	bool any = !glob("/sys/class/infiniband/*", GLOB_NOSORT, NULL, &found);
	globfree(&found);
	return any;
}

static int run_driver(struct hardware *hardware, const struct module *module)
{
	const struct device *last = TAILQ_LAST(&hardware->devices, devices);
	const char *why = "it found no device";
	sigset_t all, before;

	/* The threads that a driver and its libraries start must leave signals to the loop. */
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);

	const struct driver *driver = driver_load(module->name, &why);
	int error = driver ? driver->open(&hardware->host) : 0;

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (last == TAILQ_LAST(&hardware->devices, devices))
		skip_device(&hardware->host, "", why);
	return error;
}

static void log_unused(const struct hardware *hardware, int priority)
{
	const struct device *device;

	TAILQ_FOREACH(device, &hardware->devices, entry)
		if (device->driver == hardware->driver && !device->rail)
			log_at(priority, "not using %s %s: %s", device->driver,
			       device->name[0] ? device->name : "at all", device->unused);
}

static int open_module(struct hardware *hardware, const struct module *module)
{
	const struct config *config = hardware->host.config;
	bool named = config->net.drivers & module->driver;

	hardware->driver = module->name;
	hardware->usable_count = 0;
	if (!named && (config->net.drivers || !may_find_device(module, config))) {
		skip_device(&hardware->host, "",
			    config->net.drivers ? "it is not in net.drivers"
						: "this host has no RDMA device");
		return 0;
	}

	int error = run_driver(hardware, module);
	if (error)
		return error;
	if (named && !hardware->usable_count) {
		log_unused(hardware, LOG_ERR);
		log_error("net.drivers names %s, which is unavailable", module->name);
		return -ENODEV;
	}
	log_unused(hardware, hardware->usable_count ? LOG_INFO : LOG_WARNING);
	return 0;
}

int hardware_open(struct hardware *hardware, const struct config *config, struct mesh *mesh)
{
	int error = 0;

	hardware->host.config = config;
	hardware->mesh = mesh;
	for (size_t i = 0; !error && i < COUNT_OF(modules); i++)
		error = open_module(hardware, &modules[i]);
	return error;
}

int hardware_check(struct hardware *hardware, const struct config *config)
{
	int error = config->net.drivers ? hardware_open(hardware, config, NULL) : 0;

	devices_clear(&hardware->devices);
	return error;
}
