/* An accepted message waits for as long as it takes, and one that must be dropped is logged. */
#include "tests/e2e/pair.h"

enum { BRIEF_MS = 200, FLOWS = 4 };

static const enum way ways[] = { WAY_DAEMON, WAY_NETWORK };
static const struct xport_options brief = { .size = sizeof(brief), .connect_timeout_ms = BRIEF_MS };

static void send_and_close(const struct pair *pair, const struct xport_options *options)
{
	struct xport *tx = node_open(pair->from, 0, options);

	send_text(tx, &pair->addr, "parting");
	xport_close(tx);
}

/* The receiver has all the flows that its quota allows, and reads none of them. */
static struct pair pair_with_full_receiver(enum way way)
{
	struct pair pair = pair_new(way);

	node_set(pair.to, "quota.flows=%d", FLOWS);
	node_set(pair.from, "net.peer_timeout=2s");
	pair_start(&pair);
	pair.rx = node_open(pair.to, PORT, NULL);
	for (int i = 0; i < FLOWS; i++)
		send_and_close(&pair, NULL);
	eventually(node_counter(pair.from, "flows_out") == 0 &&
		   node_counter(pair.to, "flows_in") == FLOWS);
	return pair;
}

START_TEST(a_bound_port_never_times_out_for_want_of_room)
{
	struct pair pair = pair_with_full_receiver(ways[_i]);

	for (int i = 0; i < FLOWS; i++)
		send_and_close(&pair, &(struct xport_options){ .size = sizeof(brief),
							       .connect_timeout_ms = 1000 });
	sleep_ms(1300);
	node_restart(pair.to, SIGKILL);
	sleep_ms(1300);
	for (int i = 0; i < 2 * FLOWS; i++)
		expect_text(pair.rx, "parting");
	expect(node_counter(pair.from, "flows_failed"), 0);
}
END_TEST

static void join_queue(struct pair *pair)
{
	pair->tx = node_open(
		pair->from, 0,
		&(struct xport_options){ .size = sizeof(brief), .connect_timeout_ms = 1000 });
	send_text(pair->tx, &pair->addr, "queued");
	expect(xport_flush(pair->tx, &pair->addr, 1300), -EAGAIN);
}

START_TEST(the_timeout_begins_again_when_a_full_port_is_given_up)
{
	struct pair pair = pair_with_full_receiver(ways[_i]);

	join_queue(&pair);
	xport_close(pair.rx);
	expect(xport_flush(pair.tx, &pair.addr, PATIENCE_MS), -ECONNREFUSED);
}
END_TEST

START_TEST(a_flow_that_waits_for_room_goes_to_the_next_holder)
{
	struct pair pair = pair_with_full_receiver(ways[_i]);

	join_queue(&pair);
	xport_close(pair.rx);
	expect_text(node_open(pair.to, PORT, NULL), "queued");
}
END_TEST

START_TEST(a_flow_that_waits_for_room_fails_when_the_node_dies)
{
	struct pair pair = pair_with_full_receiver(WAY_NETWORK);

	join_queue(&pair);
	node_lose_state(pair.to);
	expect(xport_flush(pair.tx, &pair.addr, PATIENCE_MS), -EHOSTUNREACH);
}
END_TEST

/* All are opened before any sends, so that none of them can know that the quota is used up. */
START_TEST(a_flow_over_the_senders_quota_is_refused_at_the_send_or_delivered)
{
	enum { SENDERS = 3, PORTS = 3 };
	struct pair pair = pair_new(ways[_i]);
	struct xport *senders[SENDERS], *receivers[PORTS];
	int accepted[PORTS] = { 0 };

	node_set(pair.from, "quota.flows=2");
	pair_start(&pair);
	for (int i = 0; i < SENDERS; i++)
		senders[i] = node_open(pair.from, 0, &pair.tx_options);
	child_pause(pair.from->pid);
	for (int i = 0; i < SENDERS; i++) {
		for (int port = 0; port < PORTS; port++) {
			struct xport_addr to = node_addr(pair.to, PORT + port);
			int r = xport_send(senders[i], &to, "parting", strlen("parting"), 0);

			expect(r, port < 2 ? 0 : -ETOOMANYREFS);
			accepted[port] += !r;
		}
		xport_close(senders[i]);
	}
	child_resume(pair.from->pid);
	for (int port = 0; port < PORTS; port++)
		receivers[port] = node_open(pair.to, PORT + port, NULL);

	char words[16];
	for (uint64_t since = now_ms(); accepted[0] || accepted[1];) {
		require(now_ms() - since < PATIENCE_MS, "%d messages were lost",
			accepted[0] + accepted[1]);
		for (int port = 0; port < PORTS; port++)
			accepted[port] -=
				xport_recv(receivers[port], NULL, words, sizeof(words), 10) > 0;
	}
	require(node_logged(pair.from, "quota.flows"), "the quota is not named");
}
END_TEST

