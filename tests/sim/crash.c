/* sim-crash FIRST COUNT [every]: runs that many seeds of real daemons and clients. Each seed makes
 * up some local and remote flows, and crashes a daemon at some of its stores to the ledger. With
 * "every", a seed is run once for each store instead. Every message must arrive whole, once and in
 * order, no call may fail, and nothing may be left in a ledger at the end. */
#include "libclient/xport.h"
#include "tests/sim/daemon.h"
#include "tests/sim/tripwire.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum {
	SENDERS_MAX = 5,
	RECEIVERS = 3,
	FIRST_PORT = 7000,
	MESSAGE_BYTES_MAX = 300000,
	SKIPPED = 77
};

#define PATIENCE_NS SEC(20)

struct label {
	uint32_t sender, number;
};

struct receiver {
	struct node *node;
	struct xport *ep;
	uint64_t opens_ns, reads_ns;
	uint32_t awaited;
};

struct sender {
	struct node *node;
	struct xport *ep;
	struct xport_addr to;
	uint64_t sends_ns, pause_ns;
	uint32_t count, len_max;
	bool flushes; /* else it closes with its messages still on their way */
	bool is_done;
	uint32_t sent, received;
};

static struct world *world;
static struct receiver receivers[RECEIVERS];
static struct sender senders[SENDERS_MAX];
static unsigned sender_count;
static uint64_t progress_ns; /* when a message was last sent or received, or a port closed */

static size_t fill(uint8_t *message, struct label label)
{
	uint64_t hash = (label.number + 1) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
	size_t len = sizeof(label) + hash % senders[label.sender].len_max;

	memcpy(message, &label, sizeof(label));
	for (size_t i = sizeof(label); i < len; i++)
		message[i] = (uint8_t)(hash + i + i / 251);
	return len;
}

static struct xport *open_on(const struct node *node, uint16_t port)
{
	struct xport_options options = XPORT_OPTIONS_INIT;
	struct xport *ep;

	options.socket_path = daemon_socket(node);

	int error = xport_open(&ep, port, &options);
	if (error)
		world_fail(world, "open: %s", xport_strerror(error));
	return ep;
}

static void make_up_flows(void)
{
	for (struct receiver *receiver = receivers; receiver < receivers + RECEIVERS; receiver++) {
		receiver->node = &world->nodes[world_below(world, world->node_count)];
		receiver->opens_ns = world->now_ns + world_between(world, 1, MSEC(3));
		receiver->reads_ns = receiver->opens_ns + world_between(world, 1, MSEC(10));
	}
	sender_count = 1 + world_below(world, SENDERS_MAX);
	for (struct sender *sender = senders; sender < senders + sender_count; sender++) {
		unsigned to = world_below(world, RECEIVERS);

		sender->node = &world->nodes[world_below(world, world->node_count)];
		sender->to.port = FIRST_PORT + to;
		memcpy(sender->to.node, &receivers[to].node->ports[0].rail.info.ip,
		       sizeof(sender->to.node));
		sender->len_max = world_between(world, 1, MESSAGE_BYTES_MAX);
		sender->count = world_between(
			world, 1, MIN(200, 2 + 2 * MESSAGE_BYTES_MAX / sender->len_max));
		sender->pause_ns = world_between(world, 1, USEC(200));
		sender->flushes = world_chance(world, 0.5);
		receivers[to].awaited += sender->count;
	}
}

static void send_some(struct sender *sender)
{
	static uint8_t message[sizeof(struct label) + MESSAGE_BYTES_MAX];
	int error = 0;

	sender->ep = sender->ep ?: open_on(sender->node, 0);
	while (!error && sender->sent < sender->count && sender->sends_ns <= world->now_ns) {
		size_t len = fill(message, (struct label){ sender - senders, sender->sent });

		error = xport_send(sender->ep, &sender->to, message, len, 0);
		sender->sent += !error;
		progress_ns = error ? progress_ns : world->now_ns;
		if (sender->pause_ns > USEC(10))
			sender->sends_ns = world->now_ns + sender->pause_ns;
	}
	if (!error && sender->sent == sender->count && sender->flushes)
		error = xport_flush(sender->ep, NULL, 0);
	if (error && error != -EAGAIN)
		world_fail(world, "sender %td: %s", sender - senders, xport_strerror(error));
	sender->is_done = !error && sender->sent == sender->count;
	if (sender->is_done)
		xport_close(sender->ep);
}

