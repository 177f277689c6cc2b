/* Rates, queues and shares, in virtual time. Each test prints what it measured. */
#include "daemon/link/recovery/ack_tracker.h"
#include "tests/sim/scene.h"

#include <stdio.h>

enum { SENDERS_MAX = 512, QUEUE_SAMPLES = 1000 };

struct load {
	struct wire wire; /* to the receiver; the way back has no bottleneck */
	unsigned senders;
	uint64_t stagger_ns, span_ns;
	/* Each flow has a node of its own at the end where it fans out. */
	enum { FAN_IN, FAN_OUT, FAN_BOTH } shape;
	uint64_t settle_ns; /* before the span; 0: a quarter as long */
	unsigned run;	    /* each has other random numbers */
};

struct outcome {
	double use;    /* bytes of flows, over what the bottleneck can carry */
	double resent; /* of all pieces sent */
	double jain;
	double queue_ns; /* the mean wait at the bottleneck */
};

static const struct wire fast = { MBIT(100000), 1000000, .delay_ns = USEC(5) };
static const struct wire distant = { MBIT(200), 500000, .delay_ns = MSEC(10) };

static double sum_counter(const char *name)
{
	uint64_t sum = 0;

	for (unsigned i = 0; i < world->node_count; i++)
		sum += node_counter(&world->nodes[i], name);
	return (double)sum;
}

/* Nodes with even numbers receive. No two have the same clock. */
static void start_load(struct load load, struct flow **flows)
{
	struct wire back = load.wire;

	back.bits_per_s = 0;
	scene_open(2 * load.senders, back);
	world->state += load.run;
	near->ports[0].wire = load.wire;
	for (unsigned i = 0; i < world->node_count; i++) {
		world->nodes[i].settings.encrypt = false;
		world->nodes[i].clock_ahead_ns = world_below(world, SEC(1000));
		world->nodes[i].ports[0].behind = i % 2 ? NULL : near->ports;
	}
	world_start(world);
	for (size_t i = 0; i < load.senders; i++) {
		flows[i] = flow_open(
			(struct flow_plan){ .from = load.shape == FAN_OUT ? far : far + 2 * i,
					    .to = load.shape == FAN_IN ? near : near + 2 * i,
					    .queue_bytes = MIB(16) / load.senders });
		world_run(world, load.stagger_ns);
	}
}

static double run_and_watch_queue(uint64_t span_ns)
{
	double sum_ns = 0;

	for (int i = 0; i < QUEUE_SAMPLES; i++) {
		world_run(world, span_ns / QUEUE_SAMPLES);
		sum_ns +=
			(double)(MAX(near->ports[0].busy_until_ns, world->now_ns) - world->now_ns);
	}
	return sum_ns / QUEUE_SAMPLES;
}

static struct outcome measure(struct load load)
{
	struct flow *flows[SENDERS_MAX];
	uint64_t before[SENDERS_MAX];
	double sum = 0, squares = 0;

	load.senders = load.senders ?: 1;
	start_load(load, flows);
	world_run(world, load.settle_ns ?: load.span_ns / 4);
	for (unsigned i = 0; i < load.senders; i++)
		before[i] = flows[i]->arrived;

	double sent = sum_counter("link_chunks_sent"), resent = sum_counter("link_chunks_resent");
	double queue_ns = run_and_watch_queue(load.span_ns);

	for (unsigned i = 0; i < load.senders; i++) {
		double bytes = (double)(flows[i]->arrived - before[i]);

		sum += bytes;
		squares += bytes * bytes;
	}

	struct outcome outcome = {
		.use = 8e9 * sum / (double)load.span_ns / (double)load.wire.bits_per_s,
		.resent = (sum_counter("link_chunks_resent") - resent) /
			  (sum_counter("link_chunks_sent") - sent),
		.jain = sum * sum / load.senders / squares,
		.queue_ns = queue_ns,
	};
	printf("%s: use %.3f, resent %.4f, Jain index %.3f, queue %.0f us\n", tcase_name(),
	       outcome.use, outcome.resent, outcome.jain, outcome.queue_ns / 1000);
	return outcome;
}

