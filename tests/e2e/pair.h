/* A sender and a receiver, joined in one of the ways that a flow can travel. */
#pragma once

#include "tests/e2e/harness/harness.h"

enum way { WAY_DAEMON, WAY_BOX, WAY_NETWORK, WAY_COUNT };
enum { PORT = 7000, OTHER_PORT = 7001 };
/* Long enough for a wrong outcome to show, where the right one is that nothing happens. */
enum { MOMENT_MS = 100 };

struct pair {
	enum way way;
	struct node *from, *to; /* the same, unless the way is the network */
	struct xport_addr addr; /* of PORT */
	struct xport_options tx_options, rx_options;
	struct xport *tx, *rx;
	struct checked_stream sent, received;
};

/* Runs @test once for each way, which it gets in _i. With $XPORT_TEST_LOSS it runs only once,
 * between two hosts that lose that percentage of their frames. */
void add_each_way(const TTest *test);

/* The nodes are not yet started. */
struct pair pair_new(enum way way);
/* Gives both nodes a setting. */
void pair_set(struct pair *pair, const char *setting);
/* Starts the daemons that are not running. */
void pair_start(struct pair *pair);
/* Starts the daemons, opens both endpoints, and passes messages until the flow takes its way. */
void pair_connect(struct pair *pair);
struct pair pair_started(enum way way);
struct pair pair_connected(enum way way);
/* Passes messages until the flow takes its way. */
void pair_warm_up(struct pair *pair);

/* Begins a new stream. */
void pair_use_sizes(struct pair *pair, size_t min_len, size_t max_len);
void pair_send(struct pair *pair, uint64_t count);
/* Receives all that was sent, and nothing more. */
void pair_drain(struct pair *pair);
/* Sends and receives, one message at a time. */
void pair_pass(struct pair *pair, uint64_t count);
/* Sends until the flow has had no room for a moment. Returns the bytes that it took. */
uint64_t pair_fill(struct pair *pair);
/* Expects the flow to fail, and every send and flush to say why. */
void pair_expect_failure(struct pair *pair, int error);

struct xport_flow_state flow_state(struct xport *ep, const struct xport_addr *to);
struct xport_addr addr_of(struct xport *ep);
void send_text(struct xport *ep, const struct xport_addr *to, const char *words);
/* Returns the sender. */
struct xport_addr expect_text(struct xport *ep, const char *words);
void expect_silence(struct xport *ep);
/* Waits for an event, which must come before any message. */
struct xport_event expect_event(struct xport *ep, enum xport_event_type type);
