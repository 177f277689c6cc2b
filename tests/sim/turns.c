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
		a_closed_holders_size_limit_does_not_outlast_it(world);
		a_report_takes_fewer_feeds_in_a_turn_if_they_have_many_subscribers(world);
		a_burst_of_offers_is_accepted_over_several_turns(world);
	}
	unlink("node1");
	unlink("node2");
	rmdir(folder);
	return world ? 0 : SKIPPED;
}
