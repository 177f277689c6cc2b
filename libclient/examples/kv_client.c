/* A client of the key-value server, on libevent: `kv-client alice@node2:7000 colour=red colour`.
 *
 * It makes each request in turn and prints the value. If the server goes away it asks the next one
 * again, which is safe because reading or writing twice does no harm.
 *
 * Build: cc kv_client.c $(pkg-config --cflags --libs xportclient libevent_core) */
#include "kv.h"

#include <err.h>
#include <errno.h>
#include <event2/event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xport.h>

static struct xport *ep;
static struct xport_addr server;
static struct event_base *loop;
static char **requests; /* those not yet answered */
static uint32_t request_id;

static void check(ssize_t result)
{
	if (result < 0)
		errx(EXIT_FAILURE, "%s", xport_strerror((int)result));
}

static void ask(void);

static void take_reply(const struct kv_message *reply, size_t len)
{
	/* A request that was made twice may be answered twice. */
	if (len < KV_HEADER || reply->id != request_id)
		return;
	printf("%.*s\n", (int)(len - KV_HEADER), reply->text);
	request_id++;
	if (*++requests)
		ask();
	else
		event_base_loopbreak(loop);
}

/* The transport's part begins. */

static void ask(void)
{
	struct iovec parts[] = { { &request_id, KV_HEADER }, { *requests, strlen(*requests) } };

	check(xport_watch(ep, &server));
	while (xport_sendv(ep, &server, parts, 2, -1) == -ECONNRESET)
		check(xport_reset(ep, &server));
}

static void on_readable(evutil_socket_t fd, short what, void *unused)
{
	struct kv_message reply;
	struct xport_event gone;
	struct xport_addr from;
	ssize_t len;

	while (*requests && (len = xport_recv(ep, &from, &reply, sizeof(reply), 0)) != -EAGAIN) {
		if (len >= 0 && xport_addr_match(ep, &server, &from) == 1)
			take_reply(&reply, (size_t)len);
		else if (len == -ENOMSG && !xport_next_event(ep, &gone))
			!gone.error || gone.error == -ECONNRESET ? ask() : check(gone.error);
	}
}

/* The transport's part ends. */

int main(int argc, char **argv)
{
	struct xport_options options = XPORT_OPTIONS_INIT;

	if (argc < 3)
		errx(EXIT_FAILURE, "usage: kv-client [USER@]HOST:PORT KEY[=VALUE]...");
	requests = argv + 2;
	for (char **request = requests; *request; request++)
		check(strlen(*request) > sizeof(struct kv_message) - KV_HEADER ? -EMSGSIZE : 0);
	options.message_max = sizeof(struct kv_message);
	check(xport_addr_parse(&server, argv[1]));
	check(xport_open(&ep, 0, &options));

	loop = event_base_new();

	struct event *readable =
		loop ? event_new(loop, xport_fd(ep), EV_READ | EV_PERSIST, on_readable, NULL)
		     : NULL;
	if (!readable || event_add(readable, NULL))
		errx(EXIT_FAILURE, "cannot start the event loop");
	ask();
	event_base_dispatch(loop);
	event_free(readable);
	event_base_free(loop);
	xport_close(ep);
	return *requests ? EXIT_FAILURE : EXIT_SUCCESS;
}
