/* One node with thousands of peers. It reads glibc's heap statistics, which sanitizers bypass. */
#include "tests/sim/scene.h"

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

TCase *scale_case(void)
{
	return SCENE_CASE("scale", an_idle_link_takes_at_most_8_kib);
}
