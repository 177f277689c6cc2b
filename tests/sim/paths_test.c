/* Probes and packet sizes, and the choice among several paths. */
#include "tests/sim/scene.h"

static const struct wire gigabit = { .bits_per_s = MBIT(1000), .delay_ns = USEC(10) };

static void add_ports(enum rail_kind kind, uint32_t speed_mbps)
{
	node_add_port(near, kind, speed_mbps);
	node_add_port(far, kind, speed_mbps);
}

static void open_jumbo(void)
{
	scene_open(2, gigabit);
	near->ports[0].rail.info.packet_max = far->ports[0].rail.info.packet_max = 8972;
}

static struct peer ping(void)
{
	ck_assert_int_eq(mesh_ping(near->mesh, &far->ports[0].rail.info.ip), 0);
	node_wake(near);
	ck_assert(peer_of(near).view.pinging);
	for (int ms = 0; peer_of(near).view.pinging; ms++) {
		ck_assert_int_le(ms, 2000);
		world_run(world, MSEC(1));
	}
	return peer_of(near);
}

/* The share of a flow's next bytes that come in by @port. */
static double share_of(const struct flow *flow, const struct port *port)
{
	uint64_t before = port->bytes_in, bytes = bytes_within(flow, MSEC(50));

	ck_assert_uint_gt(bytes, 0);
	return (double)(port->bytes_in - before) / (double)bytes;
}

START_TEST(jumbo_frames_are_used_where_they_cross)
{
	open_jumbo();
	world_start(world);

	struct path_view path = ping().paths[0];
	ck_assert_int_eq(path.verdict, PATH_REACHABLE);
	ck_assert_uint_eq(path.packet_size, 8972);
	ck_assert_double_eq_tol((double)path.rtt_ns, USEC(60), USEC(45));
}
END_TEST

START_TEST(a_small_mtu_is_found_exactly_despite_loss)
{
	open_jumbo();
	far->ports[0].wire.packet_max = 1372;
	far->ports[0].wire.loss = 0.1;
	world_start(world);

	struct path_view path = ping().paths[0];
	ck_assert_int_eq(path.verdict, PATH_MTU_TOO_SMALL);
	ck_assert_uint_eq(path.packet_size, 1372);
	ck_assert_uint_eq(path.packet_max, 8972);
}
END_TEST

START_TEST(a_ping_says_silent_with_or_without_a_link)
{
	scene_open(2, gigabit);
	node_start(near);
	ck_assert_int_eq(ping().paths[0].verdict, PATH_SILENT);
	node_start(far);
	ck_assert_int_eq(ping().paths[0].verdict, PATH_REACHABLE);
	node_stop(far);
	ck_assert_int_eq(ping().paths[0].verdict, PATH_SILENT);
	node_start(far);
	ck_assert_int_eq(ping().paths[0].verdict, PATH_REACHABLE);
}
END_TEST

START_TEST(a_stream_follows_the_mtu_down_and_up)
{
	open_jumbo();
	struct flow *flow = scene_pour();

	far->ports[0].wire.packet_max = 1252;
	world_run(world, MSEC(50));
	ck_assert_uint_eq(peer_of(near).paths[0].packet_size, 1252);
	ck_assert_uint_gt(bytes_within(flow, MSEC(50)), 5000000);
	far->ports[0].wire = (struct wire){ .bits_per_s = MBIT(20) };
	world_run(world, SEC(11));
	ck_assert_uint_eq(peer_of(near).paths[0].packet_size, 8972);
}
END_TEST

START_TEST(equal_paths_add_up)
{
	scene_open(2, gigabit);
	add_ports(RAIL_UDP, 10000);
	struct flow *flow = scene_pour();

	ck_assert_double_eq_tol(share_of(flow, &far->ports[1]), 0.5, 0.05);
	ck_assert_uint_gt(bytes_within(flow, MSEC(50)), 11000000);
}
END_TEST

START_TEST(a_slower_path_stands_by)
{
	scene_open(2, gigabit);
	add_ports(RAIL_UDP, 1000);
	ck_assert_double_eq(share_of(scene_pour(), &far->ports[1]), 0);
	ck_assert_str_eq(peer_of(near).paths[1].unused, "another path is faster, or preferred");
}
END_TEST

START_TEST(either_path_may_die_and_return)
{
	scene_open(2, (struct wire){ .bits_per_s = MBIT(200), .delay_ns = USEC(10) });
	add_ports(RAIL_UDP, 10000);
	near->settings.rekey_interval_ns = MSEC(100);
	struct flow *flow = scene_pour();

	for (int i = 0; i < 2; i++) {
		far->ports[i].wire.deaf = far->ports[i].wire.mute = true;
		world_run(world, MSEC(700));

		uint64_t rekeys = node_counter(near, "link_rekeys");
		ck_assert_uint_gt(bytes_within(flow, MSEC(200)), 4000000);
		ck_assert_uint_gt(node_counter(near, "link_rekeys"), rekeys);
		ck_assert_int_eq(peer_of(near).paths[i].verdict, PATH_SILENT);
		far->ports[i].wire.deaf = far->ports[i].wire.mute = false;
		world_run(world, MSEC(300));
		ck_assert_double_eq_tol(share_of(flow, &far->ports[i]), 0.5, 0.1);
	}
}
END_TEST

