/* The devices that the daemon has found: the rails that it offers to the mesh, and the reason for
 * each that it leaves unused. */
#pragma once

#include "daemon/link/mesh.h"

#include <sys/queue.h>

struct device {
	TAILQ_ENTRY(device) entry;
	const char *driver;
	char name[RAIL_NAME_MAX]; /* empty where it stands for the whole driver */
	char unused[256];	  /* empty if it has a rail */
	struct rail *rail;
	int ifindex; /* of a kernel interface */
};

TAILQ_HEAD(devices, device);

/* Takes @rail. NULL: there was no memory, and it is closed. */
struct device *devices_add(struct devices *devices, const char *driver, struct rail *rail);
/* Returns whether @mesh took the rail. If not, it is closed and listed as unused. */
bool device_offer(struct device *device, struct mesh *mesh);
void devices_skip(struct devices *devices, const char *driver, const char *name, const char *why);
/* Closes its rail. @mesh is NULL unless it still has the rail. */
void devices_remove(struct devices *devices, struct mesh *mesh, struct device *device);
void devices_clear(struct devices *devices);
