/* A receiver chooses what to take: pausing a sender, discarding, and scattering. */
#include "tests/e2e/pair.h"

#include <poll.h>

/* Pauses the pair's sender, and returns its address. */
static struct xport_addr pause_sender(struct pair *pair)
{
	struct xport_addr from;

	pair_send(pair, 1);
	ck_assert_int_ge(xport_peek(pair->rx, &from, PATIENCE_MS), 0);
	expect(xport_pause(pair->rx, &from), 0);
	return from;
}

START_TEST(a_paused_senders_messages_wait_while_others_pass)
{
	struct pair pair = pair_connected(_i);
	struct xport *other = node_open(pair.from, 0, NULL);
	struct xport_addr from = pause_sender(&pair);

	expect(xport_pause(pair.rx, &from), 0);
	pair_fill(&pair);
	node_restart(pair.to, SIGKILL);
	send_text(other, &pair.addr, "other");
	expect_text(pair.rx, "other");
	expect_silence(pair.rx);
	expect(xport_resume(pair.rx, &from), 0);
	pair_drain(&pair);
	expect(xport_resume(pair.rx, &from), 0);
	pair_pass(&pair, 10);
}
END_TEST

START_TEST(resuming_fires_the_descriptor)
{
	struct pair pair = pair_connected(_i);
	struct pollfd ready = { xport_fd(pair.rx), POLLIN };
	struct xport_addr from = pause_sender(&pair);

	eventually(xport_peek(pair.rx, NULL, 0) == -EAGAIN && !poll(&ready, 1, MOMENT_MS));
	expect(xport_resume(pair.rx, &from), 0);
	expect(poll(&ready, 1, 0), 1);
	pair_drain(&pair);
}
END_TEST

START_TEST(a_pause_outlasts_a_flow_and_spares_the_ports_next_holder)
{
	struct pair pair = pair_new(_i);

	pair.rx_options.events = XPORT_EVENT_GONE;
	pair_connect(&pair);

	struct xport_addr from = pause_sender(&pair);
	expect(xport_reset(pair.tx, &pair.addr), 0);
	pair_send(&pair, 5);
	expect(xport_flush(pair.tx, NULL, PATIENCE_MS), 0);
	xport_close(pair.tx);
	send_text(node_open(pair.from, from.port, NULL), &pair.addr, "next");
	expect_text(pair.rx, "next");
	expect_silence(pair.rx);
	expect(xport_resume(pair.rx, &from), 0);
	checked_recv(&pair.received, pair.rx, 6);
	expect(expect_event(pair.rx, XPORT_EVENT_GONE).addr.incarnation, from.incarnation);
}
END_TEST

START_TEST(a_plain_address_pauses_holders_to_come)
{
	struct pair pair = pair_started(_i);
	struct xport_addr sender = node_addr(pair.from, OTHER_PORT);

	pair.rx = node_open(pair.to, PORT, NULL);
	expect(xport_pause(pair.rx, &sender), 0);
	pair.tx = node_open(pair.from, OTHER_PORT, &pair.tx_options);
	pair_send(&pair, 3);
	expect(xport_flush(pair.tx, NULL, PATIENCE_MS), 0);
	expect_silence(pair.rx);
	expect(xport_resume(pair.rx, &sender), 0);
	pair_drain(&pair);
}
END_TEST

START_TEST(a_view_survives_the_pause_of_its_sender)
{
	struct pair pair = pair_connected(_i);
	struct xport_addr from;
	const void *bytes;

	pair_send(&pair, 3);

	ssize_t len = xport_view(pair.rx, &from, &bytes, PATIENCE_MS);
	expect(xport_pause(pair.rx, &from), 0);
	checked_accept(&pair.received, bytes, len);
	expect(xport_release(pair.rx), 0);
	expect_silence(pair.rx);
	expect(xport_resume(pair.rx, &from), 0);
	pair_drain(&pair);
}
END_TEST

