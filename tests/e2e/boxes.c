/* An idle fast box goes to a busy flow with no help from its sender, and loses nothing by that. */
#include "tests/e2e/pair.h"

/* Long enough for the daemon to take a box that it may take. */
enum { TAKING_MS = 1000 };

/* The receiver may have one box, and the pair's flow has it. */
static struct pair pair_with_the_only_box(void)
{
	struct pair pair = pair_new(WAY_BOX);

	pair_set(&pair, "shm.fbox_max=1");
	pair_connect(&pair);
	return pair;
}

static struct pair rival_of(const struct pair *pair)
{
	struct pair rival = *pair;

	rival.tx = node_open(pair->from, 0, NULL);
	pair_use_sizes(&rival, 0, 100);
	return rival;
}

static void keep_busy(struct pair *pair, unsigned ms)
{
	for (uint64_t since = now_ms(); now_ms() - since < ms; sleep_ms(5))
		pair_pass(pair, 4);
}

START_TEST(a_box_passes_between_senders_that_make_no_call_while_idle)
{
	struct pair pair = pair_with_the_only_box(), rival = rival_of(&pair);

	for (int i = 0; i < 3; i++) {
		pair_warm_up(i % 2 ? &pair : &rival);
		expect(node_counter(pair.to, "fast_boxes"), 1);
		if (_i)
			node_restart(pair.to, SIGKILL);
	}
	pair_pass(&pair, 5);
	expect(flow_state(pair.tx, &pair.addr).sent, pair.sent.next);
	expect(xport_flush(pair.tx, NULL, PATIENCE_MS), 0);
}
END_TEST

START_TEST(a_box_that_its_sender_has_never_seen_is_taken_too)
{
	struct pair pair = pair_new(WAY_BOX);

	pair_set(&pair, "shm.fbox_max=1");
	pair_start(&pair);
	pair.rx = node_open(pair.to, PORT, NULL);
	pair.tx = node_open(pair.from, 0, NULL);
	pair_pass(&pair, 16);
	eventually(node_counter(pair.to, "fast_boxes") == 1);

	struct pair rival = rival_of(&pair);
	pair_warm_up(&rival);
	pair_warm_up(&pair);
}
END_TEST

static void earn_a_box_and_stop(void *argument)
{
	struct pair *pair = argument;

	pair->tx = node_open(pair->from, 0, NULL);
	for (int i = 0; i < 100; i++) {
		send_text(pair->tx, &pair->addr, "earning");
		sleep_ms(2);
	}
	pause();
}

START_TEST(the_receiver_lets_go_of_the_box_and_still_hears_of_the_senders_death)
{
	struct pair pair = pair_new(WAY_BOX);

	pair_set(&pair, "shm.fbox_max=1");
	pair_start(&pair);

	pid_t sender = child_start(earn_a_box_and_stop, &pair);
	pair.rx = node_open(pair.to, PORT, &(struct xport_options){ .events = XPORT_EVENT_GONE });
	for (int i = 0; i < 100; i++)
		expect_text(pair.rx, "earning");
	child_pause(sender);

	struct pair rival = rival_of(&pair);
	size_t boxes_before = node_counter(pair.to, "fast_boxes"),
	       fds_before = process_fd_count(getpid());
	pair_warm_up(&rival);
	/* One end of the old box has gone, and both ends of the new one have come. */
	expect(process_fd_count(getpid()), fds_before - boxes_before + 2);
	child_kill(sender);
	expect(expect_event(pair.rx, XPORT_EVENT_GONE).error, -ECONNRESET);
}
END_TEST

START_TEST(a_box_stays_while_a_message_is_being_written_into_it)
{
	struct pair pair = pair_with_the_only_box(), rival = rival_of(&pair);
	void *room;

	expect(xport_reserve(pair.tx, &pair.addr, 4, &room, PATIENCE_MS), 0);
	keep_busy(&rival, TAKING_MS);
	expect(node_counter(pair.to, "fast_boxes_recalled"), 0);
	memcpy(room, "late", 4);
	expect(_i ? xport_cancel(pair.tx) : xport_commit(pair.tx, 4), 0);
	if (!_i)
		expect_text(pair.rx, "late");
	pair_warm_up(&rival);
	pair_pass(&pair, 5);
}
END_TEST

START_TEST(a_box_stays_with_a_flow_that_is_slow_but_not_idle)
{
	struct pair pair = pair_with_the_only_box(), rival = rival_of(&pair);
	uint64_t longest_pause = 0;

	for (uint64_t since = now_ms(), last = since; last - since < TAKING_MS; last = now_ms()) {
		keep_busy(&rival, 20);
		pair_pass(&pair, 1);
		longest_pause = MAX(longest_pause, now_ms() - last);
	}
	require(!node_counter(pair.to, "fast_boxes_recalled") || longest_pause > TAKING_MS / 4,
		"it lost its box");
}
END_TEST

int main(int argc, char **argv)
{
	harness_add_loop(a_box_passes_between_senders_that_make_no_call_while_idle, 2);
	harness_add(a_box_that_its_sender_has_never_seen_is_taken_too);
	harness_add(the_receiver_lets_go_of_the_box_and_still_hears_of_the_senders_death);
	harness_add_loop(a_box_stays_while_a_message_is_being_written_into_it, 2);
	harness_add(a_box_stays_with_a_flow_that_is_slow_but_not_idle);
	return harness_run(argc, argv);
}
