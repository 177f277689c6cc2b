#include "provider/base/attach.h"

#include "provider/base/log.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

void attach_define_variables(void)
{
	fi_param_define(&xport_provider, "allow", FI_PARAM_STRING,
			"The users and @groups who may send to this process, separated by commas "
			"(default: its own user)");
}

bool addr_is_local(const struct xport_addr *addr)
{
	static const uint8_t local[sizeof(addr->node)];

	return !memcmp(addr->node, local, sizeof(local));
}

int attach(struct xport **xport, uint16_t port, int timeout_ms, struct xport_addr *self)
{
	struct xport_options options = XPORT_OPTIONS_INIT;
	char own_user[16], *allow = NULL;

	snprintf(own_user, sizeof(own_user), "%u", geteuid());
	fi_param_get(&xport_provider, "allow", &allow);
	options.allow = allow && *allow ? allow : own_user;
	options.connect_timeout_ms = timeout_ms;
	options.events = XPORT_EVENT_FAILED | XPORT_EVENT_GONE;

	int r = xport_open(xport, port, &options);
	if (r < 0) {
		log_info("cannot attach to xportd, allowing %s: %s\n", options.allow,
			 xport_strerror(r));
		return r;
	}
	xport_addr_self(*xport, self);
	r = xport_addr_export(*xport, self);
	if (r < 0)
		log_info("other nodes are out of reach: %s\n", xport_strerror(r));
	return 0;
}
