/* One node with thousands of peers. It reads glibc's heap statistics, which sanitizers bypass. */
#include "tests/sim/scene.h"

#include <errno.h>
#include <malloc.h>
#include <stdio.h>

/* Each peer has two encrypted paths to `near` and a flow each way, which then falls idle. */
static void check_idle_links(unsigned peers)
{
	struct flow_plan plan = { .bytes = 10000, .queue_bytes = KIB(4), .stays_open = true };

	scene_open(peers + 1, lan);
	for (unsigned i = 0; i <= peers; i++)
		node_add_port(&world->nodes[i], RAIL_UDP, 10000);
	world_start(world);
	for (unsigned i = 0; i < 2 * peers; i++) {
		plan.from = i % 2 ? near : &world->nodes[1 + i / 2];
		plan.to = i % 2 ? &world->nodes[1 + i / 2] : near;
		flow_open(plan);
	}
	world_run(world, SEC(20));
	ck_assert_uint_eq(node_counter(near, "links"), peers);
	ck_assert_uint_eq(node_counter(near, "link_bytes_sent"), plan.bytes * peers);
	ck_assert_uint_eq(node_counter(near, "link_bytes_received"), plan.bytes * peers);

	size_t in_use = mallinfo2().uordblks;
	node_stop(near);

	size_t bytes = (in_use - mallinfo2().uordblks) / peers;
	printf("%u peers: %zu bytes for each idle link\n", peers, bytes);
	ck_assert_uint_gt(bytes, 1000);
	ck_assert_uint_le(bytes, 8192);
}

START_TEST(an_idle_link_takes_at_most_8_kib)
{
	check_idle_links(410);
	check_idle_links(4096);
}
END_TEST

static unsigned count_ended(struct flow *const *flows, unsigned count)
{
	unsigned ended = 0;

	for (unsigned i = 0; i < count; i++)
		ended += flows[i]->error == EHOSTUNREACH || flows[i]->lost_error == EHOSTUNREACH;
	return ended;
}

/* Only `near` gets turns once the flows are open, so it hears nothing more. */
START_TEST(a_silent_link_ends_its_flows_over_several_turns)
{
	enum { FLOWS = 8000 };
	static struct flow *flows[FLOWS];
	struct flow_plan plan = { .bytes = 8, .queue_bytes = KIB(4), .stays_open = true };

	scene_open(2, lan);
	world_start(world);
	for (unsigned i = 0; i < FLOWS; i++) {
		plan.from = i % 4 ? near : far;
		plan.to = i % 4 ? far : near;
		flows[i] = flow_open(plan);
	}
	world_run(world, SEC(1));
	for (unsigned turn = 0, before = 0; before < FLOWS; turn++) {
		mesh_transmit(near->mesh, world->now_ns += MSEC(100));

		unsigned ended = count_ended(flows, FLOWS);
		ck_assert_uint_le(ended - before, 1024);
		ck_assert_uint_lt(turn, 1000);
		before = ended;
	}
}
END_TEST

TCase *scale_case(void)
{
	return SCENE_CASE("scale", an_idle_link_takes_at_most_8_kib,
			  a_silent_link_ends_its_flows_over_several_turns);
}
