/* Times round trips.
 *
 *	pingpong 7000 &		answers on port 7000 until its first caller has finished
 *	pingpong local:7000	calls it
 *
 * Build: cc pingpong.c $(pkg-config --cflags --libs xportclient) */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <xport.h>

enum { ROUNDS = 1000, TIMEOUT_MS = 30000 };

static size_t must(ssize_t result, const char *doing)
{
	if (result >= 0)
		return (size_t)result;
	fprintf(stderr, "pingpong: %s: %s\n", doing, xport_strerror((int)result));
	exit(EXIT_FAILURE);
}

static double now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static void answer(struct xport *ep)
{
	for (int round = 0; round <= ROUNDS; round++) {
		struct xport_addr caller;
		char ball[64];
		size_t len = must(xport_recv(ep, &caller, ball, sizeof(ball), -1), "receive");

		must(xport_send(ep, &caller, ball, len, TIMEOUT_MS), "send");
	}
}

static void call(struct xport *ep, const char *address)
{
	struct xport_addr peer;
	int ball = 0;

	must(xport_addr_parse(&peer, address), address);
	/* The first message waits for the other side to start, so it is not timed. */
	must(xport_send(ep, &peer, &ball, sizeof(ball), TIMEOUT_MS), "send");
	must(xport_flush(ep, &peer, TIMEOUT_MS), address);
	must(xport_recv(ep, NULL, &ball, sizeof(ball), TIMEOUT_MS), "receive");

	double began = now_us();
	for (; ball < ROUNDS; ball++) {
		must(xport_send(ep, &peer, &ball, sizeof(ball), TIMEOUT_MS), "send");
		must(xport_recv(ep, NULL, &ball, sizeof(ball), TIMEOUT_MS), "receive");
	}
	printf("%d round trips, %.2f us each\n", ball, (now_us() - began) / ROUNDS);
}

int main(int argc, char **argv)
{
	char *end;
	long port = strtol(argc == 2 ? argv[1] : "", &end, 10);
	int calls = strchr(end, ':') != NULL;
	struct xport *ep;

	if (!calls && (port < 1 || port > UINT16_MAX || *end)) {
		fputs("usage: pingpong PORT | pingpong HOST:PORT\n", stderr);
		return EXIT_FAILURE;
	}
	must(xport_open(&ep, calls ? 0 : (uint16_t)port, NULL), "open");
	if (calls)
		call(ep, argv[1]);
	else
		answer(ep);
	xport_close(ep);
	return EXIT_SUCCESS;
}
