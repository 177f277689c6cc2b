/* Feeds, while nothing fails: the calls, where subscribers start, and who waits for whom. */
#include "tests/feeds/rig.h"

#include <poll.h>

#define NEWEST XPORT_FEED_NEWEST
#define OLDEST XPORT_FEED_OLDEST

enum { MANY = 20000 }; /* several times what a small log holds */

struct reading {
	const struct feed_rig *rig;
	uint64_t end;
};

static void read_all(void *argument)
{
	const struct reading *reading = argument;
	struct xport *ep = rig_subscribe(reading->rig, NEWEST, NEWEST);

	expect_numbers(ep, reading->rig->sent, reading->end);
	xport_close(ep);
}

static void await_subscribers(const struct feed_rig *rig, int count)
{
	expect(xport_await_subscribers(rig->publisher, &rig->own, count, PATIENCE_MS), count);
}

START_TEST(every_subscriber_gets_every_message_and_a_node_gets_it_once)
{
	struct feed_rig rig = rig_started(_i);
	pid_t readers[5];
	uint64_t bytes = 0;

	rig_publish(&rig, SMALL_LOG, -1);
	for (size_t i = 0; i < COUNT_OF(readers); i++)
		readers[i] = child_start(read_all, &(struct reading){ &rig, MANY });
	await_subscribers(&rig, COUNT_OF(readers));
	rig_send(&rig, MANY);
	expect(xport_flush(rig.publisher, NULL, PATIENCE_MS), 0);
	for (size_t i = 0; i < COUNT_OF(readers); i++)
		child_wait(readers[i]);
	for (uint64_t number = 0; number < MANY; number++)
		bytes += numbered_len(number);
	ck_assert_uint_le(node_counter(rig.from, "link_bytes_sent"), bytes + bytes / 10);
	rig_close_publisher(&rig);
	eventually(!node_counter(rig.from, "feed_log_bytes"));
	eventually(!node_counter(rig.to, "feed_log_bytes"));
	eventually(!node_counter(rig.from, "feed_subscribers"));
}
END_TEST

START_TEST(each_way_of_sending_meets_each_way_of_receiving)
{
	struct feed_rig rig = rig_started(_i);
	char bufs[3][8] = { 0 };
	struct xport_message batch[] = { { bufs[0], 8 }, { bufs[1], 8 }, { bufs[2], 8 } };
	struct xport_addr from;
	const void *view;
	void *room;

	rig_publish(&rig, 0, 1000);

	struct xport *tx = rig.publisher, *rx = rig_subscribe(&rig, NEWEST, NEWEST);
	expect(xport_sendv(tx, &rig.own, (struct iovec[]){ { "ga", 2 }, { "ther", 4 } }, 2, 0), 0);
	expect(xport_reserve(tx, &rig.own, 100, &room, 0), 0);
	expect(xport_send(tx, &rig.own, "no", 2, 0), -EBUSY);
	expect(xport_unpublish(tx, &rig.own), -EBUSY);
	expect(xport_cancel(tx), 0);
	expect(xport_reserve(tx, &rig.own, 100, &room, 0), 0);
	memcpy(room, "lent", 4);
	expect(xport_commit(tx, 101), -EMSGSIZE);
	expect(xport_commit(tx, 4), 0);
	expect(xport_send(tx, &rig.own, NULL, 0, 0), 0);
	send_text(tx, &rig.own, "last");
	expect(xport_flush(tx, &rig.own, PATIENCE_MS), 0);
	expect(flow_state(tx, &rig.own).sent, 4);
	expect(flow_state(tx, &rig.own).confirmed, 4);

	expect(xport_peek(rx, &from, PATIENCE_MS), 6);
	expect(xport_addr_compare(&from, &rig.feed), 0);
	expect(xport_addr_topic(&from), TOPIC);
	expect(xport_recv(rx, NULL, bufs[0], 5, 0), -EMSGSIZE);
	expect(xport_view(rx, NULL, &view, 0), 6);
	expect(xport_recv(rx, NULL, bufs[0], 8, 0), -EBUSY);
	expect(memcmp(view, "gather", 6), 0);
	expect(xport_release(rx), 0);
	expect(xport_recv_batch(rx, batch, 3, 0), 3);
	ck_assert_str_eq(bufs[0], "lent");
	expect(batch[1].len, 0);
	ck_assert_str_eq(bufs[2], "last");
	expect(xport_addr_compare(&batch[2].from, &rig.feed), 0);
	expect(subscription_state(rx, &rig.feed).received, 4);
	expect_silence(rx);
}
END_TEST

