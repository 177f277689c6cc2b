/* The wait policy, on a clock that the tests move. */
#include "shm/wait_policy.h"
#include "tests/unit/unit.h"

#define US(n) (UINT64_C(1000) * (n))
#define MS(n) (UINT64_C(1000000) * (n))

/* How long a system call takes, and a yield that runs nobody, a partner, or a competing process. */
enum { SYSCALL_NS = 100, FUTILE_NS = 200, PARTNER_NS = 5000, SLICE_NS = 3000000 };

struct client {
	struct wait_policy policy;
	struct wait_progress wait;
	struct wait_hints hints;
	uint64_t now_ns, yield_ns;
	unsigned peers, polls;
};

static struct client client_with(uint64_t spin_ns)
{
	struct client client = { .now_ns = MS(1000), .yield_ns = FUTILE_NS };

	wait_policy_init(&client.policy, spin_ns, SYSCALL_NS);
	return client;
}

/* Returns how long a wait stays awake, up to 50 ms. */
static uint64_t time_to_sleep(struct client *client)
{
	client->wait = wait_progress_from(client->now_ns);
	client->polls = 0;
	while (client->now_ns - client->wait.start_ns < MS(50)) {
		uint64_t before_ns = client->now_ns;
		enum wait_step step =
			wait_policy_next(&client->policy, &client->wait, &client->hints, before_ns);

		if (step == WAIT_SLEEP)
			break;
		client->polls += step == WAIT_POLL;
		client->now_ns += step == WAIT_POLL ? 100 : client->yield_ns;
		if (step == WAIT_YIELD)
			wait_policy_note_yield(&client->policy, &client->wait, before_ns,
					       client->now_ns, client->peers);
	}
	return client->now_ns - client->wait.start_ns;
}

static void sleep_for(struct client *client, uint64_t ns)
{
	client->now_ns += ns;
	wait_policy_note_wakeup(&client->policy, &client->wait, client->now_ns);
}

START_TEST(a_fixed_spin_is_kept_to)
{
	static const uint64_t spins[] = { 0, US(7), MS(2) };
	struct client client = client_with(spins[_i]);

	for (int i = 0; i < 10; i++, sleep_for(&client, MS(100)))
		require(time_to_sleep(&client) - spins[_i] <= FUTILE_NS);
}
END_TEST

START_TEST(spinning_for_ever_yields_only_to_a_partner)
{
	struct client client = client_with(SPIN_FOREVER);

	ck_assert_uint_ge(time_to_sleep(&client), MS(50));
	ck_assert_uint_eq(client.wait.yields, 0);
	client.hints.partner_on_core = true;
	client.yield_ns = SLICE_NS;
	ck_assert_uint_ge(time_to_sleep(&client), MS(50));
	ck_assert_uint_eq(client.polls, 0);
}
END_TEST

START_TEST(long_waits_halve_the_spin_and_a_short_one_restores_it)
{
	static const uint64_t spins[] = { US(100), US(50), US(25), 12500, 0, 0 };
	struct client client = client_with(SPIN_ADAPTIVE);

	for (size_t i = 0; i < sizeof(spins) / sizeof(*spins); i++, sleep_for(&client, MS(1)))
		require(time_to_sleep(&client) - spins[i] <= FUTILE_NS);
	time_to_sleep(&client);
	sleep_for(&client, US(20));
	ck_assert_uint_ge(time_to_sleep(&client), US(100));
}
END_TEST

START_TEST(a_partner_on_the_core_is_yielded_to_while_that_reaches_it)
{
	struct client client = client_with(SPIN_ADAPTIVE);

	client.hints.partner_on_core = true;
	client.yield_ns = PARTNER_NS;
	ck_assert_uint_ge(time_to_sleep(&client), US(100));
	ck_assert_uint_eq(client.polls, 0);
	client.yield_ns = FUTILE_NS;
	time_to_sleep(&client);
	ck_assert_uint_eq(client.wait.yields, 3);
}
END_TEST

START_TEST(a_competing_process_is_yielded_to_ever_more_rarely)
{
	struct client client = client_with(SPIN_ADAPTIVE);
	unsigned yields = 0;

	client.hints.partner_on_core = true;
	client.yield_ns = SLICE_NS;
	for (; client.now_ns < MS(6000); client.now_ns += US(50)) {
		time_to_sleep(&client);
		yields += client.wait.yields;
	}
	ck_assert_uint_le(yields, 10);

	client.yield_ns = PARTNER_NS;
	client.now_ns += MS(1000);
	time_to_sleep(&client);
	ck_assert_uint_gt(client.wait.yields, 3);
}
END_TEST

