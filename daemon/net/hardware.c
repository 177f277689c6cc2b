#include "daemon/net/hardware.h"
#include "daemon/base/log.h"
#include "daemon/base/util.h"
#include "daemon/drivers/loader.h"
#include "daemon/net/policy.h"

#include <errno.h>
#include <signal.h>

static const struct module {
	const char *name;
	enum net_driver driver;
	bool lists_devices_once; /* its library does, so only loading it again finds a new one */
} modules[HARDWARE_DRIVERS] = {
	{ "fabric", DRIVER_FABRIC, true },
	{ "dapl", DRIVER_DAPL, false },
};

static struct hardware *hardware_of(struct driver_host *host)
{
	return CONTAINER_OF(host, struct hardware, host);
}

static const char *forbids(struct driver_host *host, const char *device, const char *interface,
			   const struct ip *ip)
{
	struct hardware *hardware = hardware_of(host);
	const struct host_address *address =
		ip ? addresses_find(&hardware->survey->addresses, ip) : NULL;
	const char *why =
		policy_forbids(host->config, device, address ? address->interface : interface, ip);

	if (why || !hardware->only_checks)
		return why;
	hardware->usable_count++;
	return "there is no key";
}

static const char *describe(struct driver_host *host, struct rail_info *info)
{
	const struct addresses *addresses = &hardware_of(host)->survey->addresses;
	const struct host_address *address = addresses_find(addresses, &info->ip);

	if (!address)
		return NULL;
	address_describe(address, info);
	return address->interface;
}

static void add_rail(struct driver_host *host, struct rail *rail)
{
	struct hardware *hardware = hardware_of(host);

	hardware->usable_count += !!devices_add(&hardware->devices, hardware->driver, rail);
}

static void skip_device(struct driver_host *host, const char *device, const char *reason)
{
	struct hardware *hardware = hardware_of(host);

	devices_skip(&hardware->devices, hardware->driver, device, reason);
}

void hardware_init(struct hardware *hardware, const struct config *config,
		   const struct survey *survey)
{
	*hardware = (struct hardware){
		.host = { .config = &hardware->config,
			  .log = log_at,
			  .forbids = forbids,
			  .describe = describe,
			  .add_rail = add_rail,
			  .skip_device = skip_device },
		.config = *config,
		.survey = survey,
	};
	TAILQ_INIT(&hardware->devices);
	driver_prepare_environment();
}

/* Loading a device library takes much of a second. Returns why it is not worth it, or NULL. */
static const char *why_not_load(const struct hardware *hardware, const struct module *module)
{
	const struct config *config = &hardware->config;
	const struct rdma_ports *ports = &hardware->survey->ports;
	bool named = config->net.drivers & module->driver;
	bool needs_port = module->driver != DRIVER_FABRIC ||
			  (config->fabric.provider == PROVIDER_AUTO && !getenv("FI_PROVIDER_PATH"));

	if (config->net.drivers && !named)
		return "it is not in net.drivers";
	if (named || !needs_port || ports->active_count)
		return NULL;
	return ports->inactive_count ? "no RDMA port is ACTIVE yet"
				     : "this host has no RDMA device";
}

static int run_driver(struct hardware *hardware, const struct module *module)
{
	const struct device *last = TAILQ_LAST(&hardware->devices, devices);
	void **handle = &hardware->modules[module - modules];
	const char *why = "it found no device";
	sigset_t all, before;

	/* The threads that a driver and its libraries start must leave signals to the loop. */
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	if (module->lists_devices_once)
		driver_unload(handle);

	const struct driver *driver = driver_load(module->name, handle, &why);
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
	const char *why = why_not_load(hardware, module);

	hardware->driver = module->name;
	hardware->usable_count = 0;
	if (why) {
		skip_device(&hardware->host, "", why);
		return 0;
	}

	int error = run_driver(hardware, module);
	if (error)
		return error;
	if (hardware->config.net.drivers && !hardware->usable_count &&
	    !hardware->survey->ports.inactive_count) {
		log_unused(hardware, LOG_ERR);
		log_error("net.drivers names %s, which is unavailable", module->name);
		return -ENODEV;
	}
	log_unused(hardware, hardware->usable_count ? LOG_INFO : LOG_WARNING);
	return 0;
}

int hardware_search(struct hardware *hardware, bool only_check)
{
	int error = 0;

	devices_clear(&hardware->devices);
	hardware->only_checks = only_check;
	hardware->ports_searched = hardware->survey->ports;
	for (size_t i = 0; i < COUNT_OF(modules); i++)
		error = open_module(hardware, &modules[i]) ?: error;
	if (only_check)
		devices_clear(&hardware->devices);
	return error;
}

/* Devices that are known by an IP address, as usNIC's and uDAPL's are, may get it late. */
bool hardware_may_have_grown(const struct hardware *hardware, bool address_may_help)
{
	if (!address_may_help &&
	    !rdma_ports_gained(&hardware->survey->ports, &hardware->ports_searched))
		return false;
	for (size_t i = 0; i < COUNT_OF(modules); i++)
		if (!why_not_load(hardware, &modules[i]))
			return true;
	return false;
}