START_TEST(bad_calls_are_refused)
{
	struct feed_rig rig = rig_started(LOCAL);
	struct xport_feed_options options = XPORT_FEED_OPTIONS_INIT;
	struct xport_subscribe_options odd = { sizeof(odd), 2 };
	struct xport_addr other = feed_addr(rig.from, TOPIC + 1), plain = node_addr(rig.from, PORT);
	static char large[SMALL_LOG / 4 + 1];

	rig_publish(&rig, SMALL_LOG, 0);

	struct xport *ep = rig.publisher;
	expect(xport_publish(ep, TOPIC, NULL, &other), -EADDRINUSE);
	expect(xport_publish(ep, 0, NULL, &other), -EINVAL);
	options.max_lag_ms = -2;
	expect(xport_publish(ep, 1, &options, &other), -EINVAL);
	options = (struct xport_feed_options){ sizeof(options), GIB(1) + 1 };
	expect(xport_publish(ep, 1, &options, &other), -EINVAL);
	expect(xport_send(ep, &other, "", 0, 0), -ENOTCONN);
	expect(xport_flush(ep, &other, 0), -ENOTCONN);
	expect(xport_unpublish(ep, &other), -ENOTCONN);
	expect(xport_unsubscribe(ep, &other), -ENOTCONN);
	expect(xport_subscribe(ep, &plain, NULL, 0), -EINVAL);
	expect(xport_subscribe(ep, &rig.feed, &odd, 0), -EINVAL);
	expect(xport_send(ep, &rig.own, large, sizeof(large), 0), -EMSGSIZE);
	ck_assert_ptr_nonnull(strstr(xport_strerror(-EMSGSIZE), "log_bytes"));
	expect(xport_send(ep, &rig.own, large, sizeof(large) - 1, 0), 0);
	expect(xport_send(node_open(rig.from, 0, NULL), &rig.own, "", 0, 0), -ENOTCONN);
}
END_TEST

START_TEST(a_late_joiner_starts_at_the_end_or_at_the_oldest_kept)
{
	struct feed_rig rig = rig_started(_i);

	rig_publish(&rig, SMALL_LOG, 1000);
	rig_send(&rig, 10);

	struct xport *fresh = rig_subscribe(&rig, NEWEST, NEWEST);
	struct xport *whole = rig_subscribe(&rig, OLDEST, NEWEST);
	struct xport *later = rig_subscribe(&rig, NEWEST, NEWEST);
	rig_send(&rig, 1);
	expect_numbers(fresh, 10, 11);
	expect_numbers(later, 10, 11);
	expect_numbers(whole, 0, 11);
	xport_close(fresh);
	xport_close(later);
	expect(xport_unsubscribe(whole, &rig.feed), 0);
	rig_send(&rig, MANY);
	expect_silence(whole);

	struct xport *last = rig_subscribe(&rig, OLDEST, NEWEST);
	int64_t oldest = numbered_recv(last, PATIENCE_MS);
	ck_assert_int_gt(oldest, 0);
	ck_assert_int_gt(rig.sent - oldest, 100);
	expect_numbers(last, oldest + 1, rig.sent);
}
END_TEST

