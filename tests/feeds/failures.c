/* Feeds, when a publisher, a daemon or a node fails, and when a user is refused. */
#include "tests/feeds/rig.h"

#include <poll.h>
#include <sys/mman.h>

#define NEWEST XPORT_FEED_NEWEST

enum { MANY = 20000 };

START_TEST(a_full_log_survives_both_daemons)
{
	struct feed_rig rig = rig_started(_i);
	struct xport *early = rig_subscribe_early(&rig);

	node_restart(rig.from, SIGKILL);
	rig_publish(&rig, SMALL_LOG, -1);
	for (uint64_t next = 0, round = 0; round < 4; round++, next = rig.sent) {
		rig_fill(&rig);
		node_restart(round % 2 ? rig.from : rig.to, SIGKILL);
		rig_fill(&rig);
		expect_numbers(early, next, rig.sent);
		rig_send(&rig, 1);
		expect_numbers(early, rig.sent - 1, rig.sent);
	}
	expect(xport_await_subscribers(rig.publisher, &rig.own, 1, PATIENCE_MS), 1);
}
END_TEST

static void publish_and_stay(void *argument)
{
	struct feed_rig *rig = argument;

	rig_publish(rig, 0, 1000);
	rig_send(rig, 100);
	raise(SIGSTOP);
}

START_TEST(subscribers_read_all_of_a_killed_publisher_and_learn_of_it)
{
	struct feed_rig rig = rig_started(_i);
	struct xport *rx = rig_subscribe_early(&rig);
	pid_t publisher = child_start(publish_and_stay, &rig);

	eventually(process_is_stopped(publisher));
	child_kill(publisher);
	expect_numbers(rx, 0, 100);
	expect(expect_event(rx, XPORT_EVENT_GONE).error, -ECONNRESET);
	rig_publish(&rig, 0, 1000);
	rig_send(&rig, 1);
	expect_numbers(rx, 0, 1);
}
END_TEST

START_TEST(a_stopped_node_holds_the_feed_back_once_and_its_subscribers_are_told)
{
	struct feed_rig rig = rig_started(REMOTE);
	struct xport_subscriber listed;

	rig_publish(&rig, SMALL_LOG, 300);

	struct xport *rx = rig_subscribe(&rig, NEWEST, NEWEST);
	rig_send(&rig, 1);
	expect_numbers(rx, 0, 1);
	child_pause(rig.to->pid);

	uint64_t start_ms = now_ms();
	rig_send(&rig, MANY);
	expect(xport_flush(rig.publisher, &rig.own, PATIENCE_MS), 0);
	ck_assert_uint_lt(now_ms() - start_ms, 5000);
	expect(xport_subscribers(rig.publisher, &rig.own, &listed, 1, PATIENCE_MS), 1);
	ck_assert(listed.left_behind);
	child_resume(rig.to->pid);
	for (uint64_t next = 1; next < rig.sent;) {
		int64_t number = numbered_recv(rx, PATIENCE_MS);

		if (number == -EOVERFLOW)
			next += subscription_state(rx, &rig.feed).last_gap;
		else
			expect(number, next++);
	}
	ck_assert_uint_gt(subscription_state(rx, &rig.feed).missed, MANY / 2);
}
END_TEST

/* A flush with a timeout looks once more at its end, and so would hide a lost wake-up. */
START_TEST(the_descriptor_fires_when_a_flush_that_a_stopped_node_held_can_go_on)
{
	struct feed_rig rig = rig_started(REMOTE);

	rig_publish(&rig, SMALL_LOG, -1);

	struct xport *rx = rig_subscribe(&rig, NEWEST, NEWEST);
	struct pollfd descriptor = { xport_fd(rig.publisher), POLLIN };

	rig_send(&rig, 1);
	expect_numbers(rx, 0, 1);
	for (int round = 0; round < 3; round++) {
		int r = -EAGAIN;

		child_pause(rig.to->pid);
		rig_send(&rig, 1);
		do
			expect(xport_flush(rig.publisher, &rig.own, 0), -EAGAIN);
		while (poll(&descriptor, 1, MOMENT_MS));
		child_resume(rig.to->pid);
		while (r == -EAGAIN) {
			expect(poll(&descriptor, 1, PATIENCE_MS), 1);
			r = xport_flush(rig.publisher, &rig.own, 0);
		}
		expect(r, 0);
	}
	expect_numbers(rx, 1, rig.sent);
}
END_TEST

