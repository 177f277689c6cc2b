/* The largest messages, lent on both sides so that the test itself holds no copy. */
#include "tests/e2e/pair.h"

static void pass_in_place(struct pair *pair, size_t len)
{
	const void *view;
	void *room;

	pair_use_sizes(pair, len, len);
	expect(xport_reserve(pair->tx, &pair->addr, len, &room, PATIENCE_MS), 0);
	expect(xport_commit(pair->tx, checked_fill(&pair->sent, room)), 0);
	expect(xport_view(pair->rx, NULL, &view, -1), len);
	checked_accept(&pair->received, view, len);
	expect(xport_release(pair->rx), 0);
}

START_TEST(a_gibibyte_arrives_intact)
{
	struct pair pair = pair_connected(_i);

	pass_in_place(&pair, MIB(64) + 1);
	pass_in_place(&pair, XPORT_MESSAGE_MAX);
	pass_in_place(&pair, 1);
	expect_silence(pair.rx);
}
END_TEST

int main(int argc, char **argv)
{
	add_each_way(a_gibibyte_arrives_intact);
	return harness_run(argc, argv);
}
