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

/* Takes @rail, and returns whether @mesh did too. If not, it is closed and listed as unused. */
bool devices_add(struct devices *devices, struct mesh *mesh, const char *driver, struct rail *rail);
void devices_skip(struct devices *devices, const char *driver, const char *name, const char *why);
/* Closes its rail. @mesh is NULL once it has been freed. */
void devices_remove(struct devices *devices, struct mesh *mesh, struct device *device);
void devices_clear(struct devices *devices);
