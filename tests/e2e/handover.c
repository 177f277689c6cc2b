/* Sent means handed over, and programs start in any order. */
#include "tests/e2e/pair.h"

enum ending { CLOSES, EXITS, IS_KILLED, ENDINGS };
enum { PARTING_MESSAGES = 100 };

struct parting {
	struct pair *pair;
	enum ending ending;
	uint64_t count;
};

static void send_and_part(void *argument)
{
	const struct parting *parting = argument;
	struct pair *pair = parting->pair;

	pair->tx = node_open(pair->from, 0, &pair->tx_options);
	pair_send(pair, parting->count);
	if (parting->ending == CLOSES)
		xport_close(pair->tx);
	if (parting->ending == IS_KILLED)
		raise(SIGKILL);
}

static pid_t start_parting(struct pair *pair, enum ending ending, uint64_t count)
{
	pid_t sender = child_start(send_and_part, &(struct parting){ pair, ending, count });

	pair->sent.next += count;
	return sender;
}

static void part(struct pair *pair, enum ending ending, uint64_t count)
{
	expect(child_status(start_parting(pair, ending, count)),
	       ending == IS_KILLED ? 128 + SIGKILL : 0);
}

START_TEST(a_sender_may_end_before_anything_is_read)
{
	struct pair pair = pair_started(_i);

	pair.rx = node_open(pair.to, PORT, NULL);
	for (enum ending ending = 0; ending < ENDINGS; ending++) {
		part(&pair, ending, PARTING_MESSAGES);
		pair_drain(&pair);
	}
}
END_TEST

START_TEST(a_sender_may_end_before_the_port_is_bound)
{
	struct pair pair = pair_started(_i);

	for (enum ending ending = 0; ending < ENDINGS; ending++) {
		part(&pair, ending, PARTING_MESSAGES);
		pair.rx = node_open(pair.to, PORT, NULL);
		pair_drain(&pair);
		xport_close(pair.rx);
	}
}
END_TEST

START_TEST(a_sender_may_end_right_after_a_large_message)
{
	struct pair pair = pair_started(_i);

	pair.rx = node_open(pair.to, PORT, NULL);
	pair_use_sizes(&pair, MIB(20), MIB(21));
	for (enum ending ending = 0; ending < ENDINGS; ending++) {
		part(&pair, ending, 1);
		pair_drain(&pair);
	}
}
END_TEST

/* Somewhere in this range the sender ends in the middle of the switch to a box. */
START_TEST(a_sender_may_end_after_any_number_of_messages)
{
	struct pair pair = pair_started(_i);

	pair.rx = node_open(pair.to, PORT, NULL);
	pair_use_sizes(&pair, 0, KIB(20));
	for (uint64_t count = 1; count < 5000; count += 1 + count / 8) {
		pid_t sender = start_parting(&pair, count % ENDINGS, count);

		pair_drain(&pair);
		child_kill(sender);
	}
}
END_TEST

START_TEST(a_sender_may_close_with_a_full_backlog)
{
	struct pair pair = pair_connected(_i);

	pair_use_sizes(&pair, 100, KIB(200));
	pair_fill(&pair);
	xport_close(pair.tx);
	sleep_ms(MOMENT_MS);
	pair_drain(&pair);
}
END_TEST

START_TEST(a_sender_may_close_before_the_daemon_has_looked)
{
	struct pair pair = pair_started(_i);

	pair.rx = node_open(pair.to, PORT, NULL);
	pair.tx = node_open(pair.from, 0, &pair.tx_options);
	child_pause(pair.from->pid);
	pair_send(&pair, PARTING_MESSAGES);
	xport_close(pair.tx);
	child_resume(pair.from->pid);
	pair_drain(&pair);
}
END_TEST

START_TEST(messages_wait_for_their_port)
{
	struct pair pair = pair_started(_i);

	pair.tx = node_open(pair.from, 0, NULL);
	pair_send(&pair, PARTING_MESSAGES);
	expect(xport_flush(pair.tx, NULL, 500), -EAGAIN);
	pair.rx = node_open(pair.to, PORT, NULL);
	expect(xport_flush(pair.tx, NULL, PATIENCE_MS), 0);
	pair_drain(&pair);
}
END_TEST

