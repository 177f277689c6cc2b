/* A feed of prices.
 *
 *	ticker 7000 100 &	publishes 100 prices on topic 1, once somebody listens
 *	ticker local:7000/1	prints them until the publisher has gone
 *
 * Build: cc ticker.c $(pkg-config --cflags --libs xportclient) */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <xport.h>

enum { PRICES = 1 };

struct tick {
	int32_t number, cents;
};

static void must(ssize_t result, const char *doing)
{
	if (result >= 0)
		return;
	fprintf(stderr, "ticker: %s: %s\n", doing, xport_strerror((int)result));
	exit(EXIT_FAILURE);
}

static void publish(uint16_t port, long count)
{
	struct tick tick = { 0, 10000 };
	struct xport_addr feed;
	struct xport *ep;

	must(xport_open(&ep, port, NULL), "open");
	must(xport_publish(ep, PRICES, NULL, &feed), "publish");
	must(xport_await_subscribers(ep, &feed, 1, -1), "await a subscriber");
	for (; tick.number < count; tick.number++) {
		must(xport_send(ep, &feed, &tick, sizeof(tick), -1), "send");
		tick.cents += tick.number * 7 % 11 - 5;
		usleep(1000);
	}
	xport_close(ep);
}

static void report_gap(struct xport *ep, const struct xport_addr *feed)
{
	struct xport_subscription_state state;

	must(xport_subscription_state(ep, feed, &state), "state");
	if (state.last_gap == XPORT_MISSED_UNKNOWN)
		puts("may have missed prices");
	else
		printf("missed %" PRIu64 " prices\n", state.last_gap);
}

static void subscribe(const char *address)
{
	struct xport_options options = XPORT_OPTIONS_INIT;
	struct xport_addr feed;
	struct tick tick;
	struct xport *ep;
	ssize_t r;

	/* Without this event, it would go on with the feed's next publisher. */
	options.events = XPORT_EVENT_GONE;
	must(xport_addr_parse(&feed, address), address);
	must(xport_open(&ep, 0, &options), "open");
	must(xport_subscribe(ep, &feed, NULL, -1), address);
	while ((r = xport_recv(ep, NULL, &tick, sizeof(tick), -1)) != -ENOMSG) {
		if (r == sizeof(tick))
			printf("%" PRId32 ": %.2f\n", tick.number, tick.cents / 100.0);
		else if (r == -EOVERFLOW)
			report_gap(ep, &feed);
		else
			must(r, "receive");
	}
	xport_close(ep);
}

int main(int argc, char **argv)
{
	long port = argc == 3 ? strtol(argv[1], NULL, 10) : 0;

	if (argc == 2) {
		subscribe(argv[1]);
	} else if (port >= 1 && port <= UINT16_MAX) {
		publish((uint16_t)port, strtol(argv[2], NULL, 10));
	} else {
		fputs("usage: ticker PORT COUNT | ticker HOST:PORT/TOPIC\n", stderr);
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}