START_TEST(messages_that_nobody_bound_a_port_for_are_logged_at_a_bounded_rate)
{
	enum { SENDERS = 50 };
	struct pair pair = pair_started(ways[_i]);

	/* So that the link is up. */
	checked_transfer(pair.from, pair.to, pair.sent, 1);
	for (int i = 0; i < SENDERS; i++)
		send_and_close(&pair, &brief);
	eventually(node_counter(pair.from, "flows_lost") == SENDERS);
	expect(node_counter(pair.from, "flow_lost_bytes"), SENDERS * 16);
	require(node_logged(pair.from,
			    text("lost 16 bytes that user %u sent from local port ", getuid())),
		"no sender");
	require(node_logged(pair.from, "port 7000: nobody bound the port"), "no cause");

	/* The rest are summed up. */
	node_stop(pair.from);
	const char *log = pair.from->log;
	long lines = strtol(shell("grep -c 'bytes that user' %s", log), NULL, 10);
	long summed = strtol(shell("awk '/more flows/ { sum += $6 } END { print sum }' %s", log),
			     NULL, 10);
	ck_assert_int_lt(lines, SENDERS);
	expect(lines + summed, SENDERS);
}
END_TEST

static uint64_t lost_bytes(const struct pair *pair)
{
	return node_counter(pair->from, "flow_lost_bytes") +
	       (pair->to != pair->from ? node_counter(pair->to, "flow_lost_bytes") : 0);
}

START_TEST(messages_left_unread_are_logged_once_whichever_end_leaves_first)
{
	struct pair pair = pair_connected(_i % WAY_COUNT);
	bool sender_first = _i / WAY_COUNT;

	send_text(pair.tx, &pair.addr, "unread");
	expect(xport_flush(pair.tx, &pair.addr, PATIENCE_MS), 0);
	xport_close(sender_first ? pair.tx : pair.rx);
	sleep_ms(MOMENT_MS);
	xport_close(sender_first ? pair.rx : pair.tx);
	eventually(node_counter(pair.from, "endpoints") + node_counter(pair.to, "endpoints") == 0 &&
		   lost_bytes(&pair));
	expect(lost_bytes(&pair), 16);
	require(node_logged(sender_first ? pair.to : pair.from, "left without reading"),
		"no cause");
}
END_TEST

START_TEST(nothing_is_logged_if_all_was_read_or_the_sender_was_told)
{
	struct pair pair = pair_connected(_i % WAY_COUNT);
	bool is_told = _i / WAY_COUNT;

	if (is_told)
		send_text(pair.tx, &pair.addr, "unread");
	expect(xport_flush(pair.tx, &pair.addr, PATIENCE_MS), 0);
	xport_close(pair.rx);
	if (is_told)
		pair_expect_failure(&pair, -ECONNRESET);
	xport_close(pair.tx);
	eventually(node_counter(pair.from, "endpoints") + node_counter(pair.to, "endpoints") == 0);
	expect(lost_bytes(&pair), 0);
}
END_TEST

int main(int argc, char **argv)
{
	harness_add_loop(a_bound_port_never_times_out_for_want_of_room, 2);
	harness_add_loop(the_timeout_begins_again_when_a_full_port_is_given_up, 2);
	harness_add_loop(a_flow_that_waits_for_room_goes_to_the_next_holder, 2);
	harness_add(a_flow_that_waits_for_room_fails_when_the_node_dies);
	harness_add_loop(a_flow_over_the_senders_quota_is_refused_at_the_send_or_delivered, 2);
	harness_add_loop(messages_that_nobody_bound_a_port_for_are_logged_at_a_bounded_rate, 2);
	harness_add_loop(messages_left_unread_are_logged_once_whichever_end_leaves_first,
			 2 * WAY_COUNT);
	harness_add_loop(nothing_is_logged_if_all_was_read_or_the_sender_was_told, 2 * WAY_COUNT);
	return harness_run(argc, argv);
}
