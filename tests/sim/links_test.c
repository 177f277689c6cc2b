/* Links from their first hello to their end: timeouts, restarts, addresses and small messages. */
#include "proto/packet.h"
#include "tests/sim/scene.h"

#include <errno.h>

static struct flow *start_ping_pong(uint64_t len)
{
	struct flow *ping =
		flow_open((struct flow_plan){ .from = near, .to = far, .lead_bytes = len });

	ping->plan.echoes =
		flow_open((struct flow_plan){ .from = far, .to = near, .echoes = ping });
	return ping;
}

START_TEST(a_ping_pong_takes_one_packet_each_way)
{
	scene_open(2, lan);
	world_start(world);
	struct flow *ping = start_ping_pong(40);
	world_run(world, MSEC(5));

	uint64_t sent = node_counter(near, "link_packets_sent");
	uint64_t answered = node_counter(far, "link_packets_sent");
	uint64_t trips = bytes_within(ping, MSEC(100)) / 40;
	ck_assert_uint_ge(trips, MSEC(100) / USEC(21));
	ck_assert_uint_le(node_counter(near, "link_packets_sent") - sent, trips + 1);
	ck_assert_uint_le(node_counter(far, "link_packets_sent") - answered, trips + 1);
}
END_TEST

START_TEST(a_lost_message_costs_a_few_round_trips)
{
	scene_open(2, lan);
	world_start(world);
	struct flow *ping = start_ping_pong(40);
	world_run(world, MSEC(5));

	far->ports[0].wire.deaf = true;
	world_run(world, USEC(21));
	far->ports[0].wire.deaf = false;
	world_run(world, USEC(11));
	ck_assert_uint_gt(bytes_within(ping, USEC(60)), 0);
	ck_assert_uint_gt(node_counter(near, "link_timeout_retransmits"), 0);
}
END_TEST

START_TEST(small_messages_pass_another_flows_backlog)
{
	scene_open(2, (struct wire){ .bits_per_s = MBIT(1000), .delay_ns = USEC(10) });
	scene_pour();
	struct flow *ping = start_ping_pong(40);

	world_run(world, MSEC(5));
	for (int i = 0; i < 200; i++)
		ck_assert_uint_gt(bytes_within(ping, USEC(500)), 0);
}
END_TEST

START_TEST(flows_share_a_link_evenly)
{
	scene_open(2, lan);
	struct flow *flows[4] = { scene_pour() };
	uint64_t before[4];

	for (unsigned i = 1; i < 4; i++)
		flows[i] = flow_open(
			(struct flow_plan){ .from = near, .to = far, .span_bytes = 3000 * i * i });
	for (int i = 0; i < 4; i++)
		before[i] = flows[i]->arrived;
	world_run(world, MSEC(40));
	for (int i = 0; i < 4; i++)
		ck_assert_double_eq_tol((double)(flows[i]->arrived - before[i]), 11.7e6, 1.5e6);
}
END_TEST

START_TEST(a_silent_peer_fails_its_flows_and_no_others)
{
	scene_open(3, lan);
	struct flow *doomed = scene_pour();
	struct flow *other = flow_open((struct flow_plan){
		.from = near, .to = &world->nodes[2], .write_bytes = 8, .write_pause_ns = SEC(1) });

	far->ports[0].wire.deaf = far->ports[0].wire.mute = true;
	world_run(world, SEC(30) - MSEC(1));
	ck_assert_int_eq(doomed->error, 0);
	world_run(world, MSEC(2));
	ck_assert_int_eq(doomed->error, EHOSTUNREACH);
	ck_assert(doomed->closed);
	ck_assert_uint_gt(bytes_within(other, SEC(10)), 0);
	ck_assert_int_eq(doomed->lost_error, EHOSTUNREACH);
	ck_assert_int_eq(other->error, 0);
}
END_TEST

START_TEST(a_shorter_partition_loses_nothing)
{
	scene_open(2, lan);
	struct flow *flow = scene_pour();

	far->ports[0].wire.deaf = far->ports[0].wire.mute = true;
	world_run(world, SEC(29));
	ck_assert_int_eq(peer_of(near).view.state, PEER_DOWN);
	far->ports[0].wire = (struct wire){ .bits_per_s = MBIT(100) };
	ck_assert_uint_gt(bytes_within(flow, MSEC(300)), 0);
	world_run(world, SEC(2));
	ck_assert_int_eq(flow->error + flow->lost_error, 0);
	ck_assert_int_eq(peer_of(near).view.state, PEER_UP);
}
END_TEST

START_TEST(an_idle_flow_is_kept_alive_and_notices_death)
{
	scene_open(2, lan);
	struct flow *flow = scene_send(100);

	world_run(world, SEC(300));
	ck_assert_int_eq(flow->error, 0);
	ck_assert_uint_lt(near->turns, 200);
	node_stop(far);
	world_run(world, SEC(38));
	ck_assert_int_eq(flow->error, EHOSTUNREACH);
}
END_TEST

