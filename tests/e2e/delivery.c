/* Whole, once, in order. */
#include "shm/event_ring.h"
#include "tests/e2e/pair.h"

enum { CROWD = 40, CROWD_MESSAGES = 1500 };

static void send_exactly(struct pair *pair, size_t len)
{
	pair->sent.min_len = pair->sent.max_len = len;
	pair_send(pair, 1);
}

static void receive_exactly(struct pair *pair, size_t len)
{
	pair->received.min_len = pair->received.max_len = len;
	checked_recv(&pair->received, pair->rx, 1);
}

/* Covers the bounds of a record, a packet of any size, and a small fragment. */
START_TEST(every_size_up_to_the_largest_packet)
{
	enum { BURST = 8 };
	struct pair pair = pair_connected(_i);

	for (size_t len = 0; len < KIB(17); len += BURST) {
		for (size_t i = 0; i < BURST; i++)
			send_exactly(&pair, len + i);
		for (size_t i = 0; i < BURST; i++)
			receive_exactly(&pair, len + i);
	}
	expect_silence(pair.rx);
}
END_TEST

/* Fragments, boxes, windows and pools all come in powers of two, less a header or two. */
START_TEST(sizes_around_each_power_of_two)
{
	static const int nudges[] = { -65, -64, -17, -16, -9, -8, -7, -4, -1, 0, 1, 8 };
	struct pair pair = pair_connected(_i);

	for (size_t power = KIB(16); power <= MIB(8); power *= 2) {
		for (size_t i = 0; i < COUNT_OF(nudges); i++) {
			send_exactly(&pair, power + nudges[i]);
			receive_exactly(&pair, power + nudges[i]);
			send_exactly(&pair, i);
			receive_exactly(&pair, i);
		}
	}
	expect_silence(pair.rx);
}
END_TEST

START_TEST(small_messages_at_full_speed)
{
	struct pair pair = pair_started(_i);

	checked_transfer(pair.from, pair.to, (struct checked_stream){ 1, 0, 200, 0 }, 500000);
}
END_TEST

START_TEST(mixed_sizes_at_full_speed)
{
	struct pair pair = pair_started(_i);

	checked_transfer(pair.from, pair.to, (struct checked_stream){ 2, 0, MIB(3), 0 }, 1500);
}
END_TEST

START_TEST(the_smallest_pools_and_boxes_carry_any_size)
{
	struct pair pair = pair_new(_i);

	pair_set(&pair, "shm.fbox_threshold=1");
	pair_set(&pair, "shm.fbox_size=64KiB");
	pair_set(&pair, "shm.pool_initial=64KiB");
	pair_set(&pair, "shm.pool_step=64KiB");
	pair_set(&pair, "shm.pool_max=2MiB");
	pair_start(&pair);
	checked_transfer(pair.from, pair.to, (struct checked_stream){ 3, 0, KIB(600), 0 }, 3000);
}
END_TEST

START_TEST(a_refused_send_leaves_nothing_behind)
{
	struct pair pair = pair_connected(_i);

	for (size_t max_len = KIB(1); max_len <= MIB(1); max_len *= 32) {
		pair_use_sizes(&pair, max_len / 8, max_len);
		pair_fill(&pair);
		pair_drain(&pair);
		pair_pass(&pair, 3);
	}
	expect_silence(pair.rx);
}
END_TEST

static void exchange_streams(struct xport *ep, struct xport_addr peer)
{
	struct checked_stream sent = { 4, 0, KIB(30), 0 }, received = sent;

	for (int i = 0; i < 1000; i++) {
		checked_send(&sent, ep, &peer, 4);
		checked_recv(&received, ep, i ? 4 : 0);
	}
	checked_recv(&received, ep, 4);
}

static void run_far_side(void *argument)
{
	const struct pair *pair = argument;

	exchange_streams(node_open(pair->to, PORT, NULL), node_addr(pair->from, OTHER_PORT));
}

START_TEST(both_ways_at_once)
{
	struct pair pair = pair_started(_i);
	pid_t far_side = child_start(run_far_side, &pair);

	exchange_streams(node_open(pair.from, OTHER_PORT, NULL), pair.addr);
	child_wait(far_side);
}
END_TEST

static struct checked_stream stream_of(size_t member)
{
	return (struct checked_stream){ member, 0, KIB(8), 0 };
}

static void send_as_member(void *argument)
{
	struct pair *pair = argument;
	struct xport *ep = node_open(pair->from, OTHER_PORT + pair->sent.seed, &pair->tx_options);

	checked_send(&pair->sent, ep, &pair->addr, CROWD_MESSAGES);
}

