#include "daemon/endpoints/ports.h"

#include "daemon/base/random.h"
#include "daemon/config/config.h"

#include <errno.h>

enum { EPHEMERAL_FIRST = 32768, EPHEMERAL_COUNT = 32768 };

int ports_choose(const struct ports *ports, const struct config *config, uid_t uid, uint16_t wanted)
{
	if (wanted && !config_allows_port(config, uid, wanted))
		return -EPERM;
	if (wanted)
		return ports->holders[wanted] ? -EADDRINUSE : wanted;

	/* From a random start, so that a port is unlikely to pass straight to a stranger; and then
	 * down through the lower ones. */
	uint64_t start = random_id();
	for (uint32_t i = 0; i <= UINT16_MAX - FIRST_PUBLIC_PORT; i++) {
		uint16_t port = (uint16_t)(i < EPHEMERAL_COUNT
						   ? EPHEMERAL_FIRST + (start + i) % EPHEMERAL_COUNT
						   : UINT16_MAX - i);

		if (!ports->holders[port] && !ports->awaited[port] &&
		    config_allows_port(config, uid, port))
			return port;
	}
	return -EADDRINUSE;
}