START_TEST(a_link_without_streams_goes_away)
{
	scene_open(2, lan);
	scene_send(100)->plan.stays_open = false;
	world_run(world, SEC(59));
	ck_assert_uint_eq(node_counter(near, "links") + node_counter(far, "links"), 2);
	world_run(world, SEC(2));
	ck_assert_uint_eq(node_counter(near, "links") + node_counter(far, "links"), 0);
}
END_TEST

static void restart_and_expect_bytes(struct node *node, const struct flow *flow)
{
	node_stop(node);
	world_run(world, SEC(5));
	node_start(node);
	ck_assert_uint_gt(bytes_within(flow, USEC(300)), 0);
}

START_TEST(either_daemon_resumes_at_once)
{
	scene_open(2, lan);
	struct flow *flow = scene_pour();

	restart_and_expect_bytes(near, flow);
	restart_and_expect_bytes(far, flow);
	ck_assert_int_eq(flow->error, 0);
}
END_TEST

START_TEST(two_addresses_of_a_node_work_and_resume_together)
{
	scene_open(2, lan);
	struct flow *first = scene_pour();
	struct flow *second = flow_open(
		(struct flow_plan){ .from = near, .to = far, .address = port_alias(far->ports) });

	ck_assert_uint_gt(bytes_within(second, MSEC(2)), 0);
	ck_assert_uint_gt(bytes_within(first, MSEC(2)), 0);
	restart_and_expect_bytes(far, second);
	ck_assert_uint_gt(bytes_within(first, MSEC(2)), 0);
}
END_TEST

START_TEST(a_rebooted_peer_works_again_at_once)
{
	scene_open(2, lan);
	struct flow *old = scene_pour();

	node_reboot(far);
	node_start(far);
	struct flow *fresh = scene_send(100);
	world_run(world, MSEC(15));
	ck_assert(flow_is_complete(fresh));
	ck_assert_int_eq(old->error, ECONNRESET);
	ck_assert_uint_gt(node_counter(far, "link_bad_session"), 0);
}
END_TEST

START_TEST(hellos_that_cross_make_one_link)
{
	scene_open(2, lan);
	struct flow *there = scene_send(100);
	struct flow *back = flow_open((struct flow_plan){ .from = far, .to = near, .bytes = 100 });

	world_run(world, USEC(200));
	ck_assert(flow_is_complete(there) && flow_is_complete(back));
	world_run(world, SEC(1));
	ck_assert_uint_eq(node_counter(near, "link_handshakes"), 1);
	ck_assert_uint_eq(node_counter(far, "link_handshakes"), 1);
}
END_TEST

START_TEST(hellos_that_cross_on_a_long_path_settle_at_once)
{
	for (uint64_t rtt_ns = MSEC(20); rtt_ns <= MSEC(200); rtt_ns *= 10) {
		scene_open(2, (struct wire){ .delay_ns = rtt_ns / 2 });
		struct flow *there = scene_send(100);
		struct flow *back =
			flow_open((struct flow_plan){ .from = far, .to = near, .bytes = 100 });

		world_run(world, 4 * rtt_ns);
		ck_assert(flow_is_complete(there) && flow_is_complete(back));
	}
}
END_TEST

START_TEST(rekeys_that_cross_leave_no_gap)
{
	scene_open(2, lan);
	near->settings.rekey_interval_ns = SEC(5);
	far->settings.rekey_interval_ns = SEC(5) - USEC(10);
	scene_send(100);
	world_run(world, SEC(9));
	ck_assert_uint_eq(node_counter(near, "link_rekeys"), 2);

	struct flow *flow = scene_send(100);
	world_run(world, USEC(200));
	ck_assert(flow_is_complete(flow));
}
END_TEST

START_TEST(a_path_too_narrow_for_data_fails_its_flows)
{
	scene_open(2, lan);
	struct flow *flow = scene_pour();

	far->ports[0].wire.packet_max = 547;
	world_run(world, SEC(31));
	ck_assert_int_eq(flow->error, EHOSTUNREACH);
	ck_assert_ptr_nonnull(strstr(peer_of(near).view.last_error, "MTU is below 576"));
}
END_TEST

START_TEST(links_to_nowhere_do_not_pile_up)
{
	scene_open(2, lan);
	world_start(world);
	for (unsigned i = 0; i < 2000; i++) {
		struct ip nowhere = far->ports[0].rail.info.ip;

		nowhere.bytes[14] = 1 + i / 256;
		nowhere.bytes[15] = i % 256;
		struct flow *flow = flow_open((struct flow_plan){
			.from = near, .to = far, .address = nowhere, .queue_bytes = 8 });

		flow->closing = true;
		out_stream_close(flow->out, ENDING_ABORTED);
		world_run(world, USEC(10));
	}
	ck_assert_uint_le(node_counter(near, "links"), 256);
}
END_TEST

