/* sim-crash FIRST COUNT [every]: runs that many seeds of real daemons and clients. Each seed makes
 * up some local and remote flows, or a feed if it is even, and crashes a daemon at some of its
 * stores to the ledger. With "every", a seed is run once for each store instead. No call may fail,
 * and nothing may be left in a ledger at the end. */
#include "tests/sim/crash_feed.h"
#include "tests/sim/crash_flows.h"
#include "tests/sim/tripwire.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum { SKIPPED = 77 };

/* A subscriber whose farewell was lost in a crash is kept for net.peer_timeout. */
#define PATIENCE_NS SEC(45)

static struct world *world;
static const struct clients_script *script;
static uint64_t progress_ns;

/* In ever longer steps, so that a long wait costs little. */
static void pass_time(const char *awaited)
{
	static uint64_t steps;

	if (steps != *script->steps)
		progress_ns = world->now_ns;
	steps = *script->steps;

	uint64_t waited_ns = world->now_ns - progress_ns;
	if (waited_ns > PATIENCE_NS) {
		script->print();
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
	script = seed % 2 ? &crash_flows : &crash_feed;
	script->make_up(world);
	daemons_run(0);
	progress_ns = world->now_ns;
	while (script->run())
		pass_time("messages are missing");
	/* A repeat would come now. */
	daemons_run(MSEC(20));
	script->run();
	script->close();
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
