/* The initiator's half of a handshake: one hello, and the welcome that answers it. */
#pragma once

#include "daemon/link/handshake/handshaker.h"

struct hello;

/* A welcome finds @owner through the hello's session. NULL: no memory, or no key. */
struct hello *hello_new(struct handshaker *handshaker, const struct greeting *greeting, void *owner,
			uint64_t now_ns);
/* Takes NULL. */
void hello_free(struct hello *hello);
/* Whether it asks for what @greeting does. */
bool hello_asks(const struct hello *hello, const struct greeting *greeting);
/* @is_detour: @route does not join the link's own addresses. */
void hello_send(struct hello *hello, struct route *route, bool is_detour);

/* Returns 0, -EPROTONOSUPPORT, or another error that has been counted. The session stays with the
 * hello, for another welcome, until hello_finish(). Wipe @keys. */
int hello_read_welcome(const struct hello *hello, const struct arrival *arrival, struct slice body,
		       uint64_t now_ns, struct handshake_result *result, struct noise_keys *keys);
/* Frees @hello, and gives @result its session. False: no memory. */
bool hello_finish(struct hello *hello, const struct noise_keys *keys,
		  struct handshake_result *result);
