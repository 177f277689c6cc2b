/* Running out of anything is a clean refusal, and passes. */
#include "tests/e2e/pair.h"

#include <fcntl.h>
#include <sys/resource.h>

enum { ENDPOINTS_MAX = 1000 };

static struct xport *opened[ENDPOINTS_MAX];
static size_t open_count;

/* Returns the refusal. */
static int open_until_refused(const struct node *node)
{
	node_enter(node);
	for (; open_count < ENDPOINTS_MAX; open_count++) {
		int r = xport_open(&opened[open_count], 0, NULL);

		if (r)
			return r;
	}
	fail_now("no open was refused");
}

static void close_all(void)
{
	while (open_count)
		xport_close(opened[--open_count]);
}

static void expect_open_to_work_again(void)
{
	struct xport *ep;

	eventually(xport_open(&ep, 0, NULL) == 0);
	xport_close(ep);
}

START_TEST(endpoints_are_counted_across_restarts)
{
	struct pair pair = pair_new(WAY_DAEMON);

	pair_set(&pair, "quota.endpoints=5");
	pair_connect(&pair);
	for (int i = 0; i < 2; i++) {
		expect(open_until_refused(pair.from), -EUSERS);
		expect(open_count, 3);
		node_restart(pair.from, SIGKILL);
	}
	pair_pass(&pair, 10);
	close_all();
	expect(open_until_refused(pair.from), -EUSERS);
	expect(open_count, 3);
}
END_TEST

static int send_and_flush(struct xport *ep, const struct xport_addr *to, size_t len, int timeout_ms)
{
	static char zeros[MIB(64)];

	return xport_send(ep, to, zeros, len, timeout_ms) ?: xport_flush(ep, to, timeout_ms);
}

START_TEST(flows_over_the_quota_fail_until_others_end)
{
	enum { QUOTA = 8 };
	struct pair pair = pair_new(_i);
	struct xport_addr to = pair.addr;
	int r = 0;

	node_set(pair.from, "quota.flows=%d", QUOTA);
	pair_connect(&pair);
	struct xport *greedy = node_open(pair.from, 0, NULL);
	for (to.port = OTHER_PORT; !r && to.port <= OTHER_PORT + QUOTA; to.port++) {
		opened[open_count++] = node_open(pair.to, to.port, NULL);
		r = send_and_flush(greedy, &to, 1, PATIENCE_MS);
	}
	expect(r, -ETOOMANYREFS);
	ck_assert_uint_ge(to.port - OTHER_PORT, QUOTA / 2);
	pair_pass(&pair, 10);

	xport_close(greedy);
	close_all();
	node_open(pair.to, to.port, NULL);
	eventually(!xport_reset(pair.tx, &to) && !send_and_flush(pair.tx, &to, 1, PATIENCE_MS));
}
END_TEST

START_TEST(a_message_that_can_never_fit_is_refused_at_once)
{
	static const char *const limits[] = { "quota.memory=32MiB", "shm.pool_max=32MiB" };
	struct pair pair = pair_new(_i % WAY_COUNT);

	node_set(pair.from, "%s", limits[_i / WAY_COUNT]);
	pair_connect(&pair);
	expect(send_and_flush(pair.tx, &pair.addr, MIB(33), -1), -EDQUOT);
	pair_use_sizes(&pair, MIB(8), MIB(8));
	pair_pass(&pair, 10);
}
END_TEST

START_TEST(a_message_that_can_never_fit_its_receiver_fails_the_flow)
{
	static const char *const limits[] = { "quota.memory=32MiB", "shm.pool_max=32MiB" };
	struct pair pair = pair_new(WAY_NETWORK);

	node_set(pair.to, "%s", limits[_i]);
	pair_connect(&pair);
	expect(send_and_flush(pair.tx, &pair.addr, MIB(33), PATIENCE_MS), -EMSGSIZE);
	expect_silence(pair.rx);
}
END_TEST

START_TEST(memory_of_closed_senders_counts_until_it_is_delivered)
{
	struct pair pair = pair_new(_i);

	node_set(pair.from, "quota.memory=64MiB");
	pair_start(&pair);
	pair_use_sizes(&pair, MIB(40), MIB(40));
	pair.tx = node_open(pair.from, 0, &pair.tx_options);
	pair_send(&pair, 1);
	xport_close(pair.tx);

	for (int i = 0; i < 2; i++) {
		pair.tx = node_open(pair.from, 0, &pair.tx_options);
		expect(checked_try_send(&pair.sent, pair.tx, &pair.addr, 5 * MOMENT_MS), -EAGAIN);
		node_restart(pair.from, SIGKILL);
	}
	pair.rx = node_open(pair.to, PORT, NULL);
	pair_drain(&pair);
	pair_pass(&pair, 2);
}
END_TEST

