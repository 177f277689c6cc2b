#include "tests/sim/crash_feed.h"

#include "tests/sim/crash_message.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

enum {
	PORT = 7000,
	TOPIC = 5,
	SUBSCRIBERS = 5,
	LOG_BYTES = 64 << 10,
	MESSAGE_BYTES_MAX = LOG_BYTES / 8,
};

static struct publisher {
	struct node *node;
	struct xport *ep;
	struct xport_addr own, named;
	int max_lag_ms;
	uint32_t count, sent, len_max;
	unsigned successors;
	uint64_t sends_ns, pause_ns;
} publisher;

static struct subscriber {
	struct node *node;
	struct xport *ep;
	struct xport_subscribe_options options;
	uint32_t joins_at, stops_at, ends_at; /* in messages published */
	uint64_t reads_ns, pause_ns;
	bool dies; /* at ends_at; else it reads to the end */
	bool has_joined, has_stopped, is_done;
	uint32_t joined_by; /* it must account for every message from this one */
	bool has_read;
	uint32_t next;
} subscribers[SUBSCRIBERS];

static struct world *world;
static uint64_t steps;

static size_t fill(uint8_t *message, uint32_t number)
{
	return message_fill(message, &number, sizeof(number), number, publisher.len_max);
}

static void make_up_subscriber(struct subscriber *self)
{
	self->node = &world->nodes[world_below(world, world->node_count)];
	self->options = (struct xport_subscribe_options)XPORT_SUBSCRIBE_OPTIONS_INIT;
	self->options.start = world_chance(world, 0.5) ? XPORT_FEED_OLDEST : XPORT_FEED_NEWEST;
	self->options.resume = world_chance(world, 0.5) ? XPORT_FEED_OLDEST : XPORT_FEED_NEWEST;
	self->joins_at = world_chance(world, 0.5) ? 0 : world_below(world, publisher.count);
	self->stops_at = world_below(world, 2 * publisher.count);
	self->ends_at = world_below(world, publisher.count);
	self->dies = world_chance(world, 0.3);
	self->pause_ns = world_between(world, 1, USEC(400));
}

static void make_up_feed(struct world *in)
{
	static const int max_lags_ms[] = { -1, 0, 2 };

	world = in;
	publisher.node = &world->nodes[world_below(world, world->node_count)];
	publisher.max_lag_ms = max_lags_ms[world_below(world, COUNT_OF(max_lags_ms))];
	publisher.count = 50 + world_below(world, 250);
	publisher.successors = world_below(world, 3);
	publisher.len_max = 1 + world_below(world, MESSAGE_BYTES_MAX);
	publisher.pause_ns = world_between(world, 1, USEC(200));
	REQUIRE(world, !xport_addr_parse(&publisher.named, "local:7000/5"));
	memcpy(publisher.named.node, &publisher.node->ports[0].rail.info.ip,
	       sizeof(publisher.named.node));
	for (struct subscriber *each = subscribers; each < subscribers + SUBSCRIBERS; each++)
		make_up_subscriber(each);
	subscribers[SUBSCRIBERS - 1].joins_at = publisher.count - 1;
}

/* The last message waits for all who are to read it, so that each has one to end on. */
static bool may_publish(void)
{
	for (const struct subscriber *each = subscribers; each < subscribers + SUBSCRIBERS; each++)
		if (publisher.sent == publisher.count - 1 && !each->has_joined && !each->is_done)
			return false;
	return publisher.sent < publisher.count && publisher.sends_ns <= world->now_ns;
}

static void hand_over(void)
{
	publisher.successors--;
	xport_close(publisher.ep);
	publisher.ep = NULL;
	publisher.sends_ns = world->now_ns + world_between(world, 1, SEC(4));
	/* One joins between two publishers, beside one that may still be reading the first. */
	struct subscriber *late = &subscribers[SUBSCRIBERS - 1];
	const struct subscriber *early = &subscribers[world_below(world, SUBSCRIBERS - 1)];

	if (!late->ep)
		*late = (struct subscriber){ early->node, .options = early->options };
}