START_TEST(either_daemon_may_restart_while_the_home_path_is_dead)
{
	scene_open(2, (struct wire){ .bits_per_s = MBIT(10), .delay_ns = USEC(10) });
	add_ports(RAIL_UDP, 10000);
	struct flow *flow = scene_pour();

	far->ports[0].wire.deaf = far->ports[0].wire.mute = true;
	world_run(world, SEC(1));
	for (int i = 0; i < 2; i++) {
		node_stop(&world->nodes[i]);
		node_start(&world->nodes[i]);
		/* A receiver learns of it only from its next keepalive. */
		world_run(world, i ? MSEC(100) : SEC(8));
		ck_assert_uint_gt(bytes_within(flow, MSEC(100)), 50000);
	}
	ck_assert_uint_eq(node_counter(near, "links") + node_counter(far, "links"), 2);
	far->ports[0].wire.deaf = far->ports[0].wire.mute = false;
	world_run(world, SEC(1));
	ck_assert_double_gt(share_of(flow, &far->ports[0]), 0.2);
}
END_TEST

START_TEST(any_mtu_from_576_up_carries_a_stream)
{
	for (uint32_t packet_max = 548; packet_max < 900; packet_max += 37) {
		scene_open(2, (struct wire){ .delay_ns = USEC(10), .packet_max = packet_max });
		struct flow *bulk = scene_send(100000), *small = scene_send(600);

		world_run(world, SEC(1));
		ck_assert(flow_is_complete(bulk) && flow_is_complete(small));
		ck_assert_uint_eq(peer_of(near).paths[0].packet_size, packet_max);
	}
}
END_TEST

START_TEST(a_rail_may_be_withdrawn_and_offered_again)
{
	scene_open(2, gigabit);
	add_ports(RAIL_UDP, 10000);
	struct flow *flow = scene_pour();

	port_offer(&near->ports[1], false);
	world_run(world, MSEC(2));
	ck_assert_double_eq(share_of(flow, &far->ports[1]), 0);
	port_offer(&near->ports[1], true);
	ck_assert_double_eq_tol(share_of(flow, &far->ports[1]), 0.5, 0.1);
}
END_TEST

START_TEST(hardware_is_preferred_until_it_dies)
{
	scene_open(2, gigabit);
	add_ports(RAIL_FABRIC_USNIC, 1000);
	struct flow *flow = scene_pour();

	ck_assert_double_lt(share_of(flow, &far->ports[0]), 0.001);
	ck_assert_str_eq(peer_of(near).paths[0].unused,
			 "another driver is preferred to kernel UDP");
	near->ports[1].refusal = 1;
	world_run(world, MSEC(700));
	ck_assert_double_gt(share_of(flow, &far->ports[0]), 0.99);
	ck_assert_str_eq(peer_of(near).paths[1].unused, "it does not answer");
}
END_TEST

START_TEST(an_idle_link_leaves_a_polled_device_and_comes_back)
{
	scene_open(2, gigabit);
	add_ports(RAIL_FABRIC_EFA, 1000);
	far->ports[1].rail.wait_fd = -1;
	scene_send(100000);
	world_run(world, MSEC(10));
	ck_assert_uint_eq(mesh_deadline(far->mesh), 0);
	world_run(world, MSEC(100));
	ck_assert_uint_gt(mesh_deadline(far->mesh), world->now_ns);
	ck_assert_ptr_null(peer_of(near).paths[0].unused);

	struct flow *small = scene_send(10);
	world_run(world, USEC(80));
	ck_assert_uint_eq(small->arrived, 10);
	ck_assert_double_gt(share_of(scene_pour(), &far->ports[1]), 0.99);
}
END_TEST

START_TEST(udp_left_out_at_one_end_carries_no_data)
{
	scene_open(2, gigabit);
	add_ports(RAIL_DAPL, 1000);
	far->settings.udp_data = false;
	far->ports[1].wire.deaf = true;
	struct flow *flow = scene_send(100000);

	world_run(world, SEC(5));
	ck_assert(flow->accepted && !flow->arrived);
	ck_assert_str_eq(peer_of(near).paths[0].unused, "udp is not in the peer's net.drivers");
	far->ports[1].wire.deaf = false;
	world_run(world, SEC(2));
	ck_assert(flow_is_complete(flow));

	far->ports[1].wire.deaf = true;
	flow = scene_send(1);
	world_run(world, SEC(31));
	ck_assert(flow->error && !flow->arrived);
	ck_assert_ptr_nonnull(strstr(peer_of(near).view.last_error, "net.drivers"));
}
END_TEST

START_TEST(a_rail_without_a_partner_says_why)
{
	scene_open(2, gigabit);
	node_add_port(near, RAIL_DAPL, 1000);
	world_start(world);

	struct peer peer = ping();
	ck_assert_uint_eq(peer.view.path_count, 2);
	ck_assert_str_eq(peer.paths[1].unused, "the peer has no rail of this kind");
}
END_TEST

TCase *paths_case(void)
{
	return SCENE_CASE(
		"paths", jumbo_frames_are_used_where_they_cross,
		a_small_mtu_is_found_exactly_despite_loss,
		a_ping_says_silent_with_or_without_a_link, a_stream_follows_the_mtu_down_and_up,
		equal_paths_add_up, a_slower_path_stands_by, either_path_may_die_and_return,
		either_daemon_may_restart_while_the_home_path_is_dead,
		any_mtu_from_576_up_carries_a_stream, a_rail_may_be_withdrawn_and_offered_again,
		hardware_is_preferred_until_it_dies,
		an_idle_link_leaves_a_polled_device_and_comes_back,
		udp_left_out_at_one_end_carries_no_data, a_rail_without_a_partner_says_why);
}