START_TEST(a_subscriber_may_come_first_and_follows_each_successor)
{
	struct feed_rig rig = rig_started(_i);
	struct xport *rx = rig_subscribe_early(&rig);

	for (int life = 0; life < 3; life++) {
		rig_publish(&rig, SMALL_LOG << life, 1000);
		rig_send(&rig, 50);
		if (life == 1)
			expect(xport_unpublish(rig.publisher, &rig.own), 0);
		else
			rig_close_publisher(&rig);
	}
	for (int life = 0; life < 3; life++) {
		expect_numbers(rx, 50 * life, 50 * life + 50);

		struct xport_event event = expect_event(rx, XPORT_EVENT_GONE);
		expect(event.error, 0);
		expect(xport_addr_compare(&event.addr, &rig.feed), 0);
	}
	expect(subscription_state(rx, &rig.feed).has_publisher, 0);
	rig_publish(&rig, 0, 1000);
	expect(xport_subscribe(rx, &rig.feed, NULL, PATIENCE_MS), 0);
	expect(subscription_state(rx, &rig.feed).has_publisher, 1);
}
END_TEST

/* Reads up to the last message sent, through any gaps, which must account for the rest. */
static void expect_all_accounted_for(struct xport *ep, const struct feed_rig *rig, uint64_t next)
{
	while (next < rig->sent) {
		int64_t number = numbered_recv(ep, PATIENCE_MS);

		if (number == -ENOMSG)
			expect_event(ep, XPORT_EVENT_GONE);
		else if (number == -EOVERFLOW)
			next += subscription_state(ep, &rig->feed).last_gap;
		else
			expect(number, next++);
	}
	expect(next, rig->sent);
}

START_TEST(a_stopped_subscriber_keeps_few_logs_of_past_publishers)
{
	struct feed_rig rig = rig_started(_i);
	struct xport *rx = rig_subscribe_early(&rig);

	for (int life = 0; life < 80; life++) {
		rig_publish(&rig, SMALL_LOG, 1000);
		rig_send(&rig, 10);
		expect(xport_flush(rig.publisher, NULL, PATIENCE_MS), 0);
		expect(xport_unpublish(rig.publisher, &rig.own), 0);
	}
	ck_assert_uint_le(node_counter(rig.to, "feed_logs"), 66);
	expect_all_accounted_for(rx, &rig, 0);
	ck_assert_uint_gt(subscription_state(rx, &rig.feed).missed, 0);
}
END_TEST

START_TEST(a_stopped_subscriber_holds_the_others_back_once_and_is_told)
{
	enum { MAX_LAG_MS = 1500 };
	struct feed_rig rig = rig_started(_i);
	struct xport_subscriber list[4];
	const void *view;

	rig_publish(&rig, SMALL_LOG, MAX_LAG_MS);

	struct xport *viewer = rig_subscribe(&rig, NEWEST, NEWEST);
	struct xport *keeper = rig_subscribe(&rig, NEWEST, OLDEST);
	pid_t reader = child_start(read_all, &(struct reading){ &rig, MANY });
	await_subscribers(&rig, 3);

	uint64_t start_ms = now_ms();
	rig_send(&rig, 1);
	expect(xport_view(viewer, NULL, &view, PATIENCE_MS), numbered_len(0));
	rig_send(&rig, MANY - 1);
	child_wait(reader);
	/* A wait for each lap would take a hundred seconds. */
	ck_assert_uint_ge(now_ms() - start_ms, MAX_LAG_MS * 3 / 4);
	ck_assert_uint_lt(now_ms() - start_ms, 10 * MAX_LAG_MS);
	eventually(xport_subscribers(rig.publisher, &rig.own, list, 4, PATIENCE_MS) == 2 &&
		   list[0].left_behind && list[1].left_behind && list[1].lag == MANY);
	expect(list[0].addr.port, addr_of(viewer).port);

	expect(numbered_check(view, numbered_len(0)), 0);
	expect(xport_release(viewer), 0);
	expect(expect_gap(viewer, &rig.feed), MANY - 2);
	expect_numbers(viewer, MANY - 1, MANY);
	expect_silence(viewer);

	uint64_t missed = expect_gap(keeper, &rig.feed);
	ck_assert_uint_lt(missed, MANY - 100);
	expect_numbers(keeper, missed, MANY);
	eventually(xport_subscribers(rig.publisher, &rig.own, list, 1, PATIENCE_MS) == 2 &&
		   !list[0].lag && list[0].missed == MANY - 2 && !list[0].left_behind);
	eventually(node_counter(rig.to, "feed_gaps") == 2);

	/* They have caught up, so they count again. */
	rig_fill(&rig);
	expect_numbers(viewer, MANY, rig.sent);
}
END_TEST

