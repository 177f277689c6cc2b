#include "daemon/net/devices.h"
#include "daemon/base/log.h"

#include <stdio.h>
#include <stdlib.h>

static struct device *append(struct devices *devices, const char *driver, const char *name)
{
	struct device *device = calloc(1, sizeof(*device));

	if (!device) {
		log_error("%s %s is left out: no memory", driver, name);
		return NULL;
	}
	device->driver = driver;
	snprintf(device->name, sizeof(device->name), "%s", name);
	TAILQ_INSERT_TAIL(devices, device, entry);
	return device;
}

struct device *devices_add(struct devices *devices, const char *driver, struct rail *rail)
{
	struct device *device = append(devices, driver, rail->name);

	if (device)
		device->rail = rail;
	else
		rail->ops->close(rail);
	return device;
}

bool device_offer(struct device *device, struct mesh *mesh)
{
	if (!mesh_add_rail(mesh, device->rail))
		return true;
	snprintf(device->unused, sizeof(device->unused),
		 "a node has at most %d rails; choose them with net.include", MESH_RAILS_MAX);
	device->rail->ops->close(device->rail);
	device->rail = NULL;
	return false;
}

void devices_skip(struct devices *devices, const char *driver, const char *name, const char *why)
{
	struct device *device = append(devices, driver, name);

	if (device)
		snprintf(device->unused, sizeof(device->unused), "%s", why);
}

void devices_remove(struct devices *devices, struct mesh *mesh, struct device *device)
{
	if (device->rail && mesh)
		mesh_remove_rail(mesh, device->rail);
	if (device->rail)
		device->rail->ops->close(device->rail);
	TAILQ_REMOVE(devices, device, entry);
	free(device);
}

void devices_clear(struct devices *devices)
{
	for (struct device *device = TAILQ_FIRST(devices), *next; device; device = next) {
		next = TAILQ_NEXT(device, entry);
		devices_remove(devices, NULL, device);
	}
}