START_TEST(a_dead_node_stops_holding_a_feed_that_always_waits)
{
	struct feed_rig rig = rig_new(REMOTE);

	node_set(rig.from, "net.peer_timeout=1s");
	rig_start(&rig);
	rig_publish(&rig, SMALL_LOG, -1);

	struct xport *rx = rig_subscribe(&rig, NEWEST, NEWEST);
	node_kill(rig.to);
	rig_send(&rig, MANY);
	eventually(!xport_await_subscribers(rig.publisher, &rig.own, 0, 0));
	node_start(rig.to);
	expect(xport_await_subscribers(rig.publisher, &rig.own, 1, PATIENCE_MS), 1);
	rig_send(&rig, 1);
	expect(expect_event(rx, XPORT_EVENT_GONE).error, -ECONNRESET);

	uint64_t missed = expect_gap(rx, &rig.feed);
	ck_assert_uint_ge(missed, MANY - 1);
	expect_numbers(rx, missed, rig.sent);
}
END_TEST

/* Publishes until the subscriber has something to say. */
static int64_t next_word(struct feed_rig *rig, struct xport *rx)
{
	int64_t r;

	eventually((rig_try_send(rig, 0), r = numbered_recv(rx, 0)) != -EAGAIN);
	return r;
}

START_TEST(after_a_node_loses_its_state_the_feed_resumes_with_a_gap_of_unknown_size)
{
	struct feed_rig rig = rig_new(_i != 0);
	struct xport_event event;
	int64_t r;

	pair_set(&(struct pair){ .from = rig.from, .to = rig.to }, "net.peer_timeout=2s");
	rig_start(&rig);
	rig_publish(&rig, 0, 1000);

	struct xport *rx = rig_subscribe(&rig, NEWEST, NEWEST);
	struct node *lost = _i == 2 ? rig.to : rig.from;
	rig_send(&rig, 10);
	expect_numbers(rx, 0, 10);
	node_lose_state(lost);
	node_start(lost);

	int64_t next = 10;
	while ((r = next_word(&rig, rx)) != -EOVERFLOW && (_i != 2 || next < 200)) {
		if (r == -ENOMSG)
			expect(xport_next_event(rx, &event), 0);
		else if (r != -ECONNRESET)
			expect(r, next++);
	}
	/* Where only the subscriber's node was lost, the numbering goes on. */
	if (_i == 2 && r == -EOVERFLOW)
		expect(next_word(&rig, rx), next + subscription_state(rx, &rig.feed).last_gap);
	if (_i != 2) {
		expect(subscription_state(rx, &rig.feed).last_gap, XPORT_MISSED_UNKNOWN);
		ck_assert_int_ge(next_word(&rig, rx), next);
	}
}
END_TEST

static size_t count_sealed_logs(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512];
	size_t count = 0;

	while (fgets(line, sizeof(line), maps)) {
		if (!strstr(line, "xport-log"))
			continue;
		expect(mprotect((void *)strtoul(line, NULL, 16), 1, PROT_READ | PROT_WRITE), -1);
		expect(errno, EACCES);
		count++;
	}
	fclose(maps);
	return count;
}

START_TEST(a_subscriber_cannot_make_its_log_writable)
{
	struct feed_rig rig = rig_started(_i);
	pid_t publisher = child_start(publish_and_stay, &rig);

	rig_subscribe(&rig, NEWEST, NEWEST);
	ck_assert_uint_gt(count_sealed_logs(), 0);
	child_kill(publisher);
}
END_TEST

static void publish_for(struct feed_rig *rig, uid_t uid)
{
	struct xport_options options = XPORT_OPTIONS_INIT;

	options.allow = text("%u", uid);
	rig->publisher = node_open(rig->from, PORT, &options);
	rig_publish(rig, 0, 1000);
}

START_TEST(each_publisher_chooses_who_may_subscribe)
{
	struct feed_rig rig = rig_started(_i);

	publish_for(&rig, getuid());

	struct xport *rx = rig_subscribe(&rig, NEWEST, NEWEST);
	rig_send(&rig, 5);
	rig_close_publisher(&rig);
	publish_for(&rig, getuid() + 1);
	rig_send(&rig, 5);
	expect_numbers(rx, 0, 5);
	expect_event(rx, XPORT_EVENT_GONE);
	expect(expect_event(rx, XPORT_EVENT_FAILED).error, -EACCES);
	expect(subscription_state(rx, &rig.feed).error, -EACCES);
	expect_silence(rx);
	expect(xport_unsubscribe(rx, &rig.feed), 0);
	expect(xport_subscribe(rx, &rig.feed, NULL, PATIENCE_MS), -EACCES);
	expect(xport_unsubscribe(rx, &rig.feed), -ENOTCONN);
	expect(xport_await_subscribers(rig.publisher, &rig.own, 0, 0), 0);
	eventually(!node_counter(rig.from, "feed_subscribers"));
}
END_TEST