START_TEST(one_slow_yield_or_a_round_of_peers_is_no_competitor)
{
	struct client client = client_with(SPIN_ADAPTIVE);

	client.hints.partner_on_core = true;
	client.yield_ns = SLICE_NS;
	client.peers = _i ? 16 : 0;
	for (int i = 0; i < (_i ? 100 : 1); i++) {
		time_to_sleep(&client);
		require(client.wait.yields && !wait_policy_crowded(&client.policy, client.now_ns));
	}
}
END_TEST

START_TEST(fast_doorbells_ask_for_yields_before_sleep)
{
	struct client client = client_with(SPIN_ADAPTIVE);
	struct ringer ringer = { 0 };

	for (int i = 0; i < 10; i++, sleep_for(&client, MS(1)))
		time_to_sleep(&client);
	for (int i = 0; i < 2; i++)
		ringer_end_batch(&ringer, client.now_ns += RINGER_BATCH * US(_i ? 5 : 50));
	client.hints.wants_coalescing = ringer.wants_coalescing;
	client.yield_ns = PARTNER_NS;
	time_to_sleep(&client);
	ck_assert_uint_eq(client.wait.yields, _i ? 8 : 0);
}
END_TEST

static enum wait_step turn(struct loop_policy *policy, uint64_t now_ns, bool fed, bool wanted)
{
	return loop_policy_next(policy, &(struct loop_turn){ now_ns, fed, fed, wanted }, US(200));
}

START_TEST(an_idle_loop_polls_offers_its_core_and_sleeps)
{
	struct loop_policy policy = { 0 };

	loop_policy_note_wakeup(&policy, WAIT_SLEEP, MS(1));
	ck_assert_int_eq(turn(&policy, MS(1), true, false), WAIT_POLL);
	ck_assert_int_eq(turn(&policy, MS(1) + US(1), false, true), WAIT_YIELD);
	ck_assert_int_eq(turn(&policy, MS(1) + US(20), false, false), WAIT_POLL);
	ck_assert_int_eq(turn(&policy, MS(1) + US(199), false, false), WAIT_YIELD);
	ck_assert_int_eq(turn(&policy, MS(1) + US(200), false, false), WAIT_SLEEP);
	ck_assert_uint_eq(loop_policy_wake_time(&policy, MS(2), MS(2) + 1), MS(2) + 1);
}
END_TEST

/* As when the client's scheduling group has much less weight on this core. */
START_TEST(a_loop_whose_yields_do_not_reach_a_ready_client_sleeps)
{
	static const struct {
		enum core_demand demand;
		uint64_t yield_ns, awake_ns;
		enum wait_step step;
	} cases[] = { { DEMAND_MESSAGE, FUTILE_NS, US(10), WAIT_SLEEP },
		      { DEMAND_BUSY, FUTILE_NS, US(10), WAIT_NAP },
		      { DEMAND_POSSIBLE, FUTILE_NS, US(210), WAIT_SLEEP },
		      { DEMAND_MESSAGE, PARTNER_NS, US(210), WAIT_SLEEP } };
	struct loop_turn turn = { MS(1), .worked = true, .demand = cases[_i].demand };
	struct loop_policy policy = { 0 };
	enum wait_step step;

	while ((step = loop_policy_next(&policy, &turn, US(200))) <= WAIT_YIELD) {
		uint64_t end_ns = turn.start_ns + (step == WAIT_YIELD ? cases[_i].yield_ns : 100);

		if (step == WAIT_YIELD)
			loop_policy_note_yield(&policy, turn.start_ns, end_ns);
		turn = (struct loop_turn){ end_ns };
	}
	ck_assert_int_eq(step, cases[_i].step);
	ck_assert_uint_eq((turn.start_ns - MS(1)) / US(10) + 1, cases[_i].awake_ns / US(10));
}
END_TEST

