/* Events, and the descriptor. */
#include "tests/e2e/pair.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>

static bool fires(int fd, int timeout_ms)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, timeout_ms) == 1;
}

/* It may fire for nothing, but not for ever. */
static void settle(struct xport *ep)
{
	eventually(xport_peek(ep, NULL, 0) == -EAGAIN && !fires(xport_fd(ep), MOMENT_MS / 4));
}

/* Makes the call as an event loop would: again only once the descriptor has fired. */
#define when_fired(ep, call)                                                                       \
	while ((call) == -EAGAIN)                                                                  \
	require(fires(xport_fd(ep), PATIENCE_MS), "the descriptor never fired for %s", #call)

START_TEST(the_descriptor_is_armed_when_first_asked_for)
{
	struct pair pair = pair_connected(_i);
	int fd = xport_fd(pair.rx);

	expect(fcntl(fd, F_GETFD), FD_CLOEXEC);
	pair_send(&pair, 1);
	ck_assert(fires(fd, PATIENCE_MS));
	pair_drain(&pair);
	settle(pair.rx);
	expect(xport_fd(pair.rx), fd);
}
END_TEST

START_TEST(the_descriptor_fires_for_a_message_that_came_before_it)
{
	struct pair pair = pair_connected(_i);

	pair_send(&pair, 1);
	expect(xport_flush(pair.tx, NULL, PATIENCE_MS), 0);
	ck_assert(fires(xport_fd(pair.rx), PATIENCE_MS));
}
END_TEST

START_TEST(the_descriptor_fires_when_a_refused_flow_has_room)
{
	struct pair pair = pair_connected(_i);

	pair_use_sizes(&pair, 1000, 1000);
	pair_fill(&pair);
	settle(pair.tx);
	while (!checked_try_send(&pair.sent, pair.tx, &pair.addr, 0))
		;
	pair_drain(&pair);
	ck_assert(fires(xport_fd(pair.tx), PATIENCE_MS));
	when_fired(pair.tx, checked_try_send(&pair.sent, pair.tx, &pair.addr, 0));
	pair_drain(&pair);
}
END_TEST

START_TEST(a_refused_send_does_not_hide_a_waiting_message)
{
	struct pair pair = pair_connected(_i);
	struct xport_addr back = node_addr(pair.from, addr_of(pair.tx).port);

	pair_fill(&pair);
	settle(pair.tx);
	send_text(pair.rx, &back, "waits");
	expect(xport_flush(pair.rx, NULL, PATIENCE_MS), 0);
	while (!checked_try_send(&pair.sent, pair.tx, &pair.addr, 0))
		;
	ck_assert(fires(xport_fd(pair.tx), PATIENCE_MS));
}
END_TEST

enum { POLLED_MESSAGES = 30000 };

static void send_by_descriptor(void *argument)
{
	struct pair *pair = argument;

	pair->tx = node_open(pair->from, 0, &pair->tx_options);
	xport_fd(pair->tx);
	while (pair->sent.next < POLLED_MESSAGES)
		when_fired(pair->tx, checked_try_send(&pair->sent, pair->tx, &pair->addr, 0));
}

START_TEST(no_wakeup_is_lost_under_edge_triggered_epoll)
{
	struct pair pair = pair_started(_i);
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	AUTO_CLOSE int epoll = epoll_create1(EPOLL_CLOEXEC);

	pair_use_sizes(&pair, 0, KIB(16));
	pair.rx = node_open(pair.to, PORT, NULL);
	expect(epoll_ctl(epoll, EPOLL_CTL_ADD, xport_fd(pair.rx), &event), 0);
	child_start(send_by_descriptor, &pair);
	while (pair.received.next < POLLED_MESSAGES) {
		int r;

		expect(epoll_wait(epoll, &event, 1, PATIENCE_MS), 1);
		do
			r = checked_try_recv(&pair.received, pair.rx, NULL, 0);
		while (!r && pair.received.next < POLLED_MESSAGES);
		require(!r || r == -EAGAIN, "a receive gave %d", r);
	}
}
END_TEST

START_TEST(the_descriptor_outlives_the_daemon)
{
	struct pair pair = pair_connected(_i);
	int fd = xport_fd(pair.rx);

	settle(pair.rx);
	node_restart(pair.to, SIGKILL);
	pair_send(&pair, 1);
	ck_assert(fires(fd, PATIENCE_MS));
	pair_drain(&pair);

	node_lose_state(pair.to);
	settle(pair.rx);
	node_start(pair.to);
	pair_use_sizes(&pair, 0, 100);
	pid_t sender = sender_start(pair.from, pair.addr, pair.sent, 1);
	when_fired(pair.rx, checked_try_recv(&pair.received, pair.rx, NULL, 0));
	expect(pair.received.next, 1);
	expect(xport_fd(pair.rx), fd);
	child_wait(sender);
}
END_TEST

START_TEST(events_are_opt_in)
{
	struct pair pair = pair_connected(_i);
	struct xport_addr back = node_addr(pair.from, addr_of(pair.tx).port);
	struct xport_event event;

	send_text(pair.rx, &back, "never read");
	expect(xport_flush(pair.rx, NULL, PATIENCE_MS), 0);
	xport_close(pair.tx);
	eventually(flow_state(pair.rx, &back).error);
	expect_silence(pair.rx);
	expect(xport_next_event(pair.rx, &event), -EAGAIN);
}
END_TEST

START_TEST(writable_names_the_flow_that_has_room)
{
	struct pair pair = pair_new(_i);

	pair.tx_options.events = XPORT_EVENT_WRITABLE;
	pair_connect(&pair);
	pair_use_sizes(&pair, 1000, 1000);
	for (int i = 0; i < 3; i++) {
		pair_fill(&pair);
		pair_drain(&pair);

		struct xport_event event = expect_event(pair.tx, XPORT_EVENT_WRITABLE);
		expect(xport_addr_compare(&event.addr, &pair.addr), 0);
		expect(checked_try_send(&pair.sent, pair.tx, &event.addr, 0), 0);
		pair_drain(&pair);
		expect_silence(pair.tx);
	}
}
END_TEST

START_TEST(failed_comes_once_and_fires_the_descriptor)
{
	struct pair pair = pair_new(_i);
	struct xport_event event;

	pair.tx_options.events = XPORT_EVENT_FAILED;
	pair_connect(&pair);
	pair_send(&pair, 1);
	expect(xport_flush(pair.tx, NULL, PATIENCE_MS), 0);
	settle(pair.tx);
	xport_close(pair.rx);
	ck_assert(fires(xport_fd(pair.tx), PATIENCE_MS));
	when_fired(pair.tx, xport_next_event(pair.tx, &event));
	expect(event.type, XPORT_EVENT_FAILED);
	expect(event.error, -ECONNRESET);
	expect(xport_addr_compare(&event.addr, &pair.addr), 0);
	pair_expect_failure(&pair, -ECONNRESET);
	expect_silence(pair.tx);
}
END_TEST

START_TEST(gone_follows_the_last_message_of_a_sender_that_closed)
{
	struct pair pair = pair_new(_i);

	pair.rx_options.events = XPORT_EVENT_GONE;
	pair_connect(&pair);
	struct xport_addr sender = addr_of(pair.tx);
	pair_fill(&pair);
	xport_close(pair.tx);
	checked_recv(&pair.received, pair.rx, pair.sent.next - pair.received.next);

	struct xport_event event = expect_event(pair.rx, XPORT_EVENT_GONE);
	expect(event.error, 0);
	expect(event.addr.port, sender.port);
	expect(event.addr.incarnation, sender.incarnation);
	expect_silence(pair.rx);
}
END_TEST

static void send_and_exit(void *argument)
{
	struct pair *pair = argument;

	pair->tx = node_open(pair->from, 0, &pair->tx_options);
	pair_send(pair, 3000);
}

START_TEST(gone_tells_of_a_sender_that_did_not_close)
{
	struct pair pair = pair_started(_i);

	pair.rx = node_open(pair.to, PORT, &(struct xport_options){ .events = XPORT_EVENT_GONE });
	child_start(send_and_exit, &pair);
	checked_recv(&pair.received, pair.rx, 3000);
	expect(expect_event(pair.rx, XPORT_EVENT_GONE).error, -ECONNRESET);
	expect_silence(pair.rx);
}
END_TEST

START_TEST(gone_tells_of_a_sender_whose_node_fell_silent)
{
	struct pair pair = pair_new(WAY_NETWORK);

	pair.rx_options.events = XPORT_EVENT_GONE;
	node_set(pair.to, "net.peer_timeout=2s");
	pair_connect(&pair);
	node_lose_state(pair.from);
	expect(expect_event(pair.rx, XPORT_EVENT_GONE).error, -EHOSTUNREACH);
}
END_TEST

int main(int argc, char **argv)
{
	add_each_way(the_descriptor_is_armed_when_first_asked_for);
	add_each_way(the_descriptor_fires_for_a_message_that_came_before_it);
	add_each_way(the_descriptor_fires_when_a_refused_flow_has_room);
	add_each_way(a_refused_send_does_not_hide_a_waiting_message);
	add_each_way(no_wakeup_is_lost_under_edge_triggered_epoll);
	add_each_way(the_descriptor_outlives_the_daemon);
	add_each_way(events_are_opt_in);
	add_each_way(writable_names_the_flow_that_has_room);
	add_each_way(failed_comes_once_and_fires_the_descriptor);
	add_each_way(gone_follows_the_last_message_of_a_sender_that_closed);
	add_each_way(gone_tells_of_a_sender_that_did_not_close);
	harness_add(gone_tells_of_a_sender_whose_node_fell_silent);
	return harness_run(argc, argv);
}
