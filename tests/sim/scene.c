#include "tests/sim/scene.h"

#include <stdio.h>

enum { TEST_SECONDS = 600 };

struct world *world;
struct node *near, *far;

const struct wire lan = { .bits_per_s = MBIT(10000), .queue_bytes = MIB(1), .delay_ns = USEC(10) };

void scene_open(unsigned node_count, struct wire wire)
{
	if (world)
		flows_free(world);
	world = world_new(strtoull(getenv("SIM_SEED") ?: "1", NULL, 10), node_count, wire,
			  &flows_program);
	near = &world->nodes[0];
	far = &world->nodes[1];
	for (unsigned i = 0; i < node_count; i++)
		world->nodes[i].settings.encrypt = true;
}

static void scene_close(void)
{
	if (world)
		flows_free(world);
	world = NULL;
}

struct flow *scene_pour(void)
{
	world_start(world);

	struct flow *flow =
		flow_open((struct flow_plan){ .from = near, .to = far, .queue_bytes = MIB(2) });

	ck_assert_uint_gt(bytes_within(flow, MSEC(20)), 0);
	return flow;
}

struct flow *scene_send(uint64_t bytes)
{
	world_start(world);
	return flow_open(
		(struct flow_plan){ .from = near, .to = far, .bytes = bytes, .stays_open = true });
}

uint64_t bytes_within(const struct flow *flow, uint64_t span_ns)
{
	uint64_t before = flow->arrived;

	world_run(world, span_ns);
	return flow->arrived - before;
}

struct peer_search {
	struct mesh_visitor visitor;
	struct peer peer;
	unsigned count;
};

static void copy_peer(struct mesh_visitor *visitor, const struct peer_view *view)
{
	struct peer_search *search = CONTAINER_OF(visitor, struct peer_search, visitor);

	search->count++;
	search->peer.view = *view;
	memcpy(search->peer.paths, view->paths, view->path_count * sizeof(*view->paths));
	snprintf(search->peer.key, sizeof(search->peer.key), "%s", view->key_fingerprint ?: "");
}

struct peer peer_of(const struct node *node)
{
	struct peer_search search = { .visitor.peer = copy_peer };

	mesh_inspect(node->mesh, &search.visitor);
	ck_assert_uint_eq(search.count, 1);
	return search.peer;
}

TCase *scene_case(const char *name, const TTest *const *tests, size_t count)
{
	TCase *tcase = tcase_create(name);

	tcase_set_timeout(tcase, TEST_SECONDS);
	tcase_add_checked_fixture(tcase, NULL, scene_close);
	for (size_t i = 0; i < count; i++)
		tcase_add_test(tcase, tests[i]);
	return tcase;
}

int main(void)
{
	TCase *cases[] = { parts_case(),      links_case(),   paths_case(), security_case(),
			   congestion_case(), sharing_case(), scale_case() };
	Suite *suite = suite_create("link");

	for (size_t i = 0; i < COUNT_OF(cases); i++)
		suite_add_tcase(suite, cases[i]);

	setvbuf(stdout, NULL, _IOLBF, 0);

	SRunner *runner = srunner_create(suite);
	srunner_run_all(runner, CK_ENV);
	bool passed = srunner_ntests_run(runner) && !srunner_ntests_failed(runner);
	srunner_free(runner);
	return !passed;
}
