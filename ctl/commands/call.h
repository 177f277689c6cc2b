/* A call joins two xportctl processes. The caller sends a greeting that names the service, and the
 * other answers: an empty message to agree, or its reason for refusing. From then on each names
 * the other's very endpoint, and learns when that goes away. */
#pragma once

#include "libclient/xport.h"

#include <stdbool.h>

enum { CALL_REASON_MAX = 200 };

struct service {
	const char *greeting;
	const char *command; /* what serves it, for messages */
};

struct call {
	struct xport *ep;
	struct xport_addr peer;
	char peer_text[XPORT_ADDR_TEXT_MAX];
};

/* These return an exit code. If one of the first two succeeds, the caller closes @call->ep. */
int call_listen(struct call *call, uint16_t port);
int call_dial(struct call *call, const struct xport_addr *to, const struct service *service,
	      uint64_t timeout_ns);
/* Explains an error of the flows to and from the peer. */
int call_fail(struct call *call, int error);

void call_set_peer(struct call *call, const struct xport_addr *peer);
bool call_is_peer(const struct call *call, const struct xport_addr *addr);
bool is_greeting(const struct service *service, const void *message, size_t len);
/* Takes the events that wait. Returns an error if one of them ends the call, or else 0. */
int call_take_events(struct call *call);
/* xport_recv() of the peer's next message. Those of others are dropped. */
ssize_t call_receive(struct call *call, void *buf, size_t cap, int timeout_ms);
