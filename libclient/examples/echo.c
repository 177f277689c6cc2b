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

/* Sends the message back from where it lies. A client that does not read loses its echoes. */
static int echo_one(struct xport *ep)
{
	struct xport_addr client;
	const void *message;
	ssize_t len = xport_view(ep, &client, &message, 0);

	if (len < 0)
		return (int)len;

	int r = xport_send(ep, &client, message, (size_t)len, 0);
	if (r < 0)
		complain(&client, r);
	return xport_release(ep);
}

/* A failed flow is remembered until it is reset. */
static int forget_failed_client(struct xport *ep)
{
	struct xport_event event;
	int r = xport_next_event(ep, &event);

	if (r < 0)
		return r;
	complain(&event.addr, event.error);
	return xport_reset(ep, &event.addr);
}

static void on_readable(evutil_socket_t fd, short what, void *argument)
{
	struct server *server = argument;
	int r = 0;

	for (int i = 0; !r && i < MESSAGES_PER_TURN; i++) {
		r = echo_one(server->ep);
		if (r == -ENOMSG)
			r = forget_failed_client(server->ep);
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
	options.events = XPORT_EVENT_FAILED;

	int r = xport_open(&ep, (uint16_t)port, &options);
	if (r < 0) {
		fprintf(stderr, "echo-server: %s\n", xport_strerror(r));
		return EXIT_FAILURE;
	}
	serve(ep);
	xport_close(ep);
	return EXIT_FAILURE;
}