START_TEST(a_feed_that_never_waits_needs_no_daemon_to_go_on)
{
	struct feed_rig rig = rig_started(_i);

	rig_publish(&rig, SMALL_LOG, 0);

	struct xport *rx = rig_subscribe(&rig, NEWEST, NEWEST);
	child_pause(rig.from->pid);
	while (rig.sent < MANY)
		expect(rig_try_send(&rig, 0), 0);
	child_resume(rig.from->pid);
	expect(expect_gap(rx, &rig.feed), MANY - 1);
	expect_numbers(rx, MANY - 1, MANY);
	while (rig.sent < 20 * MANY)
		expect(rig_try_send(&rig, 0), 0);
	expect_all_accounted_for(rx, &rig, MANY);
}
END_TEST

static bool is_readable(struct xport *ep, int timeout_ms)
{
	return poll(&(struct pollfd){ xport_fd(ep), POLLIN }, 1, timeout_ms) == 1;
}

/* A descriptor may fire for nothing, but must come to rest. */
static void settle_descriptor(struct xport *ep)
{
	eventually(xport_peek(ep, NULL, 0) == -EAGAIN && !is_readable(ep, MOMENT_MS));
}

START_TEST(the_descriptor_tells_of_a_publisher_a_message_and_room)
{
	struct feed_rig rig = rig_started(_i);
	struct xport *rx = rig_subscribe_early(&rig);

	settle_descriptor(rx);
	rig_publish(&rig, SMALL_LOG, -1);
	ck_assert(is_readable(rx, PATIENCE_MS));
	expect(xport_subscribe(rx, &rig.feed, NULL, PATIENCE_MS), 0);
	for (int round = 0; round < 2; round++) {
		settle_descriptor(rx);
		rig_send(&rig, 1);
		ck_assert(is_readable(rx, PATIENCE_MS));
		expect(numbered_recv(rx, 0), round);
	}
	xport_fd(rig.publisher);
	eventually((rig_fill(&rig), !is_readable(rig.publisher, MOMENT_MS)));
	expect_numbers(rx, 2, rig.sent);
	ck_assert(is_readable(rig.publisher, PATIENCE_MS));
	expect(rig_try_send(&rig, PATIENCE_MS), 0);
}
END_TEST

START_TEST(a_busy_feed_and_a_flow_take_turns)
{
	struct feed_rig rig = rig_started(_i);
	struct xport_addr from = { 0 };
	char buf[NUMBERED_LEN_MAX];
	uint64_t before = 0;

	rig_publish(&rig, MIB(16), -1);

	struct xport *rx = rig_subscribe(&rig, NEWEST, NEWEST);
	struct xport_addr to = node_addr(rig.to, addr_of(rx).port);
	rig_send(&rig, MANY);
	expect_numbers(rx, 0, 1);
	send_text(rig.publisher, &to, "aside");
	expect(xport_flush(rig.publisher, NULL, PATIENCE_MS), 0);
	for (; !from.port || xport_addr_topic(&from); before++)
		ck_assert_int_gt(xport_recv(rx, &from, buf, sizeof(buf), PATIENCE_MS), 0);
	ck_assert_uint_lt(before, MANY / 10);
	expect_numbers(rx, before, MANY);
}
END_TEST

START_TEST(a_message_over_the_subscribers_limit_counts_as_missed)
{
	struct feed_rig rig = rig_started(_i);
	struct xport_options options = { sizeof(options), .message_max = 4 };
	struct xport *rx = node_open(rig.to, 0, &options);

	rig_publish(&rig, 0, 1000);
	expect(xport_subscribe(rx, &rig.feed, NULL, PATIENCE_MS), 0);
	send_text(rig.publisher, &rig.own, "one");
	send_text(rig.publisher, &rig.own, "too long");
	send_text(rig.publisher, &rig.own, "two");
	expect_text(rx, "one");
	expect(expect_gap(rx, &rig.feed), 1);
	expect_text(rx, "two");
}
END_TEST

