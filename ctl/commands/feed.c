/* Feeds for the shell: each line is one message, without its newline. */
#include "ctl/commands/address.h"
#include "ctl/commands/call.h"
#include "ctl/commands/command.h"
#include "ctl/output/units.h"

#include <errno.h>
#include <inttypes.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int resolve_feed(struct xport_addr *feed, const char *text)
{
	return resolve(feed, text, 0)
		       ?: xport_addr_topic(feed)
			  ? EXIT_OK
			  : fail(EXIT_USAGE, "\"%s\" has no topic, as in node2:7000/1", text);
}

static int resolve_own_feed(struct xport_addr *feed, const char *text)
{
	char local[NI_MAXHOST];

	snprintf(local, sizeof(local), "local:%s", text);
	if (strchr(text, ':') || xport_addr_parse(feed, local) < 0 || !xport_addr_topic(feed))
		return fail(EXIT_USAGE, "\"%s\" is not a port and a topic, such as 7000/1", text);
	return EXIT_OK;
}

static int publish_lines(struct xport *ep, const struct xport_addr *feed)
{
	char *line = NULL;
	size_t cap = 0, number = 0;
	ssize_t len;
	int r = 0;

	for (; !r && (len = getline(&line, &cap, stdin)) > 0; number++)
		r = xport_send(ep, feed, line, len - (line[len - 1] == '\n'), -1);
	free(line);
	if (r == -EMSGSIZE)
		return fail(EXIT_FAILED, "line %zu is over a quarter of the log; raise --log",
			    number);
	if (!r && ferror(stdin))
		return fail(EXIT_FAILED, "standard input: %s", strerror(errno));
	r = r ?: xport_flush(ep, feed, -1);
	return r ? fail(EXIT_FAILED, "%s", xport_strerror(r)) : EXIT_OK;
}

int run_publish(const struct invocation *invocation)
{
	struct xport_feed_options options = { sizeof(options), invocation->log_bytes,
					      invocation->max_lag_ms };
	struct xport_addr feed = { 0 };
	struct call call;

	int code =
		resolve_own_feed(&feed, invocation->operands[0]) ?: call_listen(&call, feed.port);
	if (code)
		return code;

	int r = xport_publish(call.ep, xport_addr_topic(&feed), &options, &feed);
	if (!r)
		r = xport_await_subscribers(call.ep, &feed, (unsigned)invocation->subscribers, -1);
	code = r < 0 ? fail(EXIT_FAILED, "%s: %s", invocation->operands[0], xport_strerror(r))
		     : publish_lines(call.ep, &feed);
	xport_close(call.ep);
	return code;
}

struct listener {
	struct xport *ep;
	struct xport_addr feed;
	const struct invocation *invocation;
	bool is_terminal;
	uint64_t lines;
	int code;
};

static void put_line(const struct listener *listener, const char *message, size_t len)
{
	if (!listener->is_terminal)
		fwrite(message, 1, len, stdout);
	for (size_t at = 0; listener->is_terminal && at < len;) {
		char *piece = allocated(strndup(message + at, len - at)), *shown = printable(piece);

		at += strlen(piece) + 1;
		printf("%s%s", shown, at <= len ? "\\x00" : "");
		free(piece);
		free(shown);
	}
	putchar('\n');
}

static void report_gap(struct listener *listener)
{
	struct xport_subscription_state state = { 0 };

	xport_subscription_state(listener->ep, &listener->feed, &state);
	fflush(stdout);
	if (state.last_gap == XPORT_MISSED_UNKNOWN)
		listener->code =
			fail(EXIT_FAILED, "may have missed messages: a node lost its state");
	else
		listener->code = fail(EXIT_FAILED, "missed %" PRIu64 " message%s", state.last_gap,
				      plural(state.last_gap));
}

/* Returns 1 to go on, 0 at the feed's end, or an error. */
static int take_event(const struct listener *listener)
{
	struct xport_event event;

	if (xport_next_event(listener->ep, &event) < 0 || !xport_addr_topic(&event.addr) ||
	    (event.type == XPORT_EVENT_GONE && listener->invocation->follow))
		return 1;
	return event.error;
}

/* As take_event(). Output is flushed only when there is nothing more to read. */
static int take_message(struct listener *listener)
{
	struct xport_addr from;
	const void *message;
	ssize_t len = xport_view(listener->ep, &from, &message, 0);

	if (len == -EAGAIN && !fflush(stdout))
		len = xport_view(listener->ep, &from, &message, -1);
	if (len == -ENOMSG)
		return take_event(listener);
	if (len == -EOVERFLOW)
		report_gap(listener);
	if (len < 0)
		return len == -EOVERFLOW || len == -ECONNRESET || len == -EAGAIN ? 1 : (int)len;
	if (xport_addr_topic(&from)) {
		put_line(listener, message, len);
		listener->lines++;
	}
	xport_release(listener->ep);
	return !listener->invocation->count || listener->lines < listener->invocation->count;
}

int run_subscribe(const struct invocation *invocation)
{
	enum xport_feed_place place = invocation->oldest ? XPORT_FEED_OLDEST : XPORT_FEED_NEWEST;
	struct xport_subscribe_options options = { sizeof(options), place, place };
	struct listener listener = { .invocation = invocation,
				     .is_terminal = isatty(STDOUT_FILENO) };
	struct call call;

	int code = resolve_feed(&listener.feed, invocation->operands[0]) ?: call_listen(&call, 0);
	if (code)
		return code;
	listener.ep = call.ep;

	int r = xport_subscribe(call.ep, &listener.feed, &options, -1) ?: 1;
	while (r > 0 && !ferror(stdout))
		r = take_message(&listener);
	xport_close(call.ep);
	return r < 0 ? fail(EXIT_FAILED, "%s: %s", invocation->operands[0], xport_strerror(r))
		     : listener.code;
}