START_TEST(a_dead_rack_costs_few_hellos_and_few_wake_ups)
{
	enum { RACK = 250 };

	scene_open(RACK + 2, lan);
	world_start(world);
	for (unsigned i = 0; i < RACK; i++)
		flow_open((struct flow_plan){ .from = near,
					      .to = &world->nodes[2 + i],
					      .write_bytes = 8,
					      .write_pause_ns = SEC(1),
					      .queue_bytes = KIB(4) });
	world_run(world, MSEC(10));
	ck_assert_uint_eq(node_counter(near, "link_handshakes"), RACK);
	for (unsigned i = 0; i < RACK; i++)
		node_stop(&world->nodes[2 + i]);
	world_run(world, SEC(5));

	uint64_t hellos = node_counter(near, "link_hellos_sent"), turns = near->turns;
	struct flow *fresh = flow_open((struct flow_plan){ .from = near, .to = far, .bytes = 100 });

	world_run(world, MSEC(1));
	ck_assert(flow_is_complete(fresh));
	world_run(world, SEC(10));
	ck_assert_uint_le(node_counter(near, "link_hellos_sent") - hellos, 1020);
	ck_assert_uint_le(near->turns - turns, 4000);
}
END_TEST

/* As when it is overloaded: its packets and its welcomes come, but no ACK does. */
static bool drop_packets_to_far(struct world *unused, struct packet *packet)
{
	return packet->bytes[0] < PACKET_FRAMES ||
	       !ip_equal(&packet->to, &far->ports[0].rail.info.ip);
}

START_TEST(a_peer_that_cannot_keep_up_is_left_room_to_recover)
{
	scene_open(2, lan);
	world_start(world);
	struct flow *ping = start_ping_pong(40);

	world_run(world, MSEC(5));
	world->tap = drop_packets_to_far;
	world_run(world, SEC(10));

	uint64_t before = near->ports[0].packets_out + far->ports[0].packets_out;

	world_run(world, SEC(10));
	ck_assert_uint_le(near->ports[0].packets_out + far->ports[0].packets_out - before, 100);
	world->tap = NULL;
	ck_assert_uint_gt(bytes_within(ping, SEC(2)), 0);
}
END_TEST

START_TEST(a_healed_partition_shows_on_an_idle_link)
{
	scene_open(2, lan);
	struct flow *flow = scene_pour();

	far->ports[0].wire.deaf = far->ports[0].wire.mute = true;
	world_run(world, SEC(45));
	ck_assert(flow->closed);
	ck_assert_int_eq(peer_of(near).view.state, PEER_DOWN);
	far->ports[0].wire = lan;
	world_run(world, SEC(1));
	ck_assert_int_eq(peer_of(near).view.state, PEER_UP);
	ck_assert_int_eq(peer_of(far).view.state, PEER_UP);
	world_run(world, SEC(100));
	ck_assert_uint_eq(node_counter(near, "links") + node_counter(far, "links"), 0);
}
END_TEST

START_TEST(a_flow_waits_for_its_node_to_start)
{
	scene_open(2, lan);
	struct flow *flow = scene_send(100);

	node_stop(far);
	world_run(world, SEC(100));
	ck_assert_int_eq(out_stream_wait(flow->out), WAITS_FOR_NODE);
	node_start(far);
	world_run(world, MSEC(251));
	ck_assert(flow_is_complete(flow));
}
END_TEST

TCase *links_case(void)
{
	return SCENE_CASE(
		"links", a_ping_pong_takes_one_packet_each_way,
		a_lost_message_costs_a_few_round_trips, small_messages_pass_another_flows_backlog,
		flows_share_a_link_evenly, a_silent_peer_fails_its_flows_and_no_others,
		a_shorter_partition_loses_nothing, an_idle_flow_is_kept_alive_and_notices_death,
		a_link_without_streams_goes_away, either_daemon_resumes_at_once,
		two_addresses_of_a_node_work_and_resume_together,
		a_rebooted_peer_works_again_at_once, hellos_that_cross_make_one_link,
		hellos_that_cross_on_a_long_path_settle_at_once, rekeys_that_cross_leave_no_gap,
		a_path_too_narrow_for_data_fails_its_flows, links_to_nowhere_do_not_pile_up,
		a_dead_rack_costs_few_hellos_and_few_wake_ups,
		a_peer_that_cannot_keep_up_is_left_room_to_recover,
		a_healed_partition_shows_on_an_idle_link, a_flow_waits_for_its_node_to_start);
}
