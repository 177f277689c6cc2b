/* How much one turn of the data loop does, counted and not timed. */
#include "tests/sim/daemon.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

/* From daemon/feeds/feeds.h, whose struct event clashes with the world's. */
struct feed_view;
void feeds_walk_begin(struct feeds *feeds);
bool feeds_walk_step(struct feeds *feeds, uid_t uid,
		     void (*visit)(void *context, const struct feed_view *view), void *context);

enum { PORT = 7000, FLOWS = 600, ENDED_PER_TURN_MAX = 512, SKIPPED = 77 };

/* A flow that its sender has reset keeps its slot until it is read, and these never are. */
static void fill_slots(struct world *world, struct xport *rx, int count)
{
	struct xport *tx = daemon_attach(&world->nodes[0], 0);
	struct xport_addr to = { .port = PORT }, from;

	REQUIRE(world, !xport_addr_self(tx, &from) && !xport_pause(rx, &from));
	for (int i = 0; i < count; i++)
		REQUIRE(world, !xport_send(tx, &to, "", 0, 1000) && !xport_flush(tx, &to, 1000) &&
				       !xport_reset(tx, &to));
	daemons_run(MSEC(1));
}

/* The flow from @tx is among the last to end. */
static void a_closed_holders_size_limit_does_not_outlast_it(struct world *world)
{
	struct node *node = &world->nodes[0];
	struct xport_options options = XPORT_OPTIONS_INIT;
	struct xport_addr to = { .port = PORT };
	char buf[16] = { 0 };

	options.message_max = sizeof(buf) / 2;

	struct xport *rx = daemon_attach_with(node, PORT, options), *tx = daemon_attach(node, 0);
	fill_slots(world, rx, FLOWS);
	REQUIRE(world, !xport_send(tx, &to, "", 0, 1000) && !xport_recv(rx, NULL, buf, 0, 1000));
	xport_close(rx);
	REQUIRE(world, !xport_send(tx, &to, buf, sizeof(buf), 0));
	rx = daemon_attach(node, PORT);
	REQUIRE(world, xport_recv(rx, NULL, buf, sizeof(buf), 1000) == sizeof(buf));
}

/* The second flow from @tx is offered before the scan of the closed holder reaches the first. */
static void a_flow_to_the_next_holder_does_not_fail_one_that_was_read(struct world *world)
{
	enum { SLOTS = 900, UNSCANNED_MIN = 64 };
	struct node *node = &world->nodes[0];
	struct xport *rx = daemon_attach(node, PORT), *tx = daemon_attach(node, 0);
	struct xport_addr to = { .port = PORT }, next_holder;
	unsigned others = daemon_leftovers(node);

	fill_slots(world, rx, SLOTS);
	REQUIRE(world, !xport_send(tx, &to, "", 0, 1000) && !xport_recv(rx, NULL, NULL, 0, 1000));
	xport_close(rx);
	node->stopped_until_ns = world->now_ns + WAIT_STEP_NS; /* leaves one turn for the attach */
	rx = daemon_attach(node, PORT);
	REQUIRE(world, !xport_addr_self(rx, &next_holder));
	REQUIRE(world, !xport_send(tx, &next_holder, "", 0, 0));
	node->program->step(node);
	REQUIRE(world, daemon_leftovers(node) > others + UNSCANNED_MIN);

	daemons_run(MSEC(1)); /* for @tx to hear how the first flow ended */
	REQUIRE(world, !xport_recv(rx, NULL, NULL, 0, 0));
	REQUIRE(world, !xport_send(tx, &to, "", 0, 1000));
	REQUIRE(world, !xport_recv(rx, NULL, NULL, 0, 1000));
	xport_close(rx);
}

static void an_endpoints_incoming_flows_end_over_several_turns(struct world *world)
{
	struct node *node = &world->nodes[0];
	struct xport *rx = daemon_attach(node, PORT);

	fill_slots(world, rx, FLOWS);

	unsigned records = daemon_leftovers(node), others = records - FLOWS;
	REQUIRE(world, records > FLOWS);
	xport_close(rx);
	for (int turn = 0; records > others; turn++) {
		node->program->step(node);
		REQUIRE(world,
			turn < 100 && records - daemon_leftovers(node) <= ENDED_PER_TURN_MAX);
		records = daemon_leftovers(node);
	}
}

