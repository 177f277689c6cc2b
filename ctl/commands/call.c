#include "ctl/commands/call.h"
#include "ctl/commands/command.h"
#include "ctl/commands/query.h"
#include "ctl/output/terminal.h"
#include "ctl/output/units.h"

#include <errno.h>
#include <string.h>

static int open_endpoint(struct call *call, uint16_t port, int connect_timeout_ms)
{
	struct xport_options options = XPORT_OPTIONS_INIT;

	options.connect_timeout_ms = connect_timeout_ms;
	options.events = XPORT_EVENT_FAILED | XPORT_EVENT_GONE;
	*call = (struct call){ 0 };

	int r = xport_open(&call->ep, port, &options);
	if (r == -EADDRINUSE) {
		fail(0, "port %u is in use", port);
		advise("`xportctl status` shows who holds it.");
		return EXIT_FAILED;
	}
	if (r == -EPERM) {
		fail(0, "port %u is reserved", port);
		advise("Ports below 1024 are root's, and control.reserved_ports gives others to "
		       "users.");
		return EXIT_FAILED;
	}
	return r < 0 ? fail_to_attach(r) : EXIT_OK;
}

int call_listen(struct call *call, uint16_t port)
{
	return open_endpoint(call, port, 0);
}

void call_set_peer(struct call *call, const struct xport_addr *peer)
{
	call->peer = *peer;
	xport_addr_format(peer, call->peer_text, sizeof(call->peer_text));
}

bool call_is_peer(const struct call *call, const struct xport_addr *addr)
{
	if (addr->port != call->peer.port)
		return false;
	/* A node with several addresses may answer from another than the one dialled. */
	if (addr->incarnation && call->peer.incarnation)
		return addr->incarnation == call->peer.incarnation;
	return !call->peer.incarnation || !memcmp(addr->node, call->peer.node, sizeof(addr->node));
}

bool is_greeting(const struct service *service, const void *message, size_t len)
{
	return len == strlen(service->greeting) && !memcmp(message, service->greeting, len);
}

int call_take_events(struct call *call)
{
	struct xport_event event;

	while (xport_next_event(call->ep, &event) >= 0) {
		if (call_is_peer(call, &event.addr))
			return event.error ?: -ECONNRESET;
		if (event.type == XPORT_EVENT_FAILED)
			xport_reset(call->ep, &event.addr);
	}
	return 0;
}

/* Makes way past a message that is too long for the buffer, unless it is the peer's. */
static int drop_if_stray(struct call *call)
{
	struct xport_addr from;
	const void *message;

	ssize_t len = xport_view(call->ep, &from, &message, 0);
	if (len < 0)
		return 0;
	xport_release(call->ep);
	return call_is_peer(call, &from) ? -EPROTO : 0;
}

static ssize_t receive_from(struct call *call, struct xport_addr *from, void *buf, size_t cap,
			    int timeout_ms)
{
	for (;;) {
		ssize_t r = xport_recv(call->ep, from, buf, cap, timeout_ms);

		if (r >= 0 && call_is_peer(call, from))
			return r;
		if (r == -ENOMSG)
			r = call_take_events(call);
		else if (r == -EMSGSIZE)
			r = drop_if_stray(call);
		if (r < 0)
			return r;
	}
}

ssize_t call_receive(struct call *call, void *buf, size_t cap, int timeout_ms)
{
	struct xport_addr from;

	return receive_from(call, &from, buf, cap, timeout_ms);
}

static void advise_on_silent_node(const struct call *call)
{
	Report__Report *report;

	if (query(REPORT__QUERY__TOPIC__PING, &call->peer, &report))
		return;
	if (*report->network->closed)
		advise_on_closed_network(report->network);
	else
		advise("`xportctl ping %.*s` checks each path to it.",
		       (int)(strrchr(call->peer_text, ':') - call->peer_text), call->peer_text);
	query_free(report);
}

int call_fail(struct call *call, int error)
{
	if (error == -ECONNRESET)
		return fail(EXIT_FAILED, "%s went away", call->peer_text);
	fail(0, "%s: %s", call->peer_text, xport_strerror(error));
	if (error == -EHOSTUNREACH)
		advise_on_silent_node(call);
	return EXIT_FAILED;
}

static int greet(struct call *call, const struct service *service, int timeout_ms)
{
	const char *greeting = service->greeting;
	char reason[CALL_REASON_MAX];
	struct xport_addr from;

	ssize_t r = xport_send(call->ep, &call->peer, greeting, strlen(greeting), -1);
	if (!r)
		r = xport_flush(call->ep, &call->peer, -1);
	if (!r)
		r = receive_from(call, &from, reason, sizeof(reason), timeout_ms);
	if (!r) {
		call->peer = from;
		return EXIT_OK;
	}
	if (r == -EAGAIN || r == -EPROTO || (r > 0 && is_greeting(service, reason, r)))
		return fail(EXIT_FAILED, "%s is bound, but does not answer as `%s` would",
			    call->peer_text, service->command);
	if (r > 0)
		return fail(EXIT_FAILED, "%s refused: %.*s", call->peer_text, (int)r, reason);
	call_fail(call, (int)r);
	if (r == -ECONNREFUSED)
		advise("Start `%s %u` there, or wait longer with --timeout.", service->command,
		       call->peer.port);
	return EXIT_FAILED;
}

int call_dial(struct call *call, const struct xport_addr *to, const struct service *service,
	      uint64_t timeout_ns)
{
	int timeout_ms = (int)(timeout_ns / NS_PER_MS);

	int code = open_endpoint(call, 0, timeout_ms);
	if (code)
		return code;
	call_set_peer(call, to);
	code = greet(call, service, timeout_ms);
	if (code)
		xport_close(call->ep);
	return code;
}