static void publish_some(void)
{
	struct xport_feed_options options = { sizeof(options), LOG_BYTES, publisher.max_lag_ms };
	uint8_t message[sizeof(uint32_t) + MESSAGE_BYTES_MAX];
	int error = 0;

	if (!publisher.ep && publisher.sends_ns <= world->now_ns) {
		publisher.ep = daemon_attach(publisher.node, PORT);
		error = xport_publish(publisher.ep, TOPIC, &options, &publisher.own);
	}
	while (!error && may_publish()) {
		error = xport_send(publisher.ep, &publisher.own, message,
				   fill(message, publisher.sent), 0);
		publisher.sent += !error;
		steps += !error;
		if (publisher.pause_ns > USEC(10))
			publisher.sends_ns = world->now_ns + publisher.pause_ns;
	}
	if (error && error != -EAGAIN)
		world_fail(world, "publisher: %s", xport_strerror(error));
	if (publisher.ep && publisher.successors && publisher.sent < publisher.count &&
	    world_chance(world, error ? 0.05 : 0.002))
		hand_over();
}

static void join(struct subscriber *self)
{
	self->ep = self->ep ?: daemon_attach(self->node, 0);

	int error = xport_subscribe(self->ep, &publisher.named, &self->options, 0);
	if (error && error != -EAGAIN)
		world_fail(world, "subscribe: %s", xport_strerror(error));
	self->has_joined = !error;
	self->joined_by = publisher.sent;
}

static void take_gap(struct subscriber *self)
{
	struct xport_subscription_state state;

	/* The oldest message may be overwritten before a newcomer has read it. */
	REQUIRE(world, publisher.max_lag_ms >= 0 || self->options.start == XPORT_FEED_OLDEST);
	REQUIRE(world, !xport_subscription_state(self->ep, &publisher.named, &state));
	REQUIRE(world, state.last_gap && state.last_gap <= publisher.sent - self->next);
	self->next += (uint32_t)state.last_gap;
}

static void take_message(struct subscriber *self, const uint8_t *message, size_t len)
{
	uint8_t wanted[sizeof(uint32_t) + MESSAGE_BYTES_MAX];
	uint32_t number;

	memcpy(&number, message, sizeof(number));
	/* Before its first message, `next` counts only what it was told it missed. */
	REQUIRE(world,
		self->has_read ? number == self->next : number <= self->joined_by + self->next);
	REQUIRE(world, len == fill(wanted, number) && !memcmp(message, wanted, len));
	self->has_read = true;
	self->next = number + 1;
}

static void read_some(struct subscriber *self)
{
	uint8_t message[sizeof(uint32_t) + MESSAGE_BYTES_MAX];

	if (!self->has_stopped && publisher.sent >= self->stops_at) {
		self->has_stopped = true;
		self->reads_ns = world->now_ns + world_between(world, MSEC(1), MSEC(50));
	}
	while (self->reads_ns <= world->now_ns) {
		ssize_t len = xport_recv(self->ep, NULL, message, sizeof(message), 0);

		if (len == -EAGAIN)
			return;
		if (len == -EOVERFLOW)
			take_gap(self);
		else if (len < 0)
			world_fail(world, "subscriber: %s", xport_strerror((int)len));
		else
			take_message(self, message, len);
		steps++;
		if (self->pause_ns > USEC(10))
			self->reads_ns = world->now_ns + self->pause_ns;
	}
}

static void run_subscriber(struct subscriber *self)
{
	if (self->dies && publisher.sent >= self->ends_at) {
		if (self->ep)
			daemon_kill_client(self->ep);
		self->ep = NULL;
		self->is_done = true;
		return;
	}
	if (!self->has_joined && publisher.sent >= self->joins_at)
		join(self);
	if (self->has_joined)
		read_some(self);
	self->is_done = self->has_read && self->next == publisher.count;
}

static bool run_clients(void)
{
	bool is_busy = publisher.sent < publisher.count;

	for (struct subscriber *each = subscribers; each < subscribers + SUBSCRIBERS; each++) {
		run_subscriber(each);
		is_busy |= !each->is_done;
	}
	publish_some();
	return is_busy;
}

static void print_clients(void)
{
	fprintf(stderr, "node %u has published %u of %u, with max_lag %d\n",
		publisher.node->index + 1, publisher.sent, publisher.count, publisher.max_lag_ms);
	for (const struct subscriber *each = subscribers; each < subscribers + SUBSCRIBERS; each++)
		fprintf(stderr, "on node %u: %s, next %u\n", each->node->index + 1,
			each->is_done	   ? "done"
			: each->has_joined ? "reading"
					   : "joining",
			each->next);
}

static void close_clients(void)
{
	xport_close(publisher.ep);
	for (struct subscriber *each = subscribers; each < subscribers + SUBSCRIBERS; each++)
		xport_close(each->ep);
}

const struct clients_script crash_feed = { make_up_feed, run_clients, print_clients, close_clients,
					   &steps };
