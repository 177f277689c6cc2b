/* An echo server on libevent: `echo-server 7000`. It never waits for a client.
 *
 * Build: cc echo.c $(pkg-config --cflags --libs xportclient libevent_core) */
#include <errno.h>
#include <event2/event.h>
#include <stdio.h>
#include <stdlib.h>
#include <xport.h>

enum { MESSAGES_PER_TURN = 256 };

struct server {
	struct xport *ep;
	struct event *readable;
};

static void complain(const struct xport_addr *client, int error)
{
	char name[XPORT_ADDR_TEXT_MAX];

	xport_addr_format(client, name, sizeof(name));
	fprintf(stderr, "echo-server: no echo for %s: %s\n", name, xport_strerror(error));
}

/* Takes a message only once there is room for its echo, and receives it straight into that room. */
static int echo_one(struct xport *ep)
{
	struct xport_addr client;
	ssize_t len = xport_peek(ep, &client, 0);
	void *echo;

	if (len < 0)
		return (int)len;

	int r = xport_reserve(ep, &client, (size_t)len, &echo, 0);
	if (r == -EAGAIN)
		return xport_pause(ep, &client);
	if (r < 0) {
		complain(&client, r);
		len = xport_discard(ep, NULL, 0);
		return len < 0 ? (int)len : 0;
	}
	if (xport_recv(ep, NULL, echo, (size_t)len, 0) < 0)
		return xport_cancel(ep);
	r = xport_commit(ep, (size_t)len);
	if (r < 0)
		complain(&client, r);
	return 0;
}

/* Whether a client's flow has room again or has failed, its messages need wait no longer. */
static int take_event(struct xport *ep)
{
	struct xport_event event;
	int r = xport_next_event(ep, &event);

	if (r < 0)
		return r;
	if (event.type == XPORT_EVENT_FAILED)
		complain(&event.addr, event.error);
	return xport_resume(ep, &event.addr);
}

static void on_readable(evutil_socket_t fd, short what, void *argument)
{
	struct server *server = argument;
	int r = 0;

	for (int i = 0; !r && i < MESSAGES_PER_TURN; i++) {
		r = echo_one(server->ep);
		if (r == -ENOMSG)
			r = take_event(server->ep);
	}
	/* Only -EAGAIN arms the descriptor. Without it, come back after the loop's other work. */
	if (r == 0 || r == -EAGAIN)
		event_add(server->readable, r ? NULL : &(struct timeval){ 0 });
	else
		fprintf(stderr, "echo-server: %s\n", xport_strerror(r));
}

static void serve(struct xport *ep)
{
	struct event_base *loop = event_base_new();
	struct server server = { ep, NULL };

	if (!loop)
		return;
	server.readable = event_new(loop, xport_fd(ep), EV_READ, on_readable, &server);
	if (server.readable) {
		event_add(server.readable, NULL);
		event_base_dispatch(loop);
		event_free(server.readable);
	}
	event_base_free(loop);
}

int main(int argc, char **argv)
{
	struct xport_options options = XPORT_OPTIONS_INIT;
	char *end;
	long port = strtol(argc == 2 ? argv[1] : "", &end, 10);
	struct xport *ep;

	if (port < 1 || port > UINT16_MAX || *end) {
		fputs("usage: echo-server PORT\n", stderr);
		return EXIT_FAILURE;
	}
	options.events = XPORT_EVENT_WRITABLE | XPORT_EVENT_FAILED;

	int r = xport_open(&ep, (uint16_t)port, &options);
	if (r < 0) {
		fprintf(stderr, "echo-server: %s\n", xport_strerror(r));
		return EXIT_FAILURE;
	}
	serve(ep);
	xport_close(ep);
	return EXIT_FAILURE;
}
