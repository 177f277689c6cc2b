#include "tests/feeds/rig.h"

static bool is_lossy(void)
{
	return number_from_env("XPORT_TEST_LOSS", 0);
}

void add_each_placement(const TTest *test)
{
	if (is_lossy())
		harness_need_root();
	harness_add_loop(test, is_lossy() ? 1 : PLACEMENTS);
}

void add_local(const TTest *test)
{
	if (!is_lossy())
		harness_add(test);
}

struct xport_addr feed_addr(const struct node *node, uint16_t topic)
{
	struct xport_addr feed;

	expect(xport_addr_parse(&feed, text("%s:%d/%u", node->address, PORT, topic)), 0);
	return feed;
}

struct feed_rig rig_new(int placement)
{
	struct pair pair = pair_new(placement == LOCAL ? WAY_BOX : WAY_NETWORK);

	return (struct feed_rig){ pair.from, pair.to, .feed = feed_addr(pair.from, TOPIC) };
}

void rig_start(struct feed_rig *rig)
{
	pair_start(&(struct pair){ .from = rig->from, .to = rig->to });
}

struct feed_rig rig_started(int placement)
{
	struct feed_rig rig = rig_new(placement);

	rig_start(&rig);
	return rig;
}

void rig_publish(struct feed_rig *rig, size_t log_bytes, int max_lag_ms)
{
	struct xport_feed_options options = { sizeof(options), log_bytes, max_lag_ms };

	if (!rig->publisher)
		rig->publisher = node_open(rig->from, PORT, NULL);
	expect(xport_publish(rig->publisher, TOPIC, &options, &rig->own), 0);
}

void rig_close_publisher(struct feed_rig *rig)
{
	xport_close(rig->publisher);
	rig->publisher = NULL;
}

static struct xport *open_subscriber(const struct feed_rig *rig)
{
	struct xport_options options = XPORT_OPTIONS_INIT;

	options.events = XPORT_EVENT_GONE | XPORT_EVENT_FAILED;
	return node_open(rig->to, 0, &options);
}

struct xport *rig_subscribe(const struct feed_rig *rig, enum xport_feed_place start,
			    enum xport_feed_place resume)
{
	struct xport_subscribe_options options = { sizeof(options), start, resume };
	struct xport *ep = open_subscriber(rig);

	expect(xport_subscribe(ep, &rig->feed, &options, PATIENCE_MS), 0);
	return ep;
}

struct xport *rig_subscribe_early(const struct feed_rig *rig)
{
	uint64_t before = node_counter(rig->from, "feed_subscribers");
	struct xport *ep = open_subscriber(rig);

	expect(xport_subscribe(ep, &rig->feed, NULL, 0), -EAGAIN);
	eventually(node_counter(rig->from, "feed_subscribers") > before);
	return ep;
}

size_t numbered_len(uint64_t number)
{
	uint64_t most = seeded_below(&number, 8) ? 100 : NUMBERED_LEN_MAX;

	return sizeof(number) + seeded_below(&number, most - sizeof(number));
}

size_t numbered_fill(void *buf, uint64_t number)
{
	size_t len = numbered_len(number);

	memcpy(buf, &number, sizeof(number));
	pattern_fill((char *)buf + sizeof(number), len - sizeof(number), number);
	return len;
}

uint64_t numbered_check(const void *buf, size_t len)
{
	uint64_t number;

	require(len >= sizeof(number), "a message of %zu bytes", len);
	memcpy(&number, buf, sizeof(number));
	require(len == numbered_len(number) && pattern_matches((const char *)buf + sizeof(number),
							       len - sizeof(number), number),
		"message %lu is torn", (unsigned long)number);
	return number;
}

int rig_try_send(struct feed_rig *rig, int timeout_ms)
{
	char buf[NUMBERED_LEN_MAX];
	int r = xport_send(rig->publisher, &rig->own, buf, numbered_fill(buf, rig->sent),
			   timeout_ms);

	rig->sent += !r;
	return r;
}

void rig_send(struct feed_rig *rig, uint64_t count)
{
	while (count--)
		expect(rig_try_send(rig, PATIENCE_MS), 0);
}

void rig_fill(struct feed_rig *rig)
{
	uint64_t limit = rig->sent + 1000000;
	int r;

	while (!(r = rig_try_send(rig, 3 * MOMENT_MS)))
		require(rig->sent < limit, "the log takes messages without bound");
	expect(r, -EAGAIN);
}

int64_t numbered_recv(struct xport *ep, int timeout_ms)
{
	char buf[NUMBERED_LEN_MAX];
	ssize_t len = xport_recv(ep, NULL, buf, sizeof(buf), timeout_ms);

	return len < 0 ? len : (int64_t)numbered_check(buf, len);
}

void expect_numbers(struct xport *ep, uint64_t first, uint64_t end)
{
	for (uint64_t number = first; number < end; number++)
		expect(numbered_recv(ep, PATIENCE_MS), number);
}

struct xport_subscription_state subscription_state(struct xport *ep, const struct xport_addr *feed)
{
	struct xport_subscription_state state;

	expect(xport_subscription_state(ep, feed, &state), 0);
	return state;
}

uint64_t expect_gap(struct xport *ep, const struct xport_addr *feed)
{
	char buf[NUMBERED_LEN_MAX];
	struct xport_addr from;

	expect(xport_recv(ep, &from, buf, sizeof(buf), PATIENCE_MS), -EOVERFLOW);
	expect(memcmp(&from, feed, sizeof(from)), 0);
	return subscription_state(ep, feed).last_gap;
}
