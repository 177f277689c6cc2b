/* Rates, queues and shares, in virtual time. Each test prints what it measured. */
#include "daemon/link/recovery/ack_tracker.h"
#include "tests/sim/scene.h"

#include <stdio.h>

enum { SENDERS_MAX = 64 };

struct load {
	struct wire wire; /* into the receiver; the way back has only its delay and loss */
	unsigned senders;
	uint64_t stagger_ns, span_ns;
};

struct outcome {
	double use;    /* bytes of flows, over what the bottleneck can carry */
	double resent; /* of all pieces sent */
	double jain;
};

static double sum_counter(const char *name)
{
	uint64_t sum = 0;

	for (unsigned i = 0; i < world->node_count; i++)
		sum += node_counter(&world->nodes[i], name);
	return (double)sum;
}

static void start_load(struct load load, struct flow **flows)
{
	scene_open(load.senders + 1,
		   (struct wire){ .delay_ns = load.wire.delay_ns, .loss = load.wire.loss });
	near->ports[0].wire = load.wire;
	for (unsigned i = 0; i < world->node_count; i++)
		world->nodes[i].settings.encrypt = false;
	world_start(world);
	for (unsigned i = 0; i < load.senders; i++) {
		flows[i] = flow_open((struct flow_plan){ .from = &world->nodes[i + 1],
							 .to = near,
							 .queue_bytes = MIB(16) / load.senders });
		world_run(world, load.stagger_ns);
	}
}

/* Measures for the span, after a quarter as long to settle. */
static struct outcome measure(struct load load)
{
	struct flow *flows[SENDERS_MAX];
	uint64_t before[SENDERS_MAX];
	double sum = 0, squares = 0;

	load.senders = load.senders ?: 1;
	start_load(load, flows);
	world_run(world, load.span_ns / 4);
	for (unsigned i = 0; i < load.senders; i++)
		before[i] = flows[i]->arrived;

	double sent = sum_counter("link_chunks_sent"), resent = sum_counter("link_chunks_resent");
	world_run(world, load.span_ns);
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
	};
	printf("%s: use %.3f, resent %.4f, Jain index %.3f\n", tcase_name(), outcome.use,
	       outcome.resent, outcome.jain);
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

START_TEST(many_senders_do_not_take_a_full_queue_for_stray_loss)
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

START_TEST(stray_loss_costs_little)
{
	static const double losses[] = { 0.01, 0.05, 0.3 };

	for (size_t i = 0; i < COUNT_OF(losses); i++) {
		struct wire wire = lan;

		if (world)
			flows_free(world);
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

START_TEST(stray_loss_is_recognised_between_overloaded_hosts)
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

START_TEST(a_longer_route_becomes_the_base)
{
	scene_open(2, (struct wire){ MBIT(200), MIB(1), .delay_ns = MSEC(1) });
	struct flow *flow = scene_pour();

	world_run(world, MSEC(300));
	far->ports[0].wire.delay_ns = MSEC(8);
	world_run(world, SEC(2));
	ck_assert_uint_gt(bytes_within(flow, SEC(1)), 21000000);
}
END_TEST

TCase *congestion_case(void)
{
	return SCENE_CASE(
		"congestion", sixty_four_senders_share_one_receiver,
		senders_that_come_late_get_no_more,
		many_senders_do_not_take_a_full_queue_for_stray_loss,
		a_shallow_queue_is_filled_but_seldom_overrun, a_deep_queue_stays_short,
		a_policer_is_not_flooded, stray_loss_costs_little, reordering_is_not_taken_for_loss,
		a_long_path_fills_the_window, a_descheduled_peer_costs_only_probes,
		stray_loss_is_recognised_between_overloaded_hosts, a_longer_route_becomes_the_base);
}