static void expect_good_incast(uint64_t stagger_ns)
{
	struct outcome outcome = measure((struct load){ lan, 64, stagger_ns, MSEC(150) });

	ck_assert_double_ge(outcome.use, 0.9);
	ck_assert_double_lt(outcome.resent, 0.02);
	ck_assert_double_ge(outcome.jain, 0.95);
}

START_TEST(sixty_four_senders_share_one_receiver)
{
	expect_good_incast(0);
}
END_TEST

START_TEST(senders_that_come_late_get_no_more)
{
	expect_good_incast(MSEC(1));
}
END_TEST

START_TEST(many_senders_do_not_take_a_full_queue_for_random_loss)
{
	struct wire wire = lan;

	wire.queue_bytes = KIB(256);
	struct outcome outcome = measure((struct load){ wire, 64, MSEC(1), MSEC(150) });
	ck_assert_double_ge(outcome.use, 0.9);
	ck_assert_double_lt(outcome.resent, 0.06);
}
END_TEST

START_TEST(a_shallow_queue_is_filled_but_seldom_overrun)
{
	struct wire wire = { MBIT(1000), KIB(16), .delay_ns = USEC(10) };
	struct outcome outcome = measure((struct load){ wire, .span_ns = MSEC(300) });

	ck_assert_double_ge(outcome.use, 0.9);
	ck_assert_double_lt(outcome.resent, 0.01);
}
END_TEST

START_TEST(a_deep_queue_stays_short)
{
	struct wire wire = { MBIT(1000), MIB(16), .delay_ns = USEC(10) };

	ck_assert_double_ge(measure((struct load){ wire, .span_ns = MSEC(300) }).use, 0.9);
	ck_assert_uint_lt(peer_of(far).view.rtt_ns, USEC(400));
}
END_TEST

START_TEST(a_policer_is_not_flooded)
{
	struct wire wire = { MBIT(1000), KIB(32), .polices = true, .delay_ns = USEC(100) };
	struct outcome outcome = measure((struct load){ wire, .span_ns = MSEC(500) });

	ck_assert_double_ge(outcome.use, 0.7);
	ck_assert_double_lt(outcome.resent, 0.2);
}
END_TEST

START_TEST(random_loss_costs_little)
{
	static const double losses[] = { 0.01, 0.05, 0.3 };

	for (size_t i = 0; i < COUNT_OF(losses); i++) {
		struct wire wire = lan;

		wire.loss = losses[i];
		ck_assert_double_ge(measure((struct load){ wire, .span_ns = MSEC(40) }).use, 0.85);
	}
}
END_TEST

START_TEST(reordering_is_not_taken_for_loss)
{
	struct wire wire = lan;

	wire.reordering = 0.1;
	wire.reorder_ns = USEC(300);
	struct outcome outcome = measure((struct load){ wire, .span_ns = MSEC(40) });
	ck_assert_double_ge(outcome.use, 0.85);
	ck_assert_double_lt(outcome.resent, 0.005);
}
END_TEST

START_TEST(a_long_path_fills_the_window)
{
	struct wire wire = { MBIT(10000), MIB(4), .delay_ns = MSEC(10) };
	double window_share = 8.0 * WINDOW_PACKETS * ETHERNET_PACKET / 0.02 / 1e10;

	ck_assert_double_ge(measure((struct load){ wire, .span_ns = MSEC(1200) }).use,
			    0.95 * window_share);
	ck_assert_uint_eq(node_counter(far, "link_window_high_packets"), WINDOW_PACKETS);
}
END_TEST

