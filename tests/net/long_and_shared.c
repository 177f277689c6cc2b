/* Long, uneven and crowded paths. The figures are congestion_bench's; these bounds hold anywhere.
 */
#include "tests/net/crowd.h"
#include "tests/net/pump.h"
#include "tests/net/relay.h"
#include "tests/net/status.h"

enum { ECHO_PORT = 7001 };

/* The window, and not the rate, since a loaded machine may be too slow to fill it. Each path holds
 * about 100 kB. */
static void expect_window_to_fill(const struct relay *relay)
{
	eventually(status_number(relay->from, "/peers/0/window_bytes") > 100000);
}

static const struct relay_shape long_paths[] = {
	{ 40, 20000, 10000, .jitter_us = 5000 },
	{ 40, 20000, 10000, .jitter_us = 5000, .reorders = true, .loss = 0.01 },
};

START_TEST(a_long_and_uneven_path_stays_full)
{
	struct relay *relay = relay_start(long_paths[_i]);
	struct pump *pump = pump_start(relay->from, relay->to, KIB(16), KIB(16));

	pump_advance(pump, MIB(4));
	expect_window_to_fill(relay);
	pump_finish(pump);
	ck_assert_uint_lt(status_number(relay->from, "/peers/0/packets_resent"),
			  status_number(relay->from, "/peers/0/packets_sent") / 4);
}
END_TEST

START_TEST(the_window_follows_a_longer_route)
{
	struct relay *relay = relay_start((struct relay_shape){ 40, 50000, .delay_us = 50 });
	struct pump *pump = pump_start(relay->from, relay->to, KIB(16), KIB(16));

	pump_advance(pump, MIB(1));
	relay->delay_us = 10000;
	pump_advance(pump, MIB(1));
	expect_window_to_fill(relay);
	pump_finish(pump);
}
END_TEST

/* Shared by flow, the one stream would get a fortieth. */
START_TEST(a_user_with_one_flow_is_not_crowded_out)
{
	struct crowd *crowd = crowd_start(40, 40);
	struct pump *pump = pump_start(crowd->path.from, crowd->path.to, KIB(16), KIB(16));

	pump_advance(pump, 1);
	uint64_t theirs = crowd->received_bytes;

	pump_advance(pump, MIB(2));
	ck_assert_uint_lt(crowd->received_bytes - theirs, MIB(16));
	pump_finish(pump);
}
END_TEST

/* A probe repeats only what was sent last, which now and then is a control frame or a ping. */
static bool overdue_message_is_repeated(struct node *a, const struct node *b, struct xport *ep)
{
	struct xport_addr echo = node_addr(b, ECHO_PORT);
	uint64_t before = node_counter(a, "link_chunks_resent");

	child_pause(b->pid);
	expect(xport_send(ep, &echo, "overdue", 7, PATIENCE_MS), 0);
	sleep_ms(50);
	child_resume(b->pid);
	expect(xport_flush(ep, &echo, PATIENCE_MS), 0);
	return node_counter(a, "link_chunks_resent") > before;
}

START_TEST(tail_probes_do_not_count_as_resent)
{
	struct node *a = node_start(node_new_host()), *b = node_start(node_new_host());
	struct xport *ep = node_open(a, 0, NULL);
	struct xport_addr echo = node_addr(b, ECHO_PORT);

	echo_start(b, ECHO_PORT);
	echo_round_trip(ep, &echo);
	eventually(overdue_message_is_repeated(a, b, ep));
	expect(status_number(a, "/peers/0/packets_resent"), 0);
	xport_close(ep);
}
END_TEST

int main(int argc, char **argv)
{
	harness_need_root();
	harness_add_loop(a_long_and_uneven_path_stays_full, COUNT_OF(long_paths));
	harness_add(the_window_follows_a_longer_route);
	harness_add(a_user_with_one_flow_is_not_crowded_out);
	harness_add(tail_probes_do_not_count_as_resent);
	return harness_run(argc, argv);
}
