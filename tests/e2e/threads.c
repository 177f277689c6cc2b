/* Any thread may make any call. */
#include "tests/e2e/pair.h"

#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 4, EACH = 5000, BODY_MAX = 3000 };

struct numbered {
	uint32_t thread, number;
	char body[BODY_MAX];
};

struct team {
	struct pair pair;
	atomic_uint senders, claimed;
	atomic_bool seen[THREADS][EACH], done;
};

static pthread_t thread_start(void *(*body)(void *), void *argument)
{
	pthread_t thread;

	expect(pthread_create(&thread, NULL, body, argument), 0);
	return thread;
}

static size_t body_len(uint32_t number)
{
	return number * 37 % BODY_MAX;
}

/* Takes turns at the ways to send. Another thread's reservation gives -EBUSY. */
static int send_numbered(struct pair *pair, struct numbered *message)
{
	size_t len = offsetof(struct numbered, body) + body_len(message->number);
	void *room;

	if (message->number % 16 > 1)
		return xport_send(pair->tx, &pair->addr, message, len, PATIENCE_MS);
	if (message->number % 16)
		return xport_sendv(pair->tx, &pair->addr, &(struct iovec){ message, len }, 1, -1);

	int r = xport_reserve(pair->tx, &pair->addr, sizeof(*message), &room, PATIENCE_MS);
	if (r)
		return r;
	memcpy(room, message, len);
	return xport_commit(pair->tx, len);
}

static ssize_t receive_numbered(struct xport *ep, struct numbered *message, unsigned turn)
{
	const void *view;

	if (turn % 16)
		return xport_recv(ep, NULL, message, sizeof(*message), PATIENCE_MS);

	ssize_t len = xport_view(ep, NULL, &view, PATIENCE_MS);
	if (len < 0)
		return len;
	memcpy(message, view, len);
	expect(xport_release(ep), 0);
	return len;
}

static void *run_sender(void *argument)
{
	struct team *team = argument;
	struct numbered message = { .thread = team->senders++ };

	for (; message.number < EACH; message.number++) {
		int r;

		pattern_fill(message.body, body_len(message.number), message.number);
		while ((r = send_numbered(&team->pair, &message)) == -EBUSY)
			sleep_ms(1);
		expect(r, 0);
	}
	return NULL;
}

static void *run_receiver(void *argument)
{
	struct team *team = argument;
	uint32_t least[THREADS] = { 0 };
	struct numbered message = { 0 };

	for (unsigned turn; (turn = team->claimed++) < THREADS * EACH;) {
		ssize_t len;

		while ((len = receive_numbered(team->pair.rx, &message, turn)) == -EBUSY)
			sleep_ms(1);
		expect(MIN(len, 0), 0);
		expect(len, offsetof(struct numbered, body) + body_len(message.number));
		require(message.thread < THREADS && message.number < EACH &&
				pattern_matches(message.body, body_len(message.number),
						message.number),
			"a message is damaged");
		require(message.number >= least[message.thread], "messages are out of order");
		require(!atomic_exchange(&team->seen[message.thread][message.number], true),
			"a message came twice");
		least[message.thread] = message.number + 1;
	}
	return NULL;
}

static void *run_bystander(void *argument)
{
	struct team *team = argument;
	struct pair *pair = &team->pair;
	struct xport_event event;

	while (!team->done) {
		struct xport_flow_state state = flow_state(pair->tx, &pair->addr);
		int r = xport_flush(pair->tx, NULL, 1);

		require(!r || r == -EAGAIN, "a flush gave %d", r);
		require(state.confirmed <= state.sent && !state.error, "a wrong state");
		require(xport_fd(pair->rx) >= 0, "no descriptor");
		expect(xport_next_event(pair->rx, &event), -EAGAIN);
		expect(addr_of(pair->rx).port, PORT);
		sleep_ms(1);
	}
	return NULL;
}

static void run_team(struct team *team, void (*meanwhile)(struct team *team))
{
	pthread_t bystander = thread_start(run_bystander, team), workers[2 * THREADS];

	for (size_t i = 0; i < COUNT_OF(workers); i++)
		workers[i] = thread_start(i % 2 ? run_sender : run_receiver, team);
	if (meanwhile)
		meanwhile(team);
	for (size_t i = 0; i < COUNT_OF(workers); i++)
		pthread_join(workers[i], NULL);
	team->done = true;
	pthread_join(bystander, NULL);
	expect_silence(team->pair.rx);
}

START_TEST(threads_share_a_sender_and_a_receiver)
{
	run_team(&(struct team){ .pair = pair_connected(_i) }, NULL);
}
END_TEST

START_TEST(threads_share_one_endpoint_in_both_directions)
{
	struct team team = { .pair = pair_started(_i) };

	team.pair.tx = team.pair.rx = node_open(team.pair.to, PORT, NULL);
	run_team(&team, NULL);
}
END_TEST

static void restart_daemons(struct team *team)
{
	for (int i = 0; i < 4; i++)
		node_restart(i % 2 ? team->pair.from : team->pair.to, SIGKILL);
}

START_TEST(threads_carry_on_through_restarts)
{
	run_team(&(struct team){ .pair = pair_connected(_i) }, restart_daemons);
}
END_TEST

static void *await_release(void *ep)
{
	expect_text(ep, "release");
	return NULL;
}

static void *send_one_more(void *argument)
{
	pair_send(argument, 1);
	return NULL;
}