static void receive_some(struct receiver *receiver)
{
	static uint8_t message[sizeof(struct label) + MESSAGE_BYTES_MAX], wanted[sizeof(message)];
	struct label label;
	ssize_t len = -EAGAIN;

	receiver->ep = receiver->ep ?: open_on(receiver->node, FIRST_PORT + receiver - receivers);
	while (receiver->reads_ns <= world->now_ns &&
	       (len = xport_recv(receiver->ep, NULL, message, sizeof(message), 0)) >= 0) {
		progress_ns = world->now_ns;
		memcpy(&label, message, sizeof(label));
		REQUIRE(world, receiver->awaited-- && label.sender < sender_count);
		REQUIRE(world, label.number == senders[label.sender].received++);
		REQUIRE(world, (size_t)len == fill(wanted, label) && !memcmp(message, wanted, len));
	}
	if (len != -EAGAIN)
		world_fail(world, "receiver %td: %s", receiver - receivers,
			   xport_strerror((int)len));
}

/* Returns whether any has more to do. */
static bool run_clients(void)
{
	bool is_busy = false;

	for (struct receiver *receiver = receivers; receiver < receivers + RECEIVERS; receiver++) {
		if (receiver->opens_ns <= world->now_ns)
			receive_some(receiver);
		is_busy |= receiver->awaited || !receiver->ep;
	}
	for (struct sender *sender = senders; sender < senders + sender_count; sender++) {
		if (!sender->is_done)
			send_some(sender);
		is_busy |= !sender->is_done;
	}
	return is_busy;
}

static void print_senders(void)
{
	for (const struct sender *sender = senders; sender < senders + sender_count; sender++)
		fprintf(stderr, "node %u to node %u port %u: %u of %u sent, %u received; %s\n",
			sender->node->index + 1,
			receivers[sender->to.port - FIRST_PORT].node->index + 1, sender->to.port,
			sender->sent, sender->count, sender->received,
			!sender->is_done  ? "open"
			: sender->flushes ? "flushed and closed"
					  : "closed");
}

/* In ever longer steps, so that a long wait costs little. */
static void pass_time(const char *awaited)
{
	uint64_t waited_ns = world->now_ns - progress_ns;

	if (waited_ns > PATIENCE_NS) {
		print_senders();
		world_fail(world, "%s, after %u crashes", awaited, daemons_crash_count());
	}
	daemons_run(USEC(50) + waited_ns / 8);
}

static int run_world(uint64_t seed, struct crash_plan plan)
{
	world = daemons_open(seed, plan);
	if (!world)
		return SKIPPED;
	world->nodes[0].ports[0].wire.loss = world->nodes[1].ports[0].wire.loss =
		0.1 * (double)world_below(world, 2);
	make_up_flows();
	daemons_run(0);
	progress_ns = world->now_ns;
	while (run_clients())
		pass_time("messages are missing");
	/* A repeat would come now. */
	daemons_run(MSEC(20));
	run_clients();
	for (struct receiver *receiver = receivers; receiver < receivers + RECEIVERS; receiver++)
		xport_close(receiver->ep);
	progress_ns = world->now_ns;
	while (daemon_leftovers(world->nodes) || daemon_leftovers(world->nodes + 1))
		pass_time("a ledger is not empty");
	return 0;
}

static struct totals {
	uint64_t stores; /* in the last run */
	uint64_t crashes;
} * totals;

static int run_in_child(uint64_t seed, struct crash_plan plan)
{
	pid_t child = fork();
	int status;

	if (!child) {
		int result = run_world(seed, plan);

		totals->stores = tripwire_count();
		totals->crashes += daemons_crash_count();
		_exit(result);
	}
	waitpid(child, &status, 0);
	if (WIFEXITED(status))
		return WEXITSTATUS(status);
	fprintf(stderr, "seed %" PRIu64 ", first crash at store %" PRIu64 ": %s\n", seed,
		plan.first_store, strsignal(WTERMSIG(status)));
	return 1;
}

static int run_seed(uint64_t seed, bool at_every_store)
{
	if (!at_every_store)
		return run_in_child(seed, (struct crash_plan){ 1 + seed * 7919 % 1000, 12 });

	int result = run_in_child(seed, (struct crash_plan){ 0 });

	for (uint64_t store = totals->stores; store && !result; store--)
		result = run_in_child(seed, (struct crash_plan){ store });
	return result;
}

int main(int argc, char **argv)
{
	char folder[] = "/tmp/xport-sim-XXXXXX";
	int result = 0;

	if (argc != 3 && (argc != 4 || strcmp(argv[3], "every") != 0)) {
		fputs("usage: sim-crash FIRST COUNT [every]\n", stderr);
		return 2;
	}
	uint64_t first = strtoull(argv[1], NULL, 10), count = strtoull(argv[2], NULL, 10);

	totals = mmap(NULL, sizeof(*totals), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	if (totals == MAP_FAILED || !mkdtemp(folder) || chdir(folder)) {
		perror("sim-crash");
		return 1;
	}
	for (uint64_t seed = first; seed < first + count && !result; seed++)
		result = run_seed(seed, argc == 4);
	unlink("node1");
	unlink("node2");
	rmdir(folder);
	if (!result)
		printf("%" PRIu64 " seeds passed, with %" PRIu64 " crashes\n", count,
		       totals->crashes);
	return result ?: !totals->crashes;
}