START_TEST(thousands_of_idle_topics_cost_no_polling_and_little_memory)
{
	enum { TOPICS = 2000 };
	struct feed_rig rig = rig_started(_i);
	struct xport *tx = node_open(rig.from, PORT, NULL), *rx = node_open(rig.to, 0, NULL);
	static struct xport_addr own[TOPICS + 1], feeds[TOPICS + 1];
	static bool seen[TOPICS + 1];

	for (int topic = 1; topic <= TOPICS; topic++) {
		feeds[topic] = feed_addr(rig.from, topic);
		expect(xport_subscribe(rx, &feeds[topic], NULL, 0), -EAGAIN);
		expect(xport_publish(tx, topic, NULL, &own[topic]), 0);
	}
	for (int topic = 1; topic <= TOPICS; topic++) {
		expect(xport_subscribe(rx, &feeds[topic], NULL, PATIENCE_MS), 0);
		expect(xport_send(tx, &own[topic], &topic, sizeof(topic), 0), 0);
	}
	for (int i = 0, topic; i < TOPICS; i++) {
		struct xport_addr from;

		expect(xport_recv(rx, &from, &topic, sizeof(topic), PATIENCE_MS), sizeof(topic));
		expect(xport_addr_topic(&from), topic);
		ck_assert(!seen[topic]);
		seen[topic] = true;
	}
	expect_silence(rx);
	eventually(process_rests(rig.from->pid) && process_rests(rig.to->pid));
	ck_assert_uint_le(node_counter(rig.to, "feed_log_bytes"), TOPICS * KIB(16));
	send_text(tx, &own[TOPICS / 2], "still there");
	expect_text(rx, "still there");
}
END_TEST

START_TEST(a_subscriber_that_has_caught_up_is_waited_for_again)
{
	struct feed_rig rig = rig_started(LOCAL);

	rig_publish(&rig, SMALL_LOG, 1000);
	struct xport *rx = rig_subscribe(&rig, XPORT_FEED_NEWEST, XPORT_FEED_NEWEST);

	/* Past the first lap, the log has all its pages. */
	while (rig.sent < 1000) {
		rig_send(&rig, 1);
		expect_numbers(rx, rig.sent - 1, rig.sent);
	}
	rig_send(&rig, 1);
	sleep_ms(1200);
	/* This has the daemon look at the subscriber while it is late. */
	eventually(xport_subscribers(rig.publisher, &rig.own, NULL, 0, PATIENCE_MS) == 1);
	expect_numbers(rx, 1000, 1001);
	child_pause(rig.from->pid);
	while (rig.sent < 2000 && !rig_try_send(&rig, 0))
		;
	expect_numbers(rx, 1001, rig.sent);
	child_resume(rig.from->pid);
}
END_TEST

int main(int argc, char **argv)
{
	add_each_placement(every_subscriber_gets_every_message_and_a_node_gets_it_once);
	add_each_placement(each_way_of_sending_meets_each_way_of_receiving);
	add_local(bad_calls_are_refused);
	add_each_placement(a_late_joiner_starts_at_the_end_or_at_the_oldest_kept);
	add_each_placement(a_subscriber_may_come_first_and_follows_each_successor);
	add_each_placement(a_stopped_subscriber_keeps_few_logs_of_past_publishers);
	add_each_placement(a_stopped_subscriber_holds_the_others_back_once_and_is_told);
	add_local(a_subscriber_that_has_caught_up_is_waited_for_again);
	add_each_placement(a_feed_that_never_waits_needs_no_daemon_to_go_on);
	add_each_placement(the_descriptor_tells_of_a_publisher_a_message_and_room);
	add_each_placement(a_busy_feed_and_a_flow_take_turns);
	add_each_placement(a_message_over_the_subscribers_limit_counts_as_missed);
	add_each_placement(thousands_of_idle_topics_cost_no_polling_and_little_memory);
	return harness_run(argc, argv);
}