START_TEST(a_descheduled_peer_costs_only_probes)
{
	scene_open(2, (struct wire){ lan.bits_per_s, .delay_ns = lan.delay_ns });
	struct flow *flow = scene_pour();

	for (int i = 0; i < 10; i++) {
		far->stopped_until_ns = world->now_ns + MSEC(4);
		ck_assert_uint_gt(bytes_within(flow, MSEC(6)), 1800000);
	}
	ck_assert_uint_eq(node_counter(near, "link_fast_retransmits"), 0);
	ck_assert_uint_lt(node_counter(near, "link_chunks_resent"), 60);
}
END_TEST

START_TEST(random_loss_is_recognised_between_overloaded_hosts)
{
	scene_open(2, (struct wire){ .delay_ns = USEC(10), .loss = 0.05 });
	near->settings.encrypt = far->settings.encrypt = false;
	scene_send(10000);
	world_run(world, MSEC(10));

	struct flow *flow = flow_open((struct flow_plan){ .from = near, .to = far });
	for (int i = 0; i < 1000; i++) {
		/* They take turns, and each waits for the core for 0.3 to 10 ms. */
		struct node *running = i % 2 ? near : far;

		running->stopped_until_ns = 0;
		node_wake(running);
		world_run(world, USEC(10));
		near->stopped_until_ns = far->stopped_until_ns = world->now_ns + SEC(1);
		world_run(world, world_between(world, USEC(300), MSEC(10)));
	}
	printf("%s: %.1f MB\n", tcase_name(), (double)flow->arrived / 1e6);
	ck_assert_uint_gt(flow->arrived, 15000000);
}
END_TEST

START_TEST(a_longer_route_is_filled_again)
{
	scene_open(2, (struct wire){ MBIT(200), MIB(1), .delay_ns = MSEC(1) });
	struct flow *flow = scene_pour();

	world_run(world, MSEC(300));
	far->ports[0].wire.delay_ns = MSEC(8);
	world_run(world, SEC(2));
	ck_assert_uint_gt(bytes_within(flow, SEC(1)), 21000000);
}
END_TEST

START_TEST(a_slightly_longer_route_is_filled_within_a_second)
{
	scene_open(2, (struct wire){ MBIT(400), MIB(1), .delay_ns = USEC(50) });
	struct flow *flow = scene_pour();

	world_run(world, MSEC(100));
	uint64_t before = bytes_within(flow, MSEC(100));

	near->ports[0].wire.delay_ns = far->ports[0].wire.delay_ns = USEC(450);
	world_run(world, MSEC(200));
	ck_assert_uint_gt(bytes_within(flow, MSEC(100)), before * 9 / 10);
}
END_TEST

START_TEST(a_change_of_rate_is_followed)
{
	scene_open(2, (struct wire){ MBIT(1000), MIB(4), .delay_ns = MSEC(1) });
	struct flow *flow = scene_pour();

	far->ports[0].wire.bits_per_s = MBIT(50);
	world_run(world, SEC(3));
	ck_assert_uint_lt(peer_of(near).view.rtt_ns, MSEC(6));
	far->ports[0].wire.bits_per_s = MBIT(1000);
	world_run(world, MSEC(150));
	ck_assert_uint_gt(bytes_within(flow, MSEC(50)), 5500000);
}
END_TEST

START_TEST(jitter_is_not_taken_for_a_queue)
{
	struct wire wire = distant;

	wire.delay_ns = MSEC(5);
	wire.jitter_ns = MSEC(10);
	ck_assert_double_ge(measure((struct load){ wire, .span_ns = SEC(4) }).use, 0.8);
}
END_TEST

START_TEST(a_long_path_that_reorders_and_loses_is_filled)
{
	struct wire wire = distant;

	wire.delay_ns = MSEC(5);
	wire.reordering = 1;
	wire.reorder_ns = MSEC(10);
	wire.loss = 0.01;

	struct outcome outcome = measure((struct load){ wire, .span_ns = SEC(4) });
	ck_assert_double_ge(outcome.use, 0.8);
	ck_assert_double_lt(outcome.resent, 0.03);
}
END_TEST