START_TEST(seeded_pauses_keep_each_senders_order)
{
	enum { SENDERS = 4, STEPS = 4000 };
	struct pair pair = pair_started(_i);
	struct xport *senders[SENDERS];
	uint32_t sent[SENDERS] = { 0 }, received[SENDERS] = { 0 }, message[2];
	bool paused[SENDERS] = { false };
	uint64_t seed = number_from_env("XPORT_TEST_SEED", 1);

	pair.rx = node_open(pair.to, PORT, NULL);
	for (int i = 0; i < SENDERS; i++)
		senders[i] = node_open(pair.from, OTHER_PORT + i, &pair.tx_options);
	for (int step = 0; step < STEPS; step++) {
		uint32_t i = seeded_below(&seed, SENDERS), action = seeded_below(&seed, 8);
		struct xport_addr addr = node_addr(pair.from, OTHER_PORT + i);

		if (!action) {
			expect((paused[i] ? xport_resume : xport_pause)(pair.rx, &addr), 0);
			paused[i] = !paused[i];
		} else if (action < 4) {
			uint32_t next[] = { i, sent[i]++ };
			expect(xport_send(senders[i], &pair.addr, next, sizeof(next), PATIENCE_MS),
			       0);
		} else if (!paused[i] && received[i] < sent[i]) {
			expect(xport_recv(pair.rx, NULL, message, sizeof(message), PATIENCE_MS), 8);
			require(!paused[message[0]], "a paused sender's message came");
			expect(message[1], received[message[0]]++);
		}
	}
}
END_TEST

START_TEST(a_discarded_message_is_gone_and_the_next_is_whole)
{
	struct pair pair = pair_connected(_i);
	struct xport_addr from;

	expect(xport_discard(pair.rx, NULL, 0), -EAGAIN);
	pair_use_sizes(&pair, 0, MIB(2));
	for (int i = 0; i < 40; i++) {
		pair_send(&pair, 1);
		expect(xport_discard(pair.rx, &from, PATIENCE_MS),
		       checked_next_len(&pair.received));
		expect(from.incarnation, addr_of(pair.tx).incarnation);
		pair.received.next++;
		pair_pass(&pair, 1);
	}
}
END_TEST

START_TEST(a_message_is_scattered_over_any_parts_that_hold_it)
{
	enum { LEN_MAX = 1 << 20, PARTS = 5 };
	static uint8_t buf[LEN_MAX + 1];
	struct pair pair = pair_connected(_i);
	uint64_t seed = number_from_env("XPORT_TEST_SEED", 1);

	pair_use_sizes(&pair, 1, LEN_MAX);
	for (int i = 0; i < 200; i++) {
		size_t len = checked_next_len(&pair.received), at = 0;
		struct iovec parts[PARTS];

		for (int j = 0; j < PARTS; at += parts[j++].iov_len)
			parts[j] = (struct iovec){ buf + at, j < PARTS - 1
								     ? seeded_below(&seed, len - at)
								     : len - at - 1 };
		memset(buf, 0xee, len + 1);
		pair_send(&pair, 1);
		expect(xport_recvv(pair.rx, NULL, parts, PARTS, PATIENCE_MS), -EMSGSIZE);
		parts[PARTS - 1].iov_len += 1 + i % 2;
		expect(xport_recvv(pair.rx, NULL, parts, PARTS, PATIENCE_MS), len);
		checked_accept(&pair.received, buf, len);
		expect(buf[len], 0xee);
	}
	expect(xport_recvv(pair.rx, NULL, NULL, 1, 0), -EINVAL);
	expect(xport_recvv(pair.rx, NULL, &(struct iovec){ NULL, 1 }, 1, 0), -EINVAL);
}
END_TEST

int main(int argc, char **argv)
{
	add_each_way(a_paused_senders_messages_wait_while_others_pass);
	add_each_way(resuming_fires_the_descriptor);
	add_each_way(a_pause_outlasts_a_flow_and_spares_the_ports_next_holder);
	add_each_way(a_plain_address_pauses_holders_to_come);
	add_each_way(a_view_survives_the_pause_of_its_sender);
	add_each_way(seeded_pauses_keep_each_senders_order);
	add_each_way(a_discarded_message_is_gone_and_the_next_is_whole);
	add_each_way(a_message_is_scattered_over_any_parts_that_hold_it);
	return harness_run(argc, argv);
}