START_TEST(messages_wait_for_their_node)
{
	struct pair pair = pair_new(WAY_NETWORK);

	node_start(pair.from);
	part(&pair, IS_KILLED, PARTING_MESSAGES);
	sleep_ms(500);
	pair.rx = node_open(node_start(pair.to), PORT, NULL);
	pair_drain(&pair);
}
END_TEST

START_TEST(messages_wait_ten_seconds_by_default)
{
	struct pair pair = pair_started(WAY_BOX);
	uint64_t began = now_ms();

	pair.tx = node_open(pair.from, 0, NULL);
	pair_send(&pair, 1);
	expect(xport_flush(pair.tx, NULL, 20000), -ECONNREFUSED);
	ck_assert_uint_ge(now_ms() - began, 9950);
}
END_TEST

START_TEST(what_the_last_holder_read_is_not_held_to_the_next_ones_limit)
{
	struct pair pair = pair_started(_i);

	pair.rx = node_open(pair.to, PORT, NULL);
	pair.tx = node_open(pair.from, 0, &pair.tx_options);
	pair_use_sizes(&pair, 200, 200);
	pair_pass(&pair, 1);
	pair_use_sizes(&pair, 10, 10);
	pair_pass(&pair, 10);
	expect(xport_flush(pair.tx, NULL, PATIENCE_MS), 0);
	xport_close(pair.rx);
	pair.rx = node_open(pair.to, PORT, &(struct xport_options){ .message_max = 100 });
	pair_pass(&pair, 1);
}
END_TEST

START_TEST(a_close_just_after_the_switch_to_a_box_fails_nothing)
{
	struct pair pair = pair_new(WAY_BOX);
	void *room;

	pair_set(&pair, "shm.fbox_threshold=1");
	pair_start(&pair);
	pair.rx = node_open(pair.to, PORT, NULL);
	pair.tx = node_open(pair.from, 0, &pair.tx_options);
	pair_pass(&pair, 1);
	expect_silence(pair.rx);
	expect(xport_flush(pair.tx, NULL, PATIENCE_MS), 0);
	expect(xport_reserve(pair.tx, &pair.addr, 8, &room, PATIENCE_MS), 0);
	expect(xport_cancel(pair.tx), 0);
	expect(xport_flush(pair.tx, NULL, PATIENCE_MS), 0);
	xport_close(pair.rx);
	pair.rx = node_open(pair.to, PORT, NULL);
	sleep_ms(MOMENT_MS);
	pair_pass(&pair, 1);
}
END_TEST

/* The daemon finds the close and the messages together, and has too many flows to end at once. */
START_TEST(what_many_send_just_after_a_close_goes_to_the_next_holder)
{
	struct pair pair = pair_started(WAY_DAEMON);
	struct xport *senders[300];

	pair.rx = node_open(pair.to, PORT, NULL);
	for (size_t i = 0; i < COUNT_OF(senders); i++) {
		senders[i] = node_open(pair.from, 0, &pair.tx_options);
		send_text(senders[i], &pair.addr, "first");
		expect_text(pair.rx, "first");
	}
	child_pause(pair.to->pid);
	xport_close(pair.rx);
	for (size_t i = COUNT_OF(senders); i--;)
		send_text(senders[i], &pair.addr, "second");
	child_resume(pair.to->pid);
	pair.rx = node_open(pair.to, PORT, NULL);
	for (size_t i = 0; i < COUNT_OF(senders); i++)
		expect_text(pair.rx, "second");
}
END_TEST

int main(int argc, char **argv)
{
	add_each_way(a_sender_may_end_before_anything_is_read);
	add_each_way(a_sender_may_end_before_the_port_is_bound);
	add_each_way(a_sender_may_end_right_after_a_large_message);
	add_each_way(a_sender_may_end_after_any_number_of_messages);
	add_each_way(a_sender_may_close_with_a_full_backlog);
	add_each_way(a_sender_may_close_before_the_daemon_has_looked);
	add_each_way(messages_wait_for_their_port);
	harness_add(messages_wait_for_their_node);
	harness_add(messages_wait_ten_seconds_by_default);
	add_each_way(what_the_last_holder_read_is_not_held_to_the_next_ones_limit);
	if (!getenv("XPORT_TEST_LOSS")) {
		harness_add(a_close_just_after_the_switch_to_a_box_fails_nothing);
		harness_add(what_many_send_just_after_a_close_goes_to_the_next_holder);
	}
	return harness_run(argc, argv);
}