START_TEST(more_senders_than_boxes_each_keep_their_order)
{
	struct pair pair = pair_started(_i);
	struct checked_stream streams[CROWD];
	struct xport *rx = node_open(pair.to, PORT, NULL);

	for (size_t i = 0; i < CROWD; i++) {
		pair.sent = streams[i] = stream_of(i);
		child_start(send_as_member, &pair);
	}
	for (int i = 0; i < CROWD * CROWD_MESSAGES; i++) {
		struct xport_addr from;
		char buf[KIB(8)];
		ssize_t len = xport_recv(rx, &from, buf, sizeof(buf), PATIENCE_MS);

		expect(MIN(len, 0), 0);
		require(from.port >= OTHER_PORT && from.port < OTHER_PORT + CROWD, "a stranger");
		checked_accept(&streams[from.port - OTHER_PORT], buf, len);
	}
	expect_silence(rx);
}
END_TEST

START_TEST(more_receivers_than_boxes_each_get_their_own)
{
	struct pair pair = pair_started(_i);
	struct checked_stream streams[CROWD];
	pid_t receivers[CROWD];
	struct xport *tx = node_open(pair.from, 0, &pair.tx_options);

	for (size_t i = 0; i < CROWD; i++) {
		streams[i] = stream_of(i);
		receivers[i] = receiver_start(pair.to, PORT + i, streams[i], CROWD_MESSAGES);
	}
	for (int i = 0; i < CROWD * CROWD_MESSAGES; i++) {
		pair.addr.port = PORT + i % CROWD;
		checked_send(&streams[i % CROWD], tx, &pair.addr, 1);
	}
	for (size_t i = 0; i < CROWD; i++)
		child_wait(receivers[i]);
}
END_TEST

/* The switch comes with every number of messages waiting on the old path, read and unread. */
START_TEST(order_holds_across_the_switch_to_a_box)
{
	struct pair pair = pair_new(_i);

	pair_set(&pair, "shm.fbox_threshold=4");
	pair_start(&pair);
	pair.rx = node_open(pair.to, PORT, NULL);
	for (unsigned unread = 0; unread < 40; unread++) {
		pair.tx = node_open(pair.from, 0, &pair.tx_options);
		pair_send(&pair, unread);
		if (unread % 2)
			expect(xport_flush(pair.tx, NULL, PATIENCE_MS), 0);
		pair_pass(&pair, 40);
		xport_close(pair.tx);
		pair_drain(&pair);
	}
}
END_TEST

START_TEST(an_endpoint_can_send_to_itself)
{
	struct pair pair = pair_started(_i);

	pair.tx = pair.rx = node_open(pair.to, PORT, NULL);
	pair_use_sizes(&pair, 0, MIB(1));
	pair_pass(&pair, 300);
	expect_silence(pair.rx);
}
END_TEST

START_TEST(an_idle_box_goes_to_a_busier_flow)
{
	struct pair pair = pair_new(WAY_BOX);

	pair_set(&pair, "shm.fbox_max=1");
	pair_connect(&pair);

	struct pair busier = pair;
	busier.addr.port = OTHER_PORT;
	busier.rx = node_open(pair.to, OTHER_PORT, NULL);
	for (int i = 0; i < 3; i++) {
		pair_warm_up(i % 2 ? &pair : &busier);
		pair_pass(i % 2 ? &busier : &pair, 5);
	}
	expect(flow_state(pair.tx, &pair.addr).sent, pair.sent.next);
}
END_TEST

START_TEST(events_of_more_flows_than_a_ring_holds_are_not_lost)
{
	enum { FLOWS = EVENT_RING_SIZE + 100 };
	struct pair pair = pair_new(_i);

	pair_set(&pair, "shm.pool_initial=16MiB");
	pair_connect(&pair);

	struct xport_addr back = node_addr(pair.from, addr_of(pair.tx).port);

	child_pause(pair.from->pid);
	for (pair.addr.port = OTHER_PORT; pair.addr.port < OTHER_PORT + FLOWS; pair.addr.port++)
		send_text(pair.tx, &pair.addr, "out");
	child_resume(pair.from->pid);
	for (int i = 0; i < FLOWS; i++) {
		struct xport *rx = node_open(pair.to, OTHER_PORT + i, NULL);

		expect_text(rx, "out");
		send_text(rx, &back, "back");
		xport_close(rx);
	}
	for (int i = 0; i < FLOWS; i++)
		expect_text(pair.tx, "back");
}
END_TEST

int main(int argc, char **argv)
{
	add_each_way(every_size_up_to_the_largest_packet);
	add_each_way(sizes_around_each_power_of_two);
	add_each_way(small_messages_at_full_speed);
	add_each_way(mixed_sizes_at_full_speed);
	add_each_way(the_smallest_pools_and_boxes_carry_any_size);
	add_each_way(a_refused_send_leaves_nothing_behind);
	add_each_way(both_ways_at_once);
	add_each_way(more_senders_than_boxes_each_keep_their_order);
	add_each_way(more_receivers_than_boxes_each_get_their_own);
	add_each_way(order_holds_across_the_switch_to_a_box);
	add_each_way(an_endpoint_can_send_to_itself);
	harness_add(an_idle_box_goes_to_a_busier_flow);
	add_each_way(events_of_more_flows_than_a_ring_holds_are_not_lost);
	return harness_run(argc, argv);
}
