/* The several ways to send and to receive, a flow's state, and timeouts. */
#include "tests/e2e/pair.h"

#include <sys/time.h>

START_TEST(a_small_buffer_leaves_the_message_queued)
{
	struct pair pair = pair_connected(_i);
	struct xport_addr from;
	char buf[] = "....";

	send_text(pair.tx, &pair.addr, "hello");
	expect(xport_recv(pair.rx, NULL, buf, 4, PATIENCE_MS), -EMSGSIZE);
	expect(xport_recv(pair.rx, NULL, NULL, 0, 0), -EMSGSIZE);
	expect(xport_peek(pair.rx, &from, 0), 5);
	expect(from.incarnation, addr_of(pair.tx).incarnation);
	expect_text(pair.rx, "hello");
	expect(xport_send(pair.tx, &pair.addr, NULL, 0, PATIENCE_MS), 0);
	expect(xport_recv(pair.rx, NULL, NULL, 0, PATIENCE_MS), 0);
	expect_silence(pair.rx);
}
END_TEST

START_TEST(the_message_peeked_at_is_the_next_received)
{
	struct pair pair = pair_connected(_i);
	struct xport *other = node_open(pair.from, 0, NULL);

	for (int i = 0; i < 100; i++) {
		send_text(i % 2 ? other : pair.tx, &pair.addr, "first");
		expect(xport_peek(pair.rx, NULL, PATIENCE_MS), 5);
		send_text(i % 2 ? pair.tx : other, &pair.addr, "second");
		expect(xport_flush(i % 2 ? pair.tx : other, NULL, PATIENCE_MS), 0);
		for (int j = 0; j < 3 * i; j++)
			expect(xport_peek(pair.rx, NULL, 0), 5);
		expect_text(pair.rx, "first");
		expect_text(pair.rx, "second");
	}
}
END_TEST

START_TEST(a_gathered_send_is_one_message)
{
	static char buf[KIB(300)];
	struct pair pair = pair_connected(_i);

	pair_use_sizes(&pair, 0, sizeof(buf));
	for (int i = 0; i < 200; i++) {
		size_t len = checked_fill(&pair.sent, buf), cut = len / (1 + i % 7);
		struct iovec parts[] = { { buf, cut }, { NULL, 0 }, { buf + cut, len - cut } };

		expect(xport_sendv(pair.tx, &pair.addr, parts, COUNT_OF(parts), PATIENCE_MS), 0);
		pair.sent.next++;
		checked_recv(&pair.received, pair.rx, 1);
	}
	expect(xport_sendv(pair.tx, &pair.addr, NULL, 0, PATIENCE_MS), 0);
	expect_text(pair.rx, "");
}
END_TEST

START_TEST(a_batch_takes_what_waits_and_stops_at_a_small_buffer)
{
	static const char *const words[] = { "a", "bb", "ccc", "too long", "d" };
	struct pair pair = pair_connected(_i);
	struct xport_message batch[8];
	char bufs[COUNT_OF(batch)][4];

	for (size_t i = 0; i < COUNT_OF(batch); i++)
		batch[i] = (struct xport_message){ .buf = bufs[i], .cap = sizeof(bufs[i]) };
	expect(xport_recv_batch(pair.rx, batch, COUNT_OF(batch), 0), -EAGAIN);
	for (size_t i = 0; i < COUNT_OF(words); i++)
		send_text(pair.tx, &pair.addr, words[i]);
	expect(xport_flush(pair.tx, NULL, PATIENCE_MS), 0);

	expect(xport_recv_batch(pair.rx, batch, 1, -1), 1);
	expect(xport_recv_batch(pair.rx, batch + 1, COUNT_OF(batch) - 1, -1), 2);
	for (size_t i = 0; i < 3; i++) {
		expect(batch[i].len, i + 1);
		ck_assert_mem_eq(bufs[i], words[i], i + 1);
		expect(batch[i].from.incarnation, addr_of(pair.tx).incarnation);
	}
	expect(xport_recv_batch(pair.rx, batch, COUNT_OF(batch), -1), -EMSGSIZE);
	expect_text(pair.rx, "too long");
	expect(xport_recv_batch(pair.rx, batch, COUNT_OF(batch), -1), 1);
}
END_TEST

