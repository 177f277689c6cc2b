/* A hardware driver is a shared module, NAME.so, that the daemon loads only when net.drivers wants
 * it. It exports one `const struct driver xport_driver`, and reaches the daemon only through its
 * host. Module and daemon come from one build. */
#pragma once

#include "daemon/base/rail.h"

struct config;

/* It outlives the rails. */
struct driver_host {
	const struct config *config; /* valid during open() only: copy what you need */
	/* Takes a syslog priority. Control characters are escaped. */
	void (*log)(int priority, const char *format, ...) __attribute__((format(printf, 2, 3)));
	/* Why net.listen, net.include or net.exclude rule out a device, or NULL if they do not.
	 * @interface is its kernel network interface; it and @ip may be NULL. */
	const char *(*forbids)(struct driver_host *host, const char *device, const char *interface,
			       const struct ip *ip);
	/* Fills in the prefix and speed of the kernel interface that holds @info->ip, and returns
	 * its name, which lasts until open() returns. NULL: there is none. */
	const char *(*describe)(struct driver_host *host, struct rail_info *info);
	/* Hands over an open rail. The daemon will close it, perhaps at once. */
	void (*add_rail)(struct driver_host *host, struct rail *rail);
	/* Tells the operator why a device that was found is not used. Both strings are copied. */
	void (*skip_device)(struct driver_host *host, const char *device, const char *reason);
};

struct driver {
	const char *version; /* XPORT_VERSION */
	/* Reports each device to @host, by add_rail() or skip_device(). Finding none is no error.
	 * Returns 0 or, having logged the cause, a negative errno that stops the daemon.
	 * It is called again, on a control thread and with all its rails closed, when a port
	 * has become active. */
	int (*open)(struct driver_host *host);
};

extern const struct driver xport_driver __attribute__((visibility("default")));
