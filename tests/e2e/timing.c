/* Calls that come in an awkward order, which pausing a daemon makes certain. */
#include "tests/e2e/pair.h"

#include <poll.h>
#include <pthread.h>

static void expect_next_holder_to_get(struct pair *pair, const char *words)
{
	pair->rx = node_open(pair->to, PORT, NULL);
	expect(xport_flush(pair->tx, &pair->addr, PATIENCE_MS), 0);
	expect_text(pair->rx, words);
}

START_TEST(a_send_after_a_close_in_an_outage_reaches_the_next_holder)
{
	struct pair pair = pair_connected(_i);

	node_kill(pair.to);
	xport_close(pair.rx);
	send_text(pair.tx, &pair.addr, "later");
	node_start(pair.to);
	expect_next_holder_to_get(&pair, "later");
}
END_TEST

START_TEST(a_send_straight_after_a_close_reaches_the_next_holder)
{
	struct pair pair = pair_connected(WAY_DAEMON);

	for (int round = 0; round < 200; round++) {
		xport_close(pair.rx);
		send_text(pair.tx, &pair.addr, "later");
		expect_next_holder_to_get(&pair, "later");
	}
}
END_TEST

START_TEST(a_failed_reply_does_not_tie_the_plain_address_to_its_holder)
{
	struct pair pair = pair_connected(WAY_DAEMON);
	struct xport_addr first = pair.addr;

	first.incarnation = addr_of(pair.rx).incarnation;
	xport_close(pair.rx);
	send_text(pair.tx, &pair.addr, "second");
	expect_next_holder_to_get(&pair, "second");
	send_text(pair.tx, &first, "too late");
	expect(xport_flush(pair.tx, &first, PATIENCE_MS), -ECONNRESET);
	send_text(pair.tx, &pair.addr, "second again");
	expect_text(pair.rx, "second again");

	child_pause(pair.to->pid);
	xport_close(pair.rx);
	send_text(pair.tx, &pair.addr, "third");
	child_resume(pair.to->pid);
	expect_next_holder_to_get(&pair, "third");
}
END_TEST

static void *await_writable(void *ep)
{
	expect_event(ep, XPORT_EVENT_WRITABLE);
	return NULL;
}

START_TEST(writable_ends_a_receive_that_slept_before_the_refusal)
{
	struct pair pair = pair_new(_i);
	pthread_t receiver;

	pair.tx_options.events = XPORT_EVENT_WRITABLE;
	pair_connect(&pair);
	expect(xport_flush(pair.tx, NULL, PATIENCE_MS), 0);
	pair_use_sizes(&pair, 1000, 1000);
	expect(pthread_create(&receiver, NULL, await_writable, pair.tx), 0);
	sleep_ms(MOMENT_MS);
	while (!checked_try_send(&pair.sent, pair.tx, &pair.addr, 0))
		;
	pair_drain(&pair);
	pthread_join(receiver, NULL);
}
END_TEST

START_TEST(a_receive_does_not_hide_that_a_refused_flush_can_go_on)
{
	struct pair pair = pair_connected(WAY_DAEMON);
	struct pollfd descriptor = { .fd = xport_fd(pair.tx), .events = POLLIN };

	child_pause(pair.from->pid);
	pair_send(&pair, 1);
	expect(xport_flush(pair.tx, &pair.addr, 0), -EAGAIN);
	child_resume(pair.from->pid);
	pair_drain(&pair);
	eventually(process_is_asleep(pair.from->pid));
	expect(xport_peek(pair.tx, NULL, 0), -EAGAIN);
	expect(poll(&descriptor, 1, 0), 1);
	expect(xport_flush(pair.tx, &pair.addr, PATIENCE_MS), 0);
}
END_TEST

START_TEST(a_cancelled_reservation_gives_its_memory_back)
{
	struct pair pair = pair_connected(WAY_DAEMON);
	void *room;

	expect(xport_reserve(pair.tx, &pair.addr, MIB(64), &room, PATIENCE_MS), 0);
	ck_assert_uint_ge(node_counter(pair.from, "pool_send_bytes"), MIB(64));
	expect(xport_cancel(pair.tx), 0);
	eventually(node_counter(pair.from, "pool_send_bytes") < MIB(8));
	pair_pass(&pair, 10);
}
END_TEST

int main(int argc, char **argv)
{
	add_each_way(a_send_after_a_close_in_an_outage_reaches_the_next_holder);
	harness_add(a_send_straight_after_a_close_reaches_the_next_holder);
	harness_add(a_failed_reply_does_not_tie_the_plain_address_to_its_holder);
	add_each_way(writable_ends_a_receive_that_slept_before_the_refusal);
	harness_add(a_receive_does_not_hide_that_a_refused_flush_can_go_on);
	harness_add(a_cancelled_reservation_gives_its_memory_back);
	return harness_run(argc, argv);
}