START_TEST(a_crowded_loop_sleeps_with_slack_and_naps_through_a_stream)
{
	struct loop_policy policy = { 0 };
	uint64_t now_ns = MS(100);

	for (int i = 0; i < 2; i++, now_ns += SLICE_NS)
		loop_policy_note_yield(&policy, now_ns, now_ns + SLICE_NS);
	ck_assert_uint_eq(loop_policy_wake_time(&policy, now_ns, now_ns + 1), now_ns + US(500));
	ck_assert_int_eq(turn(&policy, now_ns, true, true), WAIT_SLEEP);
	ck_assert_int_eq(turn(&policy, now_ns + US(10), true, true), WAIT_SLEEP);
	ck_assert_int_eq(turn(&policy, now_ns + US(20), true, true), WAIT_NAP);
	loop_policy_note_wakeup(&policy, WAIT_NAP, now_ns + US(90));
	ck_assert_int_eq(turn(&policy, now_ns + US(91), true, true), WAIT_NAP);
	ck_assert_int_eq(turn(&policy, now_ns + US(92), false, true), WAIT_SLEEP);
}
END_TEST

/* Returns how long a program's own loop runs, with turns of @turn_ns, until it sleeps or yields. */
static uint64_t loop_until_it_gives_way(struct client *client, uint64_t turn_ns,
					enum wait_step *step)
{
	struct own_loop loop = { 0 };
	uint64_t start_ns = client->now_ns;

	while ((*step = wait_policy_next_in_loop(&client->policy, &loop, true, client->now_ns)) ==
		       WAIT_POLL &&
	       client->now_ns - start_ns < US(500))
		client->now_ns += turn_ns;
	return client->now_ns - start_ns;
}

START_TEST(a_yield_is_judged_by_the_machines_system_calls)
{
	static const struct {
		uint64_t syscall_ns, yield_ns;
		bool ran_another;
	} yields[] = {
		{ 100, 400, false }, { 100, 1500, true }, { 550, 1500, false }, { 550, 4500, true }
	};
	struct wait_progress wait = wait_progress_from(MS(1));
	struct wait_policy policy;

	wait_policy_init(&policy, SPIN_ADAPTIVE, yields[_i].syscall_ns);
	wait_policy_note_yield(&policy, &wait, MS(1), MS(1) + yields[_i].yield_ns, 0);
	ck_assert_int_eq(policy.core_is_shared, yields[_i].ran_another);
}
END_TEST

START_TEST(on_a_crowded_core_only_an_idle_loop_gives_way_and_by_sleeping)
{
	struct client client = client_with(SPIN_ADAPTIVE);
	enum wait_step step;

	ck_assert_uint_eq(loop_until_it_gives_way(&client, 100, &step), 0);
	ck_assert_int_eq(step, WAIT_YIELD);
	client.hints.partner_on_core = true;
	client.yield_ns = SLICE_NS;
	while (!wait_policy_crowded(&client.policy, client.now_ns))
		time_to_sleep(&client);
	ck_assert_uint_eq(loop_until_it_gives_way(&client, 100, &step), US(10));
	ck_assert_int_eq(step, WAIT_SLEEP);
	loop_until_it_gives_way(&client, US(5), &step);
	ck_assert_int_eq(step, WAIT_POLL);
}
END_TEST

void add_wait_policy_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_fixed_spin_is_kept_to, 0, 3);
	tcase_add_test(tests, spinning_for_ever_yields_only_to_a_partner);
	tcase_add_test(tests, long_waits_halve_the_spin_and_a_short_one_restores_it);
	tcase_add_test(tests, a_partner_on_the_core_is_yielded_to_while_that_reaches_it);
	tcase_add_test(tests, a_competing_process_is_yielded_to_ever_more_rarely);
	tcase_add_loop_test(tests, one_slow_yield_or_a_round_of_peers_is_no_competitor, 0, 2);
	tcase_add_loop_test(tests, fast_doorbells_ask_for_yields_before_sleep, 0, 2);
	tcase_add_loop_test(tests, a_yield_is_judged_by_the_machines_system_calls, 0, 4);
	tcase_add_test(tests, on_a_crowded_core_only_an_idle_loop_gives_way_and_by_sleeping);
	tcase_add_test(tests, an_idle_loop_polls_offers_its_core_and_sleeps);
	tcase_add_loop_test(tests, a_loop_whose_yields_do_not_reach_a_ready_client_sleeps, 0, 4);
	tcase_add_test(tests, a_crowded_loop_sleeps_with_slack_and_naps_through_a_stream);
}
