/* Feeds run while subscribers join, stop, lag and die, publishers hand over, and daemons are
 * killed, at seeded random moments. Every subscriber must account for every message. It goes on for
 * $XPORT_CHAOS_SECONDS (5). $XPORT_TEST_SEED repeats the choices of a run. */
#include "tests/feeds/rig.h"

#include <inttypes.h>
#include <stdatomic.h>

enum { NODES = 2, FEEDS = 3, SUBSCRIBERS = 6 };

struct subscriber {
	struct feed *feed;
	const struct node *node;
	pid_t pid;
	bool is_mortal;
	_Atomic uint64_t next; /* 0 before its first message */
};

struct feed {
	const struct node *node;
	struct xport_addr addr;
	int max_lag_ms;
	pid_t pid;
	_Atomic uint64_t sent, gaps;
	atomic_bool hands_over, is_ending;
	struct subscriber subscribers[SUBSCRIBERS];
};

static struct feed *feeds;
static struct node *nodes[NODES];
static uint64_t dice, daemon_kills, subscriber_kills;

static uint64_t roll(uint64_t sides)
{
	return seeded_below(&dice, sides);
}

static void run_publisher(void *argument)
{
	struct feed *feed = argument;
	struct xport_feed_options options = { sizeof(options), SMALL_LOG, feed->max_lag_ms };
	struct feed_rig rig = { .publisher = node_open(feed->node, feed->addr.port, NULL) };

	for (expect(xport_publish(rig.publisher, TOPIC, &options, &rig.own), 0);
	     !feed->is_ending;) {
		rig_send(&rig, 1 + roll(1000));
		feed->sent = rig.sent;
		sleep_ms(roll(8));
		if (!atomic_exchange(&feed->hands_over, false))
			continue;
		xport_close(rig.publisher);
		rig.publisher = node_open(feed->node, feed->addr.port, NULL);
		options.log_bytes = SMALL_LOG << roll(3);
		expect(xport_publish(rig.publisher, TOPIC, &options, &rig.own), 0);
	}
	xport_close(rig.publisher);
}

static void note_gap(struct subscriber *self, struct xport *ep, bool joined_at_end)
{
	uint64_t missed = subscription_state(ep, &self->feed->addr).last_gap;

	/* The oldest message may be overwritten before a newcomer has read it. */
	require(self->feed->max_lag_ms >= 0 || !joined_at_end,
		"subscriber %td of a lossless feed missed %" PRIu64 " from %" PRIu64,
		self - self->feed->subscribers, missed, self->next);
	require(missed && missed != XPORT_MISSED_UNKNOWN, "a gap of %" PRIu64, missed);
	self->next += self->next ? missed : 0;
	self->feed->gaps++;
}

static void run_subscriber(void *argument)
{
	struct subscriber *self = argument;
	struct xport_subscribe_options options = { sizeof(options), self->is_mortal && roll(2),
						   roll(2) };
	struct xport *ep = node_open(self->node, 0, NULL);

	expect(xport_subscribe(ep, &self->feed->addr, &options, PATIENCE_MS), 0);
	for (;;) {
		int64_t number = numbered_recv(ep, -1);

		if (number == -EOVERFLOW) {
			note_gap(self, ep, options.start == XPORT_FEED_NEWEST);
			continue;
		}
		require(number >= 0 && (!self->next || (uint64_t)number == self->next),
			"a subscriber got %" PRId64 " instead of %" PRIu64, number, self->next);
		self->next = number + 1;
		if (!roll(5000))
			sleep_ms(roll(40));
	}
}

static void revive(struct subscriber *subscriber)
{
	subscriber->next = 0;
	roll(2);
	subscriber->pid = child_start(run_subscriber, subscriber);
}

static void start_feeds(void)
{
	static const int max_lags_ms[FEEDS] = { -1, 20, 0 };

	feeds = shared_memory(FEEDS * sizeof(*feeds));
	for (int i = 0; i < FEEDS; i++) {
		struct feed *feed = &feeds[i];

		feed->node = nodes[i % NODES];
		feed->addr = feed_addr(feed->node, TOPIC);
		feed->addr.port += i;
		feed->max_lag_ms = max_lags_ms[i];
		for (int j = 0; j < SUBSCRIBERS; j++) {
			feed->subscribers[j] = (struct subscriber){ feed, nodes[j % NODES],
								    .is_mortal = j >= NODES };
			revive(&feed->subscribers[j]);
		}
		feed->pid = child_start(run_publisher, feed);
	}
}

static void await_progress(void)
{
	for (struct feed *feed = feeds; feed < feeds + FEEDS; feed++) {
		uint64_t sent = feed->sent;

		for (int i = 0; i < SUBSCRIBERS; i++)
			eventually(feed->subscribers[i].next > sent);
	}
}

static void strike(void)
{
	struct subscriber *subscriber = &feeds[roll(FEEDS)].subscribers[roll(SUBSCRIBERS)];
	struct node *node = nodes[roll(NODES)];
	uint64_t choice = roll(10);

	if (choice < 2) {
		node_kill(node);
		node_spawn(node);
		daemon_kills++;
	} else if (choice < 4) {
		pid_t stopped = roll(4) ? subscriber->pid : node->pid;

		child_pause(stopped);
		sleep_ms(roll(50));
		child_resume(stopped);
	} else if (subscriber->is_mortal) {
		child_kill(subscriber->pid);
		revive(subscriber);
		subscriber_kills++;
	}
	usleep(roll(10000));
}

static void end_feeds(void)
{
	for (struct feed *feed = feeds; feed < feeds + FEEDS; feed++) {
		feed->is_ending = true;
		child_wait(feed->pid);
		for (int i = 0; i < SUBSCRIBERS; i++) {
			eventually(feed->subscribers[i].next == feed->sent);
			child_kill(feed->subscribers[i].pid);
		}
		fprintf(stderr, "max_lag %d: %" PRIu64 " messages, %" PRIu64 " gaps\n",
			feed->max_lag_ms, feed->sent, feed->gaps);
	}
}

START_TEST(every_message_is_accounted_for_and_nothing_leaks)
{
	struct feed_rig rig = rig_started(REMOTE);
	uint64_t end_ms = now_ms() + 1000 * number_from_env("XPORT_CHAOS_SECONDS", 5);

	dice = number_from_env("XPORT_TEST_SEED", now_ms());
	fprintf(stderr, "XPORT_TEST_SEED=%" PRIu64 "\n", dice);
	nodes[0] = rig.from;
	nodes[1] = rig.to;
	start_feeds();
	do {
		harness_allow(180);
		await_progress();
		feeds[roll(FEEDS)].hands_over = true;
		for (int i = 0; i < 20; i++)
			strike();
	} while (now_ms() < end_ms || !daemon_kills);
	await_progress();
	end_feeds();
	for (int i = 0; i < NODES; i++) {
		eventually(!node_counter(nodes[i], "feed_subscribers"));
		eventually(!node_counter(nodes[i], "feed_logs"));
		eventually(!node_counter(nodes[i], "feeds"));
	}
	fprintf(stderr, "%" PRIu64 " daemon kills, %" PRIu64 " subscriber kills\n", daemon_kills,
		subscriber_kills);
}
END_TEST

int main(int argc, char **argv)
{
	harness_add(every_message_is_accounted_for_and_nothing_leaks);
	return harness_run(argc, argv);
}
