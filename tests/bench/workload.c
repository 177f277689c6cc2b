/* Runs one side's ranks of one workload over the wire that it is linked with, once to warm up and
 * once timed. All ranks are on one machine, so they share a clock and a file of results. */
#include "tests/bench/worker.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { WARM_UP_SHARE = 4, NAP_US = 100, PAGE = 4096 };

struct tally {
	atomic_uint arrivals, meetings;
	_Atomic uint64_t met_ns;
	atomic_flag busy; /* guards the rest */
	uint64_t messages, done_ns;
	struct histogram delays;
};

static const struct pattern {
	const char *name;
	void (*play)(struct worker *worker);
} patterns[] = {
	{ "round-trips", play_round_trips }, { "requests", play_requests },
	{ "fan-out", play_fan_out },	     { "fan-in", play_fan_in },
	{ "exchange", play_exchange },
};

static struct party party;
static struct wire wire;
static struct tally *tally;

void *party_share(const char *name, size_t size)
{
	AUTO_CLOSE int fd = open(name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

	MUST(fd >= 0 && !ftruncate(fd, (off_t)size));
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);
	MUST(memory != MAP_FAILED);
	return memory;
}

/* Those who wait sleep, or a crowd of them would take the cores from the last one at work. */
void party_meet(void)
{
	const struct timespec nap = { 0, USEC(NAP_US) };
	unsigned meeting = tally->meetings;

	if (++tally->arrivals % party.ranks == 0) {
		tally->met_ns = now_ns();
		tally->meetings++;
		syscall(SYS_futex, &tally->meetings, FUTEX_WAKE, INT_MAX);
	}
	while (tally->meetings == meeting) {
		if (wire.progress)
			wire.progress();
		syscall(SYS_futex, &tally->meetings, FUTEX_WAIT, meeting,
			wire.progress ? &nap : NULL);
	}
}

static char *new_buffer(char filler)
{
	size_t size = roundup(party.size + STAMP_LEN, PAGE);
	char *buffer = aligned_alloc(PAGE, size);

	MUST(buffer);
	return memset(buffer, filler, size);
}

static void add_to_tally(const struct worker *worker, uint64_t done_ns)
{
	while (atomic_flag_test_and_set(&tally->busy))
		usleep(NAP_US);
	tally->messages += worker->messages;
	tally->done_ns = MAX(tally->done_ns, done_ns);
	tally->delays.count += worker->delays.count;
	tally->delays.max_ns = MAX(tally->delays.max_ns, worker->delays.max_ns);
	for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
		tally->delays.buckets[i] += worker->delays.buckets[i];
	atomic_flag_clear(&tally->busy);
}

static void print_figures(const struct plan *plan, unsigned messages_to_a_sample)
{
	double per_ns = (double)tally->messages / (double)(tally->done_ns - plan->start_ns);
	double ns_per_us = 1e3 * messages_to_a_sample;

	printf("million_s %g gb_s %g mean_us %g p50_us %g p99_us %g p999_us %g\n", per_ns * 1e3,
	       per_ns * (double)party.size, 1e-3 / per_ns,
	       (double)histogram_percentile(&tally->delays, 0.5) / ns_per_us,
	       (double)histogram_percentile(&tally->delays, 0.99) / ns_per_us,
	       (double)histogram_percentile(&tally->delays, 0.999) / ns_per_us);
	fflush(stdout);
}

static void play_for(const struct pattern *pattern, struct worker *workers, uint64_t duration_ns)
{
	workers->messages = 0;
	memset(&workers->delays, 0, sizeof(workers->delays));
	party_meet();
	for (unsigned i = 0; i < workers->plan.threads; i++) {
		/* A schedule begins only once all have had time to wake. */
		workers[i].plan.start_ns = tally->met_ns + (workers->plan.rate ? MSEC(10) : 0);
		workers[i].plan.end_ns = workers[i].plan.start_ns + duration_ns;
	}
	pattern->play(workers);
}

static void be_rank(const struct pattern *pattern)
{
	struct plan plan = {
		.rate = setting_number("RATE"),
		.window = setting_number("WINDOW"),
		.threads = setting_number("THREADS"),
		.thorough = setting_number("THOROUGH"),
	};
	struct worker *workers = zeroed(plan.threads, sizeof(*workers));

	prctl(PR_SET_TIMERSLACK, 1);
	wire = wire_open(&party);
	for (unsigned i = 0; i < plan.threads; i++)
		workers[i] = (struct worker){ wire,
					      party,
					      plan,
					      party.rank + (int)i * party.ranks,
					      .out = new_buffer(FILLER),
					      .in = new_buffer(0) };
	play_for(pattern, workers, setting_number("DURATION_NS") / WARM_UP_SHARE);
	play_for(pattern, workers, setting_number("DURATION_NS"));
	add_to_tally(workers, now_ns());
	party_meet();
	if (!party.rank)
		print_figures(&workers->plan, pattern->play == play_round_trips ? plan.window : 1);
	if (wire.close)
		wire.close();
	_exit(0);
}

int main(void)
{
	int side = (int)setting_number(getenv("SIDE") ? "SIDE" : "OMPI_COMM_WORLD_RANK"), status;
	const struct pattern *pattern = patterns;

	while (strcmp(pattern->name, setting("PATTERN")) != 0)
		MUST(++pattern < patterns + COUNT_OF(patterns));
	party = (struct party){
		.ranks = (int)setting_number("RANKS"),
		.all_to_all = pattern->play == play_exchange,
		.hosts = { setting("HOST0"), setting("HOST1") },
		.port = (int)setting_number("PORT"),
		.size = setting_number("SIZE"),
		.variant = setting("VARIANT"),
	};
	MUST(party.ranks >= 2 && party.ranks * setting_number("THREADS") <= RANKS_MAX);
	tally = party_share("tally", sizeof(*tally));
	for (party.rank = 0; party.rank < party.ranks; party.rank++) {
		if (party_side(&party, party.rank) != side)
			continue;
		/* MPI wants the very process that it launched. */
		if (party.ranks == 2 || (!fork() && !prctl(PR_SET_PDEATHSIG, SIGKILL)))
			be_rank(pattern);
	}
	while (wait(&status) > 0)
		MUST(status == 0);
	return 0;
}
