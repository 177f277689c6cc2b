#include "ctl/commands/address.h"
#include "ctl/commands/command.h"
#include "ctl/output/terminal.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>

int resolve(struct xport_addr *addr, const char *text, uint16_t default_port)
{
	const char *colon = strrchr(text, ':');
	bool bracketed = *text == '[';
	bool bare_v6 = !bracketed && colon && colon != strchr(text, ':');
	bool has_port = colon && !bare_v6 && (!bracketed || colon[-1] == ']');
	char completed[NI_MAXHOST];

	snprintf(completed, sizeof(completed), bare_v6 ? "[%s]:%u" : "%s:%u", text, default_port);

	int r = xport_addr_parse(addr, has_port || !default_port ? text : completed);
	if (r == -EINVAL) {
		fail(0, "\"%s\" is not an address", text);
		advise("Write %s, with a port from 1 to 65535.",
		       "local:7000, node2:7000, 10.0.0.2:7000 or [fd00::2]:7000");
		return EXIT_USAGE;
	}
	return r < 0 ? fail(EXIT_FAILED, "%s: %s", text, xport_strerror(r)) : EXIT_OK;
}

int resolve_port(uint16_t *port, const char *text)
{
	struct xport_addr addr;
	char local[NI_MAXHOST];

	snprintf(local, sizeof(local), "local:%s", text);
	if (strpbrk(text, ":/") || xport_addr_parse(&addr, local) < 0)
		return fail(EXIT_USAGE, "\"%s\" is not a port from 1 to 65535, or a service's name",
			    text);
	*port = addr.port;
	return EXIT_OK;
}