START_TEST(a_waiting_thread_holds_up_no_other)
{
	struct pair pair = pair_connected(_i);
	struct xport *third = node_open(pair.to, OTHER_PORT, NULL);
	struct xport_addr to_third = node_addr(pair.to, OTHER_PORT);

	pair_fill(&pair);
	pthread_t waiters[] = { thread_start(send_one_more, &pair),
				thread_start(await_release, pair.tx),
				thread_start(await_release, pair.tx) };
	sleep_ms(MOMENT_MS);
	send_text(pair.tx, &to_third, "past them");
	expect(xport_flush(pair.tx, &to_third, PATIENCE_MS), 0);

	struct xport_addr back = expect_text(third, "past them");
	send_text(third, &back, "release");
	send_text(third, &back, "release");
	pthread_join(waiters[1], NULL);
	pthread_join(waiters[2], NULL);
	while (pthread_tryjoin_np(waiters[0], NULL))
		checked_try_recv(&pair.received, pair.rx, NULL, 1);
	pair_drain(&pair);
}
END_TEST

/* The daemon is stopped, or its rounds would wake the sender. */
START_TEST(a_blocked_send_goes_on_once_its_box_holds_less_than_is_promised)
{
	enum { RECORD = 1000, PROMISED = KIB(256) / RECORD };
	struct pair pair = pair_connected(WAY_BOX);

	pair_use_sizes(&pair, RECORD - 8, RECORD - 8);
	child_pause(pair.from->pid);
	for (int round = 0; round < 4; round++) {
		pair_fill(&pair);

		uint64_t unread = pair.sent.next - pair.received.next;
		pthread_t sender = thread_start(send_one_more, &pair);
		sleep_ms(MOMENT_MS);
		checked_recv(&pair.received, pair.rx, unread + 1 - PROMISED);
		pthread_join(sender, NULL);
	}
	pair_drain(&pair);
}
END_TEST

static void *flush_for_ever(void *argument)
{
	struct pair *pair = argument;
	int r = xport_flush(pair->tx, &pair->addr, -1);

	require(r != -EAGAIN, "a flush without a timeout ran out of it");
	return NULL;
}

START_TEST(a_reset_frees_the_threads_that_wait_on_its_flow)
{
	struct pair pair = pair_started(_i);

	pair.tx_options.connect_timeout_ms = INT_MAX;
	pair.tx = node_open(pair.from, 0, &pair.tx_options);
	pair_fill(&pair);
	pthread_t sender = thread_start(send_one_more, &pair);
	pthread_t flusher = thread_start(flush_for_ever, &pair);
	sleep_ms(MOMENT_MS);
	expect(xport_reset(pair.tx, &pair.addr), 0);
	pthread_join(sender, NULL);
	expect(xport_reset(pair.tx, &pair.addr), 0);
	pthread_join(flusher, NULL);
}
END_TEST

static void *open_and_close(void *node)
{
	for (int i = 0; i < 50; i++) {
		struct xport *ep = node_open(node, 0, NULL);
		struct xport_addr self = addr_of(ep);

		send_text(ep, &self, "mine");
		expect_text(ep, "mine");
		xport_close(ep);
	}
	return NULL;
}

START_TEST(threads_open_and_close_their_own_endpoints)
{
	struct node *node = node_start(node_new());
	pthread_t threads[THREADS];

	for (size_t i = 0; i < THREADS; i++)
		threads[i] = thread_start(open_and_close, node);
	for (size_t i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}
END_TEST

static void *pass_some(void *pair)
{
	pair_pass(pair, 50);
	return NULL;
}

START_TEST(an_endpoint_outlives_the_thread_that_used_it_first)
{
	struct pair pair = pair_started(_i);

	pair.rx = node_open(pair.to, PORT, NULL);
	pair.tx = node_open(pair.from, 0, &pair.tx_options);
	for (int i = 0; i < 5; i++)
		pthread_join(thread_start(pass_some, &pair), NULL);
	pass_some(&pair);
}
END_TEST

static void *send_until_done(void *argument)
{
	struct team *team = argument;

	while (!team->done)
		checked_try_send(&team->pair.sent, team->pair.tx, &team->pair.addr, 1);
	return NULL;
}

static void *flush_then_finish(void *argument)
{
	struct team *team = argument;

	expect(xport_flush(team->pair.tx, NULL, -1), 0);
	expect(xport_flush(team->pair.tx, &team->pair.addr, -1), 0);
	team->done = true;
	return NULL;
}

START_TEST(a_flush_does_not_wait_for_what_is_sent_after_it)
{
	struct team team = { .pair = pair_connected(_i) };
	struct pair *pair = &team.pair;

	pair_use_sizes(pair, KIB(16), KIB(16));
	pair_fill(pair);

	uint64_t backlog = pair->sent.next;
	pthread_t sender = thread_start(send_until_done, &team);
	pthread_t flusher = thread_start(flush_then_finish, &team);
	for (; !team.done; sleep_ms(1)) {
		checked_try_recv(&pair->received, pair->rx, NULL, MOMENT_MS);
		require(pair->received.next < 10 * backlog + 2000, "the flush never ends");
	}
	pthread_join(sender, NULL);
	pthread_join(flusher, NULL);
}
END_TEST

int main(int argc, char **argv)
{
	add_each_way(threads_share_a_sender_and_a_receiver);
	add_each_way(threads_share_one_endpoint_in_both_directions);
	add_each_way(threads_carry_on_through_restarts);
	add_each_way(a_waiting_thread_holds_up_no_other);
	harness_add(a_blocked_send_goes_on_once_its_box_holds_less_than_is_promised);
	add_each_way(a_reset_frees_the_threads_that_wait_on_its_flow);
	harness_add(threads_open_and_close_their_own_endpoints);
	add_each_way(an_endpoint_outlives_the_thread_that_used_it_first);
	add_each_way(a_flush_does_not_wait_for_what_is_sent_after_it);
	return harness_run(argc, argv);
}
