/* A remote rail, and the rules for which connection serves each of its channels.
 *
 * Either end connects when it has something to send. A request must name both rails' random ids,
 * which travel only in the hello, so strangers get no endpoint and no memory. If two requests
 * cross, the one from the lower id wins. After a failure, the next packet tries again, following a
 * pause that doubles up to a second. */
#pragma once

#include "daemon/drivers/dapl/connection.h"

struct lane {
	struct peer *peer;
	struct connection *connection;
	unsigned failures; /* in a row */
	uint64_t retry_ns;
};

struct peer {
	struct route route;
	unsigned users;
	uint64_t id, qualifier;
	struct ip ip;
	struct lane lanes[CHANNEL_COUNT];
	UT_hash_handle hh;
};

struct route *peer_open(struct rail *rail, const struct rail_info *remote);
void peer_close(struct route *route);

/* Starts to connect a channel that has no connection, unless it is too soon. */
void peer_dial(struct peer *peer, enum channel channel);
void peer_on_request(struct adapter *adapter, DAT_CR_HANDLE request);
void peer_on_change(struct adapter *adapter, const DAT_EVENT *event);
/* Counts and logs the end of a connection, and retires it. */
void peer_lose(struct connection *connection, const char *cause);
void peer_protocol_error(struct connection *connection, const char *cause);

static inline struct peer *peer_of(struct route *route)
{
	return CONTAINER_OF(route, struct peer, route);
}