static void a_burst_of_offers_is_accepted_over_several_turns(struct world *world)
{
	enum { RECEIVERS = 16, SENDERS = 40, ACCEPTED_PER_TURN_MAX = 96 };
	struct node *near = &world->nodes[0], *far = &world->nodes[1];
	struct xport *receivers[RECEIVERS], *senders[SENDERS];
	struct xport_addr to = { 0 };

	memcpy(to.node, &far->ports[0].rail.info.ip, sizeof(to.node));
	for (int i = 0; i < RECEIVERS; i++)
		receivers[i] = daemon_attach(far, PORT + 1 + i);
	for (int i = 0; i < SENDERS; i++)
		senders[i] = daemon_attach(near, 0);

	unsigned records = daemon_leftovers(far), wanted = records + RECEIVERS * SENDERS;
	for (int i = 0; i < RECEIVERS * SENDERS; i++) {
		to.port = PORT + 1 + i % RECEIVERS;
		REQUIRE(world, !xport_send(senders[i / RECEIVERS], &to, "", 0, 0));
	}
	for (int us = 0; records < wanted; us++) {
		uint64_t turns = far->turns;

		daemons_run(USEC(1));
		REQUIRE(world, us < 1000 && daemon_leftovers(far) - records <=
						    (far->turns - turns) * ACCEPTED_PER_TURN_MAX);
		records = daemon_leftovers(far);
	}
	daemons_run(MSEC(10));
	for (int i = 0; i < RECEIVERS * SENDERS; i++)
		REQUIRE(world, !xport_recv(receivers[i % RECEIVERS], NULL, NULL, 0, 0));
}

/* Makes as many offers as a turn answers, so that the next is deferred. They are watches of unbound
 * ports, since so many sends would post more events than one turn takes. */
static void use_up_answers(struct world *world, struct xport *tx, uint16_t first_port)
{
	enum { ANSWERS_PER_TURN = 32 };

	for (int i = 0; i < ANSWERS_PER_TURN; i++) {
		struct xport_addr peer = { .port = first_port + i };

		REQUIRE(world, !xport_watch(tx, &peer));
	}
}

/* A turn answers the deferred offers of one port. That of @ahead keeps @to's waiting for a second
 * turn, in which it is withdrawn and another is deferred. */
static void a_deferred_offer_that_follows_a_withdrawn_one_is_answered(struct world *world)
{
	struct node *node = &world->nodes[0];
	struct xport_addr ahead = { .port = PORT + 1 }, to = { .port = PORT + 2 };
	struct xport *rx = daemon_attach(node, to.port), *tx = daemon_attach(node, 0);
	char byte;

	daemon_attach(node, ahead.port);
	use_up_answers(world, tx, PORT + 100);
	REQUIRE(world, !xport_send(tx, &ahead, "", 0, 0) && !xport_send(tx, &to, "a", 1, 0));
	node->program->step(node);

	REQUIRE(world, !xport_reset(tx, &to));
	use_up_answers(world, tx, PORT + 200);
	REQUIRE(world, !xport_send(tx, &to, "b", 1, 0));
	daemons_run(MSEC(1)); /* no longer, or a round of reclaim would answer it */
	REQUIRE(world, xport_recv(rx, NULL, &byte, 1, 0) == 1 && byte == 'b');
}

static void count_feed(void *count, const struct feed_view *view)
{
	++*(unsigned *)count;
}

static void a_report_takes_fewer_feeds_in_a_turn_if_they_have_many_subscribers(struct world *world)
{
	enum { FEEDS = 48, SUBSCRIBERS = 32 };
	struct node *node = &world->nodes[1];
	unsigned count = 0;

	for (int i = 0; i < SUBSCRIBERS; i++) {
		struct xport *ep = daemon_attach(node, 0);

		for (int topic = 1; topic <= FEEDS; topic++) {
			char name[32];
			struct xport_addr feed;

			snprintf(name, sizeof(name), "local:%d/%d", PORT, topic);
			REQUIRE(world, !xport_addr_parse(&feed, name) &&
					       xport_subscribe(ep, &feed, NULL, 0) == -EAGAIN);
		}
	}
	daemons_run(MSEC(1));
	feeds_walk_begin(daemon_feeds(node));
	REQUIRE(world, feeds_walk_step(daemon_feeds(node), (uid_t)-1, count_feed, &count));
	REQUIRE(world, !feeds_walk_step(daemon_feeds(node), (uid_t)-1, count_feed, &count));
	REQUIRE(world, count == FEEDS);
}

int main(void)
{
	char folder[] = "/tmp/xport-sim-XXXXXX";

	if (!mkdtemp(folder) || chdir(folder)) {
		perror("sim-turns");
		return 1;
	}

	struct world *world = daemons_open(1, (struct crash_plan){ 0 });
	if (world) {
		daemons_run(MSEC(1));
		an_endpoints_incoming_flows_end_over_several_turns(world);
		a_flow_to_the_next_holder_does_not_fail_one_that_was_read(world);
		a_closed_holders_size_limit_does_not_outlast_it(world);
		a_report_takes_fewer_feeds_in_a_turn_if_they_have_many_subscribers(world);
		a_burst_of_offers_is_accepted_over_several_turns(world);
		a_deferred_offer_that_follows_a_withdrawn_one_is_answered(world);
	}
	unlink("node1");
	unlink("node2");
	rmdir(folder);
	return world ? 0 : SKIPPED;
}
