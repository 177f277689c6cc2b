#include "provider/base/name.h"

#include <errno.h>
#include <netdb.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

int name_resolve(const char *node, const char *service, uint8_t name[XPORT_ADDR_BYTES])
{
	bool needs_brackets = node && strchr(node, ':') && !strchr(node, '[');
	char text[NI_MAXHOST + NI_MAXSERV];
	struct xport_addr addr;

	if (!service || (size_t)snprintf(text, sizeof(text), needs_brackets ? "[%s]:%s" : "%s:%s",
					 node ?: "local", service) >= sizeof(text))
		return -EINVAL;

	int r = xport_addr_parse(&addr, text);
	if (r < 0)
		return r;
	xport_addr_pack(&addr, name);
	return 0;
}
