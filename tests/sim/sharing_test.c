/* How a link is shared: with TCP, between users, and between one user's flows. */
#include "tests/sim/cubic.h"
#include "tests/sim/scene.h"

#include <stdio.h>

enum { GREEDY_USER = 1, MODEST_USER = 2, GREEDY_FLOWS = 500 };

static const struct wire narrow = { MBIT(200), 500000, .delay_ns = USEC(25) };

static void open_clear(struct wire forth)
{
	scene_open(2, (struct wire){ .delay_ns = forth.delay_ns });
	far->ports[0].wire = forth;
	near->settings.encrypt = far->settings.encrypt = false;
	world_start(world);
}

static void expect_half(const struct flow *flow, struct cubic *cubic, uint64_t queue_ms)
{
	cubic_run(cubic, MSEC(100) * queue_ms);

	uint64_t before = flow->arrived, theirs = cubic_run(cubic, MSEC(200) * queue_ms);
	double share = (double)(flow->arrived - before) / (double)(flow->arrived - before + theirs);

	printf("%s: %.2f of a queue of %u ms\n", tcase_name(), share, (unsigned)queue_ms);
	ck_assert_double_eq_tol(share, 0.5, 0.2);
}

static void expect_fair_share_beside_cubic(uint64_t rtt_ns, uint64_t queue_ms)
{
	open_clear((struct wire){ MBIT(400), 50000 * queue_ms, .delay_ns = rtt_ns / 2 });

	struct flow *flow =
		flow_open((struct flow_plan){ .from = near, .to = far, .queue_bytes = MIB(4) });
	AUTO_FREE struct cubic *cubic = cubic_new(far->ports);

	world_run(world, 100 * rtt_ns);
	expect_half(flow, cubic, queue_ms);
}

START_TEST(cubic_gets_its_share_and_leaves_ours)
{
	expect_fair_share_beside_cubic(USEC(50), 1);
	expect_fair_share_beside_cubic(USEC(50), 2);
	expect_fair_share_beside_cubic(USEC(50), 5);
	expect_fair_share_beside_cubic(USEC(50), 20);
	expect_fair_share_beside_cubic(MSEC(10), 20);
}
END_TEST

static struct flow *open_bulk(uint32_t user)
{
	return flow_open((struct flow_plan){
		.from = near, .to = far, .user = user, .queue_bytes = KIB(64) });
}

static struct flow *open_ping_pong(uint32_t user, uint64_t len)
{
	struct flow *ping = flow_open((struct flow_plan){
		.from = near, .to = far, .user = user, .lead_bytes = len, .queue_bytes = KIB(64) });

	ping->plan.echoes = flow_open((struct flow_plan){
		.from = far, .to = near, .user = user, .echoes = ping, .queue_bytes = KIB(64) });
	return ping;
}

/* Fills the link with one user's flows: bulk, or with @len round trips of that size. */
static void open_crowded(uint64_t len)
{
	open_clear(narrow);
	for (int i = 0; i < GREEDY_FLOWS; i++)
		if (len)
			open_ping_pong(GREEDY_USER, len);
		else
			open_bulk(GREEDY_USER);
	world_run(world, MSEC(40));
}

static double share_of_link(const struct flow *flow)
{
	double share = (double)bytes_within(flow, MSEC(40)) * 8 / 0.04 / (double)narrow.bits_per_s;

	printf("%s: %.2f of the link\n", tcase_name(), share);
	return share;
}

START_TEST(a_user_with_one_flow_gets_as_much_as_one_with_500)
{
	static const uint64_t lens[] = { 0, 8000, 500 };

	for (size_t i = 0; i < COUNT_OF(lens); i++) {
		open_crowded(lens[i]);
		ck_assert_double_ge(share_of_link(open_bulk(MODEST_USER)), 0.4);
	}
}
END_TEST

static void expect_prompt_round_trips(uint32_t user, uint64_t len)
{
	struct flow *ping = open_ping_pong(user, len);

	world_run(world, MSEC(5));
	uint64_t trips = bytes_within(ping, MSEC(50)) / len;

	printf("%s: %u bytes take %.2f ms\n", tcase_name(), (unsigned)len, 50.0 / (double)trips);
	ck_assert_uint_ge(trips, 50 / 5);
}

START_TEST(round_trips_pass_500_bulk_flows_of_any_user)
{
	open_crowded(0);
	expect_prompt_round_trips(MODEST_USER, KIB(1));
	expect_prompt_round_trips(GREEDY_USER, KIB(1));
	expect_prompt_round_trips(GREEDY_USER, KIB(4));
}
END_TEST

START_TEST(round_trips_pass_another_users_round_trips)
{
	open_crowded(KIB(1));
	expect_prompt_round_trips(MODEST_USER, KIB(1));
	open_crowded(100);
	expect_prompt_round_trips(MODEST_USER, 100);
}
END_TEST

START_TEST(light_flows_leave_their_users_bulk_half)
{
	open_crowded(KIB(4));
	struct flow *bulk = open_bulk(GREEDY_USER);

	world_run(world, MSEC(10));
	ck_assert_double_eq_tol(share_of_link(bulk), 0.47, 0.07);
}
END_TEST

START_TEST(a_stream_that_starts_behind_cubic_gets_its_share)
{
	open_clear((struct wire){ MBIT(400), 250000, .delay_ns = USEC(25) });
	AUTO_FREE struct cubic *cubic = cubic_new(far->ports);

	cubic_run(cubic, MSEC(300));
	expect_half(flow_open((struct flow_plan){ .from = near, .to = far, .queue_bytes = MIB(4) }),
		    cubic, 5);
}
END_TEST

TCase *sharing_case(void)
{
	return SCENE_CASE("sharing", cubic_gets_its_share_and_leaves_ours,
			  a_stream_that_starts_behind_cubic_gets_its_share,
			  a_user_with_one_flow_gets_as_much_as_one_with_500,
			  round_trips_pass_500_bulk_flows_of_any_user,
			  round_trips_pass_another_users_round_trips,
			  light_flows_leave_their_users_bulk_half);
}