START_TEST(a_reservation_is_sent_only_as_far_as_it_is_committed)
{
	struct pair pair = pair_connected(_i);
	void *room;

	for (size_t len = 5; len < MIB(8); len *= 3) {
		expect(xport_reserve(pair.tx, &pair.addr, len, &room, PATIENCE_MS), 0);
		memset(room, 0xff, len);
		expect(xport_cancel(pair.tx), 0);
		pair_pass(&pair, 2);
		expect(xport_reserve(pair.tx, &pair.addr, len, &room, PATIENCE_MS), 0);
		memset(room, 'x', len);
		expect(xport_peek(pair.rx, NULL, 0), -EAGAIN);
		expect(xport_commit(pair.tx, len + 1), -EMSGSIZE);
		expect(xport_commit(pair.tx, 3), 0);
		expect_text(pair.rx, "xxx");
		expect(xport_peek(pair.rx, NULL, 0), -EAGAIN);
		pair_pass(&pair, 2);
	}
	expect(xport_commit(pair.tx, 0), -EINVAL);
	expect(xport_cancel(pair.tx), -EINVAL);
}
END_TEST

START_TEST(a_reservation_holds_only_its_own_flow)
{
	struct pair pair = pair_connected(_i);
	struct xport_addr self = addr_of(pair.tx);
	void *room, *more;

	expect(xport_reserve(pair.tx, &pair.addr, 4, &room, PATIENCE_MS), 0);
	memcpy(room, "kept", 4);
	expect(xport_reserve(pair.tx, &self, 4, &more, 0), -EBUSY);
	expect(xport_send(pair.tx, &pair.addr, "", 0, -1), -EBUSY);
	expect(xport_sendv(pair.tx, &pair.addr, NULL, 0, -1), -EBUSY);
	expect(xport_reset(pair.tx, &pair.addr), -EBUSY);
	expect(xport_flush(pair.tx, NULL, PATIENCE_MS), 0);
	for (int i = 0; i < 100; i++) {
		send_text(pair.tx, &self, "aside");
		expect_text(pair.tx, "aside");
	}
	expect(xport_commit(pair.tx, 4), 0);
	expect_text(pair.rx, "kept");
}
END_TEST

START_TEST(a_reservation_outlives_its_receiver)
{
	struct pair pair = pair_connected(_i);
	void *room;

	pair_send(&pair, 1);
	expect(xport_flush(pair.tx, NULL, PATIENCE_MS), 0);
	expect(xport_reserve(pair.tx, &pair.addr, KIB(100), &room, PATIENCE_MS), 0);
	xport_close(pair.rx);
	eventually(flow_state(pair.tx, &pair.addr).error);
	memset(room, 1, KIB(100));
	expect(xport_commit(pair.tx, KIB(100)), -ECONNRESET);
	expect(xport_reset(pair.tx, &pair.addr), 0);
}
END_TEST

START_TEST(a_view_holds_every_receive_but_no_send)
{
	struct pair pair = pair_connected(_i);
	struct xport_addr from;
	const void *view, *more;
	char buf[8];

	expect(xport_release(pair.rx), -EINVAL);
	send_text(pair.tx, &pair.addr, "one");
	send_text(pair.tx, &pair.addr, "two");
	expect(xport_view(pair.rx, &from, &view, PATIENCE_MS), 3);
	expect(xport_view(pair.rx, NULL, &more, -1), -EBUSY);
	expect(xport_recv(pair.rx, NULL, buf, sizeof(buf), -1), -EBUSY);
	expect(xport_peek(pair.rx, NULL, -1), -EBUSY);
	expect(xport_recv_batch(pair.rx, &(struct xport_message){ .buf = buf, .cap = 8 }, 1, -1),
	       -EBUSY);
	expect(xport_send(pair.rx, &from, view, 3, PATIENCE_MS), 0);
	expect_text(pair.tx, "one");
	expect(xport_release(pair.rx), 0);
	expect_text(pair.rx, "two");
}
END_TEST

START_TEST(a_view_outlives_its_sender)
{
	struct pair pair = pair_connected(_i);
	struct xport_addr self = addr_of(pair.rx);
	const void *view;

	pair_use_sizes(&pair, KIB(200), KIB(200));
	pair_send(&pair, 1);
	expect(xport_view(pair.rx, NULL, &view, PATIENCE_MS), KIB(200));
	pair_fill(&pair);
	expect(xport_reset(pair.tx, &pair.addr), 0);
	pair_fill(&pair);
	xport_close(pair.tx);
	send_text(pair.rx, &self, "keeps the library busy");
	expect(xport_flush(pair.rx, NULL, PATIENCE_MS), 0);
	checked_accept(&pair.received, view, KIB(200));
	expect(xport_release(pair.rx), 0);
}
END_TEST