START_TEST(an_idle_endpoint_gives_its_memory_to_a_busy_one)
{
	struct pair pair = pair_new(_i);

	pair_set(&pair, "quota.memory=64MiB");
	for (int i = 0; i < 2; i++) {
		pair_use_sizes(&pair, 0, 100);
		pair_start(&pair);
		pair.rx = node_open(pair.to, ++pair.addr.port, NULL);
		pair.tx = node_open(pair.from, 0, &pair.tx_options);
		pair_warm_up(&pair);
		pair_use_sizes(&pair, MIB(40), MIB(40));
		pair_pass(&pair, 1);
	}
}
END_TEST

START_TEST(a_daemon_out_of_descriptors_refuses_and_rests)
{
	struct pair pair = pair_new(_i);

	pair.from->wrapper = "prlimit --nofile=80";
	pair_connect(&pair);
	int r = open_until_refused(pair.from);
	require(r == -EMFILE || r == -ENFILE, "the refusal was %s", strerrorname_np(-r));
	eventually(process_rests(pair.from->pid));

	/* These flows can get no box. */
	for (size_t i = 0; i < MIN(open_count, 3); i++) {
		pair.tx = opened[i];
		pair_pass(&pair, 200);
	}
	node_kill(pair.from);
	node_spawn(pair.from);
	pair_pass(&pair, 200);
	close_all();
	expect_open_to_work_again();
}
END_TEST

/* Lets this process open just @spare more descriptors. */
static void leave_descriptors(int spare)
{
	struct rlimit limit;
	int fds[256], count = 0;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = COUNT_OF(fds);
	expect(setrlimit(RLIMIT_NOFILE, &limit), 0);
	while ((fds[count] = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0)
		count++;
	while (spare-- && count)
		close(fds[--count]);
}

static void open_with_few_descriptors(void *spare)
{
	struct xport *ep;

	leave_descriptors(*(int *)spare);

	int r = xport_open(&ep, 0, NULL);
	require(r == -EMFILE || (!r && *(int *)spare), "an open gave %d", r);
}

static void stream_with_few_descriptors(void *argument)
{
	struct pair *pair = argument;

	pair->rx = node_open(pair->to, 0, NULL);
	pair->tx = node_open(pair->from, 0, NULL);
	pair->addr = addr_of(pair->rx);
	leave_descriptors((int)pair->sent.seed);
	pair_pass(pair, 2000);
}

START_TEST(a_client_out_of_descriptors_is_told_or_does_without_a_box)
{
	struct pair pair = pair_started(WAY_BOX);

	node_enter(pair.from);
	for (int spare = 0; spare < 6; spare++) {
		pair.sent.seed = pair.received.seed = spare;
		child_wait(child_start(open_with_few_descriptors, &spare));
		child_wait(child_start(stream_with_few_descriptors, &pair));
	}
}
END_TEST

START_TEST(an_endpoint_has_32768_flows)
{
	struct pair pair = pair_connected(WAY_DAEMON);
	struct xport_addr to = pair.addr;

	for (to.port = OTHER_PORT; to.port < OTHER_PORT + 32767; to.port++)
		send_text(pair.tx, &to, "waits");
	expect(xport_send(pair.tx, &to, "", 0, -1), -ETOOMANYREFS);
	pair_pass(&pair, 10);
	expect_text(node_open(pair.to, to.port - 1, NULL), "waits");
	expect(xport_reset(pair.tx, &pair.addr), 0);
	eventually(xport_send(pair.tx, &to, "", 0, -1) == 0);
}
END_TEST

int main(int argc, char **argv)
{
	harness_add(endpoints_are_counted_across_restarts);
	add_each_way(flows_over_the_quota_fail_until_others_end);
	harness_add_loop(a_message_that_can_never_fit_is_refused_at_once, 2 * WAY_COUNT);
	harness_add_loop(a_message_that_can_never_fit_its_receiver_fails_the_flow, 2);
	add_each_way(memory_of_closed_senders_counts_until_it_is_delivered);
	add_each_way(an_idle_endpoint_gives_its_memory_to_a_busy_one);
	add_each_way(a_daemon_out_of_descriptors_refuses_and_rests);
	harness_add(a_client_out_of_descriptors_is_told_or_does_without_a_box);
	harness_add(an_endpoint_has_32768_flows);
	return harness_run(argc, argv);
}
