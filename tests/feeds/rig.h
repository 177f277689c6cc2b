/* A publisher, and the node of its subscribers: its own, or another. Each message begins with its
 * number, from which its length and its other bytes follow. */
#pragma once

#include "tests/e2e/pair.h"

enum { TOPIC = 5, SMALL_LOG = 64 << 10, NUMBERED_LEN_MAX = 3000 };
enum { LOCAL, REMOTE, PLACEMENTS };

struct feed_rig {
	struct node *from, *to;
	struct xport *publisher;
	struct xport_addr own, feed; /* as the publisher and the subscribers name it */
	uint64_t sent;
};

/* Runs @test with each placement in _i, or under $XPORT_TEST_LOSS once, between lossy hosts. */
void add_each_placement(const TTest *test);
/* For a test that needs one node. Under $XPORT_TEST_LOSS every rig has two, so it is left out. */
void add_local(const TTest *test);
/* The nodes are not yet started. */
struct feed_rig rig_new(int placement);
void rig_start(struct feed_rig *rig);
struct feed_rig rig_started(int placement);
struct xport_addr feed_addr(const struct node *node, uint16_t topic);
/* Opens the publisher if need be. */
void rig_publish(struct feed_rig *rig, size_t log_bytes, int max_lag_ms);
void rig_close_publisher(struct feed_rig *rig);
/* Opens an endpoint that wants GONE and FAILED events, and has subscribed. */
struct xport *rig_subscribe(const struct feed_rig *rig, enum xport_feed_place start,
			    enum xport_feed_place resume);
/* The same, before there is a publisher. It returns once the publisher's daemon knows. */
struct xport *rig_subscribe_early(const struct feed_rig *rig);

int rig_try_send(struct feed_rig *rig, int timeout_ms);
void rig_send(struct feed_rig *rig, uint64_t count);
/* Sends until the log has had no room for a moment. */
void rig_fill(struct feed_rig *rig);

size_t numbered_len(uint64_t number);
size_t numbered_fill(void *buf, uint64_t number);
/* Fails unless the message is whole, and returns its number. */
uint64_t numbered_check(const void *buf, size_t len);
/* The next message's number, or the receive's error. */
int64_t numbered_recv(struct xport *ep, int timeout_ms);
/* Receives the messages from @first to before @end. */
void expect_numbers(struct xport *ep, uint64_t first, uint64_t end);
/* Waits for -EOVERFLOW, and returns how many were missed. */
uint64_t expect_gap(struct xport *ep, const struct xport_addr *feed);
struct xport_subscription_state subscription_state(struct xport *ep, const struct xport_addr *feed);
