/* usage: stalls [CASE]
 *
 * The longest that a bystander's message takes through the daemon while others keep it busy. The
 * bystander sends one every 200 us from one endpoint to another, with fast boxes off. */
#include "ctl/output/histogram.h"
#include "shm/clock.h"
#include "tests/e2e/harness/harness.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum { PAUSE_US = 200, CROWD = 5000, BYSTANDER_PORT = 7000, OTHER_PORT = 7001 };
#define GOAL_NS MSEC(10)

static struct shared {
	atomic_bool is_ready, is_measuring, is_over, crowd_is_there;
	struct histogram times;
} * shared;
static struct node *node;
static pid_t bystander;

static void stand_by(void *unused)
{
	struct xport *tx = node_open(node, 0, NULL), *rx = node_open(node, BYSTANDER_PORT, NULL);
	struct xport_addr to = node_addr(node, BYSTANDER_PORT);
	char message[64] = "";

	for (; !shared->is_over; usleep(PAUSE_US)) {
		bool counts = shared->is_measuring;
		uint64_t began_ns = clock_now_ns();

		expect(xport_send(tx, &to, message, sizeof(message), PATIENCE_MS), 0);
		expect(xport_recv(rx, NULL, message, sizeof(message), PATIENCE_MS),
		       sizeof(message));
		if (counts)
			histogram_add(&shared->times, clock_now_ns() - began_ns);
		shared->is_ready = true;
	}
}

static void start_node(void)
{
	shared = shared_memory(sizeof(*shared));
	node = node_new();
	node_set(node, "shm.fbox_max=0");
	node_set(node, "quota.endpoints=%d", 2 * CROWD);
	node_enter(node_start(node));
}

static void start_measuring(void)
{
	bystander = child_start(stand_by, NULL);
	eventually(shared->is_ready);
	shared->is_measuring = true;
}

static void report(const char *during)
{
	const struct histogram *times = &shared->times;

	shared->is_over = true;
	child_wait(bystander);
	printf("%-34s longest %6.2f ms%s  99%% %6.2f ms  median %5.3f ms  of %lu\n", during,
	       (double)times->max_ns / 1e6, times->max_ns < GOAL_NS ? "" : " (over the goal)",
	       (double)histogram_percentile(times, 0.99) / 1e6,
	       (double)histogram_percentile(times, 0.5) / 1e6, times->count);
	fflush(stdout);
}

/* Each endpoint sends one message and closes. Returns the rate that was reached. */
static double attach_each_millisecond(unsigned count)
{
	struct xport *rx = node_open(node, OTHER_PORT, NULL);
	struct xport_addr to = node_addr(node, OTHER_PORT);
	uint64_t began_ns = clock_now_ns();

	for (unsigned i = 1; i <= count; i++) {
		struct xport *ep = node_open(node, 0, NULL);

		expect(xport_send(ep, &to, "", 0, PATIENCE_MS), 0);
		xport_close(ep);
		expect(xport_recv(rx, NULL, NULL, 0, PATIENCE_MS), 0);

		int64_t ahead_ns = (int64_t)(began_ns + MSEC(i) - clock_now_ns());
		if (ahead_ns > 0)
			usleep((unsigned)(ahead_ns / 1000));
	}
	return count * 1e9 / (double)(clock_now_ns() - began_ns);
}

/* Each endpoint has a flow to the next, with a message unread. */
static void hold_crowd(void *unused)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
	for (int port = OTHER_PORT; port < OTHER_PORT + CROWD; port++) {
		struct xport_addr to = node_addr(node, MAX(port - 1, OTHER_PORT));

		expect(xport_send(node_open(node, port, NULL), &to, "", 0, PATIENCE_MS), 0);
	}
	shared->crowd_is_there = true;
	pause();
}

static pid_t start_crowd(void)
{
	pid_t crowd = child_start(hold_crowd, NULL);

	eventually(shared->crowd_is_there);
	return crowd;
}

START_TEST(nothing)
{
	start_node();
	start_measuring();
	sleep_ms(1000);
	report("nothing");
}
END_TEST

START_TEST(attaches)
{
	start_node();
	start_measuring();
	report(text("%.0f attaches a second", attach_each_millisecond(2000)));
}
END_TEST

START_TEST(status)
{
	start_node();
	start_crowd();
	start_measuring();
	for (int i = 0; i < 10; i++)
		shell("xportctl status >/dev/null");
	report(text("status with %d endpoints", CROWD));
}
END_TEST

START_TEST(exits)
{
	start_node();

	pid_t crowd = start_crowd();
	start_measuring();
	child_kill(crowd);
	eventually((sleep_ms(50), node_counter(node, "endpoints") == 2));
	report(text("%d endpoints ending at once", CROWD));
}
END_TEST

static void *map_gib(void)
{
	void *bytes = mmap(NULL, GIB(1), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(bytes != MAP_FAILED, "mmap: %m");
	return bytes;
}

static void send_gib(void *from)
{
	struct xport *ep = node_open(from, 0, NULL);
	struct xport_addr to = node_addr(node, OTHER_PORT);

	expect(xport_send(ep, &to, map_gib(), GIB(1), PATIENCE_MS), 0);
	expect(xport_flush(ep, &to, PATIENCE_MS), 0);
}

static void receive_gib(void *unused)
{
	struct xport *ep = node_open(node, OTHER_PORT, NULL);

	expect(xport_discard(ep, NULL, PATIENCE_MS), GIB(1));
	xport_close(ep);
}

/* From the first page that is populated until the last has been freed. */
START_TEST(large_message)
{
	start_node();

	struct node *from = _i ? node_start(node_new()) : node;
	start_measuring();

	pid_t receiver = child_start(receive_gib, NULL);
	child_wait(child_start(send_gib, from));
	child_wait(receiver);
	eventually((sleep_ms(50), node_counter(node, "endpoints") == 2));
	sleep_ms(500);
	report(_i ? "a 1 GiB message from another node" : "a 1 GiB message on this node");
}
END_TEST

START_TEST(stopped_keeper)
{
	start_node();

	pid_t keeper = node_keeper(node);
	require(keeper, "there is no keeper");
	start_measuring();
	kill(keeper, SIGSTOP);
	attach_each_millisecond(300);
	require(node_logged(node, "the keeper does not answer"), "it was never missed");
	report("a stopped keeper");
}
END_TEST

int main(int argc, char **argv)
{
	harness_add(nothing);
	harness_add(attaches);
	harness_add(status);
	harness_add(exits);
	harness_add_loop(large_message, 2);
	harness_add(stopped_keeper);
	return harness_run(argc, argv);
}
