/* xportctl's publish and subscribe, feeds in its reports, and the example. */
#include "tests/ctl/expect.h"
#include "tests/feeds/rig.h"

static struct feed_rig enter_rig(int placement)
{
	struct feed_rig rig = rig_started(placement);

	node_enter(rig.from);
	return rig;
}

static char *subscribe_command(const struct feed_rig *rig, const char *flags)
{
	char feed[XPORT_ADDR_TEXT_MAX];

	require(xport_addr_format(&rig->feed, feed, sizeof(feed)) > 0, "no address");
	return text("xportctl --socket %s subscribe %s %s", rig->to->socket, flags, feed);
}

START_TEST(every_subscriber_prints_every_line)
{
	struct feed_rig rig = enter_rig(_i);
	pid_t first = shell_start("exec %s >first", subscribe_command(&rig, ""));
	pid_t second = shell_start("exec %s >second", subscribe_command(&rig, "--count 3"));

	shell("{ echo; seq 100000; } >lines");
	shell("xportctl publish --wait 2 --log 64KiB --max-lag forever %u/%u <lines", rig.feed.port,
	      TOPIC);
	child_wait(first);
	child_wait(second);
	shell("cmp lines first && head -3 lines | cmp - second");
}
END_TEST

START_TEST(a_follower_goes_on_with_the_next_publisher)
{
	struct feed_rig rig = enter_rig(_i);
	pid_t follower =
		shell_start("exec %s >copy", subscribe_command(&rig, "--follow --count 2"));

	for (int n = 1; n <= 2; n++)
		shell("echo %d | xportctl publish --wait 1 %u/%u", n, rig.feed.port, TOPIC);
	child_wait(follower);
	shell("seq 2 | cmp - copy");
}
END_TEST

START_TEST(a_gap_is_told_and_fails_the_command)
{
	struct feed_rig rig = enter_rig(LOCAL);
	pid_t subscriber = shell_start("sh -c 'echo $$ >pid; exec %s' >copy 2>log; test $? = 1",
				       subscribe_command(&rig, ""));

	rig_publish(&rig, SMALL_LOG, 0);
	expect(xport_await_subscribers(rig.publisher, &rig.own, 1, -1), 1);
	shell("kill -STOP $(cat pid)");
	rig_send(&rig, 10000);
	shell("kill -CONT $(cat pid)");
	rig_close_publisher(&rig);
	child_wait(subscriber);
	expect_match(shell("cat log"), "missed [0-9]+ messages");
}
END_TEST

START_TEST(bad_operands_are_named)
{
	enter_rig(LOCAL);
	expect_output(2, "xportctl publish 7000", "not a port and a topic");
	expect_output(2, "xportctl subscribe local:7000", "has no topic");
	expect_output(2, "xportctl subscribe --count x local:7000/1", "not a number");
	expect_output(2, "xportctl publish --max-lag soon 7000/1", "not a time");
	expect_output(1, "head -c 20000 /dev/zero | xportctl publish --log 64KiB 7000/1",
		      "line 1 is over a quarter");
}
END_TEST

START_TEST(reports_show_a_feed_and_its_slowest_subscriber)
{
	struct feed_rig rig = enter_rig(_i);

	rig_publish(&rig, SMALL_LOG, -1);

	struct xport *subscriber = rig_subscribe(&rig, XPORT_FEED_NEWEST, XPORT_FEED_NEWEST);
	rig_send(&rig, 10);
	expect_numbers(subscriber, 0, 4);
	eventually(status_holds(".feeds | length == 1 and (.[0] | .topic == 5 and .has_publisher "
				"and .messages == 10 and .subscribers == 1 and .worst_lag == 6)"));
	expect_output(0, "xportctl status", "^local:[0-9]+/5 +present .* 1 +6 +0 ");
	node_enter(rig.to);
	expect_output(0, "xportctl stats --prometheus",
		      "^xport_topic_lag_messages\\{feed=\".*/5\"\\} 6$");
}
END_TEST

/* Their feeds are the newest, so a report's walk begins among them. */
static void publish_and_leave(void *node)
{
	struct xport_addr feed;

	for (;;) {
		struct xport *ep = node_open(node, 0, NULL);

		for (uint16_t topic = 1001; topic <= 1100; topic++)
			expect(xport_publish(ep, topic, NULL, &feed), 0);
		xport_close(ep);
	}
}

START_TEST(a_report_in_slices_lists_each_lasting_feed_once)
{
	struct feed_rig rig = enter_rig(LOCAL);
	struct xport *ep = node_open(rig.from, 0, NULL);
	struct xport_addr feed;

	for (uint16_t topic = 1; topic <= 200; topic++)
		expect(xport_publish(ep, topic, NULL, &feed), 0);

	pid_t others = child_start(publish_and_leave, rig.from);
	for (int i = 0; i < 5; i++) {
		ck_assert(status_holds("[.feeds[].topic | select(. < 1000)] == [range(1; 201)]"));
		expect_output(0,
			      "xportctl stats --prometheus | "
			      "grep -cE '^xport_topic_messages.*/[0-9]{1,3}\"'",
			      "^200$");
	}
	child_kill(others);
}
END_TEST

START_TEST(the_ticker_prints_each_price)
{
	enter_rig(LOCAL);

	pid_t publisher = shell_start("exec %s 7000 20", TICKER);
	expect_output(0, text("%s local:7000/1 | wc -l", TICKER), "^20$");
	child_wait(publisher);
}
END_TEST

int main(int argc, char **argv)
{
	add_each_placement(every_subscriber_prints_every_line);
	add_each_placement(a_follower_goes_on_with_the_next_publisher);
	harness_add(a_gap_is_told_and_fails_the_command);
	harness_add(bad_operands_are_named);
	add_each_placement(reports_show_a_feed_and_its_slowest_subscriber);
	harness_add(a_report_in_slices_lists_each_lasting_feed_once);
	harness_add(the_ticker_prints_each_price);
	return harness_run(argc, argv);
}