START_TEST(flow_state_counts_what_was_sent_and_confirmed)
{
	struct pair pair = pair_started(_i);

	pair.tx = node_open(pair.from, 0, &pair.tx_options);
	struct xport_flow_state state = flow_state(pair.tx, &pair.addr);
	ck_assert(!state.sent && !state.confirmed && !state.queued_bytes && !state.error);

	pair_use_sizes(&pair, 1000, 1000);
	pair_send(&pair, 10);
	state = flow_state(pair.tx, &pair.addr);
	ck_assert(state.sent == 10 && !state.confirmed && !state.error);
	ck_assert(state.queued_bytes >= 10000 && state.queued_bytes < 11000);

	pair.rx = node_open(pair.to, PORT, NULL);
	pair_drain(&pair);
	pair_warm_up(&pair);
	state = flow_state(pair.tx, &pair.addr);
	expect(state.sent, pair.sent.next);
	expect(state.confirmed, pair.sent.next);
}
END_TEST

START_TEST(flow_bytes_bounds_the_backlog)
{
	struct pair pair = pair_started(_i);

	pair_use_sizes(&pair, 1000, 1000);
	for (size_t bytes = KIB(64); bytes <= MIB(16); bytes *= 16) {
		pair.tx_options.flow_bytes = bytes;
		pair.tx = node_open(pair.from, 0, &pair.tx_options);

		/* These wait, where the pool has to grow, and fail if the flow never takes them. */
		uint64_t least = howmany(bytes - bytes / 16, 1000);
		pair_send(&pair, least);
		ck_assert_uint_le(1000 * least + pair_fill(&pair), bytes + 1000);
	}
}
END_TEST

START_TEST(a_wait_lasts_its_time_whatever_the_signals)
{
	struct pair pair = pair_started(WAY_BOX);

	pair.tx = node_open(pair.from, 0, &pair.tx_options);
	pair_fill(&pair);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ignore_signal }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 5000 }, { 0, 5000 } }, NULL);

	uint64_t began = now_ms();
	expect(xport_recv(pair.tx, NULL, NULL, 0, 200), -EAGAIN);
	ck_assert_uint_ge(now_ms() - began, 200);
	expect(checked_try_send(&pair.sent, pair.tx, &pair.addr, 200), -EAGAIN);
	ck_assert_uint_ge(now_ms() - began, 400);
	expect(xport_flush(pair.tx, NULL, 200), -EAGAIN);
	ck_assert_uint_ge(now_ms() - began, 600);
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
}
END_TEST

START_TEST(no_timeout_means_no_wait_even_for_the_daemon)
{
	static char large[MIB(8)];
	struct pair pair = pair_connected(_i);
	struct xport_addr stranger = pair.addr;

	child_pause(pair.from->pid);
	for (stranger.port = OTHER_PORT; stranger.port < OTHER_PORT + 1000; stranger.port++) {
		int r = xport_send(pair.tx, &stranger, large, stranger.port % 200 ? 1 : MIB(8), 0);

		require(!r || r == -EAGAIN, "a send gave %d", r);
	}
	expect(xport_flush(pair.tx, NULL, 0), -EAGAIN);
	expect(xport_peek(pair.tx, NULL, 0), -EAGAIN);
	stranger.port = OTHER_PORT;
	expect(xport_reset(pair.tx, &stranger), 0);
	ck_assert_int_ge(xport_fd(pair.tx), 0);
	xport_close(pair.tx);
}
END_TEST

int main(int argc, char **argv)
{
	add_each_way(a_small_buffer_leaves_the_message_queued);
	add_each_way(the_message_peeked_at_is_the_next_received);
	add_each_way(a_gathered_send_is_one_message);
	add_each_way(a_batch_takes_what_waits_and_stops_at_a_small_buffer);
	add_each_way(a_reservation_is_sent_only_as_far_as_it_is_committed);
	add_each_way(a_reservation_holds_only_its_own_flow);
	add_each_way(a_reservation_outlives_its_receiver);
	add_each_way(a_view_holds_every_receive_but_no_send);
	add_each_way(a_view_outlives_its_sender);
	add_each_way(flow_state_counts_what_was_sent_and_confirmed);
	add_each_way(flow_bytes_bounds_the_backlog);
	harness_add(a_wait_lasts_its_time_whatever_the_signals);
	add_each_way(no_timeout_means_no_wait_even_for_the_daemon);
	return harness_run(argc, argv);
}
