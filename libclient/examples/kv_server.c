/* A key-value server on libevent: `kv-server 7000 "alice, @traders"`.
 *
 * It never waits for a client and keeps no queue. It takes a request only once there is room for
 * the reply, and pauses a client for as long as there is none.
 *
 * Build: cc kv_server.c $(pkg-config --cflags --libs xportclient libevent_core) */
#include "kv.h"

#include <err.h>
#include <errno.h>
#include <event2/event.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <xport.h>

static void *entries; /* a tree of "KEY=VALUE" strings */

static int compare_keys(const void *a, const void *b)
{
	size_t a_len = strcspn(a, "="), b_len = strcspn(b, "=");

	return a_len == b_len ? memcmp(a, b, a_len) : (a_len > b_len) - (a_len < b_len);
}

/* Takes @text, and returns its key's value. */
static const char *read_or_write(char *text)
{
	char **entry = tfind(text, &entries, compare_keys);

	if (!strchr(text, '=')) {
		free(text);
	} else if (entry) {
		free(*entry);
		*entry = text;
	} else if (!(entry = tsearch(text, &entries, compare_keys))) {
		errx(EXIT_FAILURE, "out of memory");
	}
	return entry ? strchr(*entry, '=') + 1 : "";
}

/* Returns the reply's length. */
static size_t execute(const struct kv_message *request, size_t len, struct kv_message *reply)
{
	char *text = strndup(request->text, len < KV_HEADER ? 0 : len - KV_HEADER);

	if (!text)
		errx(EXIT_FAILURE, "out of memory");

	const char *value = read_or_write(text);
	reply->id = len < KV_HEADER ? 0 : request->id;
	return KV_HEADER + (size_t)(stpcpy(reply->text, value) - reply->text);
}

/* The transport's part begins. */

static ssize_t serve_one(struct xport *ep)
{
	struct xport_event writable;
	struct kv_message request;
	struct xport_addr client;
	void *reply;
	ssize_t r;

	if ((r = xport_peek(ep, &client, 0)) == -ENOMSG && !(r = xport_next_event(ep, &writable)))
		return xport_resume(ep, &writable.addr);
	if (r < 0)
		return r;
	if ((r = xport_reserve(ep, &client, sizeof(request), &reply, 0)) < 0)
		return r == -EAGAIN ? xport_pause(ep, &client) : xport_discard(ep, NULL, 0);
	r = xport_recv(ep, NULL, &request, sizeof(request), 0);
	return r < 0 ? xport_cancel(ep) : xport_commit(ep, execute(&request, (size_t)r, reply));
}

static void on_readable(evutil_socket_t fd, short what, void *ep)
{
	while (serve_one(ep) != -EAGAIN)
		;
}

/* The transport's part ends. */

int main(int argc, char **argv)
{
	struct xport_options options = XPORT_OPTIONS_INIT;
	char *end;
	long port = strtol(argc == 2 || argc == 3 ? argv[1] : "", &end, 10);
	struct xport *ep;

	if (port < 1 || port > UINT16_MAX || *end)
		errx(EXIT_FAILURE, "usage: kv-server PORT [ALLOWED USERS AND @GROUPS]");
	options.allow = argv[2];
	options.events = XPORT_EVENT_WRITABLE;
	options.message_max = sizeof(struct kv_message);

	int r = xport_open(&ep, (uint16_t)port, &options);
	if (r < 0)
		errx(EXIT_FAILURE, "%s", xport_strerror(r));

	struct event_base *loop = event_base_new();
	struct event *readable =
		loop ? event_new(loop, xport_fd(ep), EV_READ | EV_PERSIST, on_readable, ep) : NULL;
	if (readable && !event_add(readable, NULL))
		event_base_dispatch(loop);
	errx(EXIT_FAILURE, "the event loop failed");
}