START_TEST(a_long_path_is_filled_with_little_queue_or_loss)
{
	struct outcome outcome = measure((struct load){ distant, .span_ns = SEC(4) });
	struct wire shallow = distant;

	ck_assert_double_ge(outcome.use, 0.88);
	ck_assert_double_lt(outcome.queue_ns, MSEC(3));
	shallow.queue_bytes = KIB(32);
	outcome = measure((struct load){ shallow, .span_ns = SEC(4) });
	ck_assert_double_ge(outcome.use, 0.85);
	ck_assert_double_lt(outcome.resent, 0.03);
}
END_TEST

START_TEST(a_hundred_gigabits_are_filled_and_shared)
{
	static const unsigned counts[] = { 1, 2, 8, 64 };

	for (size_t i = 0; i < COUNT_OF(counts); i++) {
		struct outcome outcome = measure((struct load){ fast, counts[i], USEC(100), MSEC(8),
								.settle_ns = MSEC(56) });

		ck_assert_double_ge(outcome.use, 0.9);
		ck_assert_double_lt(outcome.resent, 0.02);
		ck_assert_double_ge(outcome.jain, 0.95);
	}
}
END_TEST

START_TEST(more_senders_than_the_queue_has_packets_still_get_through)
{
	struct wire wire = { MBIT(1000), KIB(256), .delay_ns = USEC(10) };
	const unsigned runs = 3; /* what one resends varies from 25% to 38% */
	double resent = 0;

	for (unsigned run = 0; run < runs; run++) {
		struct outcome outcome =
			measure((struct load){ wire, 512, 0, MSEC(800), .run = run });

		ck_assert_double_ge(outcome.use, 0.85);
		resent += outcome.resent;
	}
	ck_assert_double_lt(resent / runs, 0.33);
}
END_TEST

START_TEST(links_from_one_node_keep_a_deep_queue_short)
{
	struct wire wire = { MBIT(1000), MIB(16), .delay_ns = USEC(25) };
	struct outcome outcome = measure((struct load){ wire, 8, MSEC(3), MSEC(800), FAN_OUT });

	ck_assert_double_ge(outcome.use, 0.9);
	ck_assert_double_ge(outcome.jain, 0.9);
	ck_assert_double_lt(outcome.queue_ns, MSEC(2));
}
END_TEST

START_TEST(unrelated_pairs_share_an_uplink_with_little_loss)
{
	struct wire wire = { MBIT(2000), MIB(1), .delay_ns = USEC(25) };
	struct outcome outcome = measure((struct load){ wire, 16, MSEC(3), MSEC(1600), FAN_BOTH });

	ck_assert_double_ge(outcome.use, 0.9);
	ck_assert_double_ge(outcome.jain, 0.7);
	ck_assert_double_lt(outcome.resent, 0.03);
}
END_TEST

TCase *congestion_case(void)
{
	return SCENE_CASE(
		"congestion", sixty_four_senders_share_one_receiver,
		senders_that_come_late_get_no_more,
		many_senders_do_not_take_a_full_queue_for_random_loss,
		a_shallow_queue_is_filled_but_seldom_overrun, a_deep_queue_stays_short,
		a_policer_is_not_flooded, random_loss_costs_little,
		reordering_is_not_taken_for_loss, a_long_path_fills_the_window,
		a_descheduled_peer_costs_only_probes,
		random_loss_is_recognised_between_overloaded_hosts, a_longer_route_is_filled_again,
		a_slightly_longer_route_is_filled_within_a_second, a_change_of_rate_is_followed,
		jitter_is_not_taken_for_a_queue, a_long_path_that_reorders_and_loses_is_filled,
		a_long_path_is_filled_with_little_queue_or_loss,
		a_hundred_gigabits_are_filled_and_shared,
		more_senders_than_the_queue_has_packets_still_get_through,
		links_from_one_node_keep_a_deep_queue_short,
		unrelated_pairs_share_an_uplink_with_little_loss);
}