START_TEST(a_subscriber_that_names_a_user_gets_only_that_users_feed)
{
	struct feed_rig rig = rig_started(_i);
	struct xport *rx = node_open(rig.to, 0, NULL);
	struct xport_addr feed;

	rig_publish(&rig, 0, 1000);
	for (uid_t other = 0; other < 2; other++) {
		const char *name =
			text("%u@%s:%d/%d", getuid() + other, rig.from->address, PORT, TOPIC);

		expect(xport_addr_parse(&feed, name), 0);
		expect(xport_subscribe(rx, &feed, NULL, PATIENCE_MS), other ? -EACCES : 0);
		expect(xport_unsubscribe(rx, &feed), other ? -ENOTCONN : 0);
	}
}
END_TEST

START_TEST(logs_and_subscriptions_count_against_the_quotas)
{
	struct feed_rig rig = rig_new(LOCAL);
	struct xport_feed_options options = { sizeof(options), MIB(64), 1000 };
	static char message[KIB(64)];
	struct xport_addr own[4];
	int r = 0;

	node_set(rig.from, "quota.memory=16MiB");
	node_set(rig.from, "quota.flows=3");
	rig_start(&rig);

	struct xport *ep = node_open(rig.from, PORT, NULL);
	expect(xport_publish(ep, 1, &options, &own[0]), -EDQUOT);
	options.log_bytes = MIB(8);
	for (int i = 0; i < 4; i++)
		expect(xport_publish(ep, 1 + i, &options, &own[i]), i < 3 ? 0 : -ETOOMANYREFS);
	for (int i = 0; i < 3 * 200 && !r; i++)
		r = xport_send(ep, &own[i / 200], message, sizeof(message), PATIENCE_MS);
	expect(r, -EDQUOT);
	ck_assert_uint_le(node_counter(rig.from, "feed_log_bytes"), MIB(17));
	expect(xport_unpublish(ep, &own[0]), 0);
	eventually(!xport_send(ep, &own[1], message, sizeof(message), PATIENCE_MS));

	ep = node_open(rig.from, 0, NULL);
	for (int i = 0; i < 4; i++) {
		struct xport_addr feed = feed_addr(rig.from, 100 + i);

		r = xport_subscribe(ep, &feed, NULL, i < 3 ? MOMENT_MS : PATIENCE_MS);
		expect(r, i < 3 ? -EAGAIN : -ETOOMANYREFS);
	}
}
END_TEST

START_TEST(an_ended_subscription_gives_its_quota_back)
{
	enum { FLOWS = 3 };
	struct feed_rig rig = rig_new(LOCAL);

	node_set(rig.from, "quota.flows=%d", FLOWS);
	rig_start(&rig);
	rig_publish(&rig, SMALL_LOG, 1000);
	for (int i = 0; i < 2 * (FLOWS + 1); i++) {
		struct xport *rx = rig_subscribe(&rig, NEWEST, NEWEST);

		if (i % 2)
			xport_close(rx);
		else
			expect(xport_unsubscribe(rx, &rig.feed), 0);
		eventually(!node_counter(rig.from, "feed_subscribers"));
	}
}
END_TEST

int main(int argc, char **argv)
{
	add_each_placement(a_full_log_survives_both_daemons);
	add_each_placement(subscribers_read_all_of_a_killed_publisher_and_learn_of_it);
	harness_add(a_stopped_node_holds_the_feed_back_once_and_its_subscribers_are_told);
	harness_add(the_descriptor_fires_when_a_flush_that_a_stopped_node_held_can_go_on);
	harness_add(a_dead_node_stops_holding_a_feed_that_always_waits);
	harness_add_loop(after_a_node_loses_its_state_the_feed_resumes_with_a_gap_of_unknown_size,
			 3);
	add_each_placement(a_subscriber_cannot_make_its_log_writable);
	add_each_placement(each_publisher_chooses_who_may_subscribe);
	add_each_placement(a_subscriber_that_names_a_user_gets_only_that_users_feed);
	harness_add(logs_and_subscriptions_count_against_the_quotas);
	harness_add(an_ended_subscription_gives_its_quota_back);
	return harness_run(argc, argv);
}
