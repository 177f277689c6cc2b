/* usage: soak [SECONDS [SEED]]
 *
 * Three users share two nodes whose daemons have a memory limit. One is modest, and only times
 * round trips. The other two stream to readers that stop, and start senders that exit at once,
 * while the daemons die. Every message that a send accepted must arrive, whole, once and in order,
 * and nothing may be killed for lack of memory. In a run of a minute or more, no round trip of the
 * modest user may take over 50 ms, except across a restart. */
#include "shm/clock.h"
#include "tests/e2e/harness/cgroup.h"
#include "tests/e2e/harness/harness.h"

#include <inttypes.h>
#include <stdatomic.h>

enum { MODEST_UID = 61001, FIRST_GREEDY_UID, GREEDY_USERS = 2 };
enum { NODES = 2, READERS = NODES * GREEDY_USERS, ECHO_PORT = 7000, FIRST_READER_PORT };
enum { ACCOUNTS = 8192, SENDERS_MAX = 24, TICK_MS = 10, SEND_TIMEOUT_MS = 300, LONG_RUN_S = 60 };
#define MEMORY_LIMIT MIB(256)
#define MESSAGE_BYTES_MAX MIB(4)
#define ROUND_TRIP_MAX_NS MSEC(50)

/* One sender's messages. It is used again once they have all been read. */
struct account {
	uint64_t seed;
	_Atomic uint64_t accepted, received;
	bool has_sender;
};

struct header {
	uint64_t account, number;
};

static struct {
	struct account accounts[ACCOUNTS];
	_Atomic uint64_t messages, bytes, refusals, round_trips, worst_ns, over_limit;
	atomic_uint restart_phase; /* odd during a restart */
	atomic_uint ready;
	atomic_bool is_over;
} * shared;

static struct node *nodes[NODES];
static uint64_t seconds = 6, seed = 1;
static uint8_t buffer[MESSAGE_BYTES_MAX];

static void echo(void *node)
{
	become_user(MODEST_UID);

	struct xport *ep = node_open(node, ECHO_PORT, NULL);
	for (shared->ready++;;) {
		struct xport_addr from;
		ssize_t len = xport_recv(ep, &from, buffer, sizeof(buffer), -1);

		require(len >= 0, "the echo's receive gave %zd", len);
		expect(xport_send(ep, &from, buffer, (size_t)len, PATIENCE_MS), 0);
	}
}

/* Said at once and with its time, so that it can be matched with what else the machine did. */
static void note_stall(const struct node *node, uint64_t began_ns, uint64_t took_ns)
{
	shared->over_limit++;
	fprintf(stderr, "a round trip to %s, begun at %.3f s of uptime, took %.1f ms\n", node->name,
		(double)began_ns / 1e9, (double)took_ns / 1e6);
}

/* The first round trip to a node after a restart is part of it: the link must come up again. */
static void time_round_trips(void *unused)
{
	struct checked_stream sent = { seed, 8, KIB(4) }, received = sent;
	unsigned settled_in[NODES] = { 1, 1 };

	become_user(MODEST_UID);

	struct xport *ep = node_open(nodes[0], 0, NULL);
	shared->ready++;
	for (size_t turn = 0; !shared->is_over; turn++, sleep_ms(1)) {
		struct xport_addr to = node_addr(nodes[turn % NODES], ECHO_PORT);
		unsigned phase = shared->restart_phase;
		uint64_t began_ns = clock_now_ns();

		checked_send(&sent, ep, &to, 1);
		checked_recv(&received, ep, 1);

		uint64_t took_ns = clock_now_ns() - began_ns;
		if (phase % 2 == 0 && phase == shared->restart_phase &&
		    phase == settled_in[turn % NODES]) {
			shared->round_trips++;
			if (took_ns > ROUND_TRIP_MAX_NS)
				note_stall(nodes[turn % NODES], began_ns, took_ns);
			shared->worst_ns = MAX(shared->worst_ns, took_ns);
		}
		settled_in[turn % NODES] = phase;
	}
}

/* Mostly small, and now and then up to the largest. */
static size_t length_of(const struct account *account, uint64_t number)
{
	uint64_t state = account->seed + number;
	uint64_t ceiling = seeded_below(&state, 8) ? KIB(16) : MESSAGE_BYTES_MAX;

	return sizeof(struct header) +
	       seeded_below(&state, (ceiling >> seeded_below(&state, 8)) - sizeof(struct header));
}

static struct xport_addr address_of(size_t reader)
{
	return node_addr(nodes[reader % NODES], (uint16_t)(FIRST_READER_PORT + reader));
}

static void read_for_ever(void *argument)
{
	size_t reader = *(size_t *)argument;
	struct header header;

	become_user((uid_t)(FIRST_GREEDY_UID + reader / NODES));

	struct xport *ep = node_open(nodes[reader % NODES], address_of(reader).port, NULL);
	for (shared->ready++;;) {
		ssize_t len = xport_recv(ep, NULL, buffer, sizeof(buffer), -1);

		require(len >= (ssize_t)sizeof(header), "a receive gave %zd", len);
		memcpy(&header, buffer, sizeof(header));
		require(header.account < ACCOUNTS, "a message from nobody");

		struct account *account = &shared->accounts[header.account];
		expect(header.number, account->received);
		expect(len, length_of(account, header.number));
		require(pattern_matches(buffer + sizeof(header), (size_t)len - sizeof(header),
					account->seed + header.number),
			"a message was changed");
		shared->messages++;
		shared->bytes += (uint64_t)len;
		account->received++;
	}
}

/* These say that a limit was met, and that the message was not taken. */
static bool is_refusal(int r)
{
	bool refused = r == -EAGAIN || r == -EDQUOT || r == -EUSERS || r == -ENOMEM ||
		       r == -ENFILE || r == -ENOBUFS;

	require(refused || !r, "a sender got: %s", xport_strerror(r));
	shared->refusals += refused;
	return refused;
}

/* It never flushes. One in sixteen stays long enough to earn a fast box and fill its queue. */
static void send_and_exit(void *argument)
{
	struct account *account = argument;
	struct xport_options options = XPORT_OPTIONS_INIT;
	uint64_t state = ~account->seed;
	uint64_t count = 1 + seeded_below(&state, seeded_below(&state, 16) ? 8 : 400);
	struct xport_addr to = address_of(seeded_below(&state, READERS));
	struct header header = { (uint64_t)(account - shared->accounts) };
	struct xport *ep;

	options.socket_path = nodes[seeded_below(&state, NODES)]->socket;
	become_user((uid_t)(FIRST_GREEDY_UID + seeded_below(&state, GREEDY_USERS)));
	if (is_refusal(xport_open(&ep, 0, &options)))
		return;
	for (; header.number < count && !shared->is_over; account->accepted = ++header.number) {
		size_t len = length_of(account, header.number);

		memcpy(buffer, &header, sizeof(header));
		pattern_fill(buffer + sizeof(header), len - sizeof(header),
			     account->seed + header.number);
		if (is_refusal(xport_send(ep, &to, buffer, len, SEND_TIMEOUT_MS)))
			break;
	}
	if (seeded_below(&state, 2))
		xport_close(ep);
	_exit(EXIT_SUCCESS);
}

struct driver {
	uint64_t state;
	struct {
		pid_t pid;
		struct account *account;
	} senders[SENDERS_MAX];
	struct {
		pid_t pid;
		bool is_stopped;
		uint64_t change_ms;
	} readers[READERS];
	size_t next_account;
	uint64_t restart_ms, senders_started, stops;
};

static bool is_settled(const struct account *account)
{
	return !account->has_sender && account->received == account->accepted;
}

static size_t unsettled_count(void)
{
	size_t count = 0;

	for (size_t i = 0; i < ACCOUNTS; i++)
		count += !is_settled(&shared->accounts[i]);
	return count;
}

/* Returns a free place, or SENDERS_MAX. */
static size_t collect_senders(struct driver *driver)
{
	size_t place = SENDERS_MAX;

	for (size_t i = 0; i < SENDERS_MAX; i++) {
		if (driver->senders[i].pid && child_is_running(driver->senders[i].pid))
			continue;
		if (driver->senders[i].pid) {
			child_wait(driver->senders[i].pid);
			driver->senders[i].account->has_sender = false;
		}
		driver->senders[i].pid = 0;
		place = i;
	}
	return place;
}

static void start_sender(struct driver *driver)
{
	struct account *account = &shared->accounts[driver->next_account++ % ACCOUNTS];
	size_t place = collect_senders(driver);

	if (place == SENDERS_MAX || !is_settled(account))
		return;
	account->seed = seeded_next(&driver->state);
	account->accepted = account->received = 0;
	account->has_sender = true;
	driver->senders[place].account = account;
	driver->senders[place].pid = child_start(send_and_exit, account);
	driver->senders_started++;
}

/* In a long run a stop may outlast the ten seconds for which messages wait for a port. */
static uint64_t next_time_ms(struct driver *driver)
{
	return now_ms() + seeded_below(&driver->state, MIN(seconds * 400, 20000));
}

static void stop_or_resume_readers(struct driver *driver)
{
	for (size_t i = 0; i < READERS; i++) {
		if (now_ms() < driver->readers[i].change_ms)
			continue;
		driver->readers[i].is_stopped ^= true;
		driver->stops += driver->readers[i].is_stopped;
		(driver->readers[i].is_stopped ? child_pause
					       : child_resume)(driver->readers[i].pid);
		driver->readers[i].change_ms = next_time_ms(driver);
	}
}

static void restart_a_daemon(struct driver *driver)
{
	struct node *node = nodes[seeded_below(&driver->state, NODES)];

	shared->restart_phase++;
	node_restart(node, seeded_below(&driver->state, 4) ? SIGKILL : SIGTERM);
	shared->restart_phase++;
	driver->restart_ms = next_time_ms(driver);
}

static void drive(struct driver *driver)
{
	uint64_t end_ms = now_ms() + seconds * 1000;

	driver->restart_ms = next_time_ms(driver);
	for (; now_ms() < end_ms; sleep_ms(TICK_MS)) {
		for (size_t i = 0; i < NODES; i++)
			require(child_is_running(nodes[i]->pid), "%s died", nodes[i]->name);
		start_sender(driver);
		stop_or_resume_readers(driver);
		if (now_ms() >= driver->restart_ms)
			restart_a_daemon(driver);
	}
	shared->is_over = true;
	for (size_t i = 0; i < READERS; i++)
		child_resume(driver->readers[i].pid);
}

START_TEST(a_shared_node_loses_nothing)
{
	struct driver driver = { .state = seed };

	harness_allow((unsigned)seconds + 180);
	shared = shared_memory(sizeof(*shared));
	for (size_t i = 0; i < NODES; i++) {
		nodes[i] = node_new();
		node_set(nodes[i], "control.mode=0666");
		node_limit_memory(nodes[i], MEMORY_LIMIT);
		child_start(echo, node_start(nodes[i]));
	}
	for (size_t i = 0; i < READERS; i++) {
		driver.readers[i].pid = child_start(read_for_ever, &i);
		driver.readers[i].change_ms = next_time_ms(&driver);
	}

	pid_t modest = child_start(time_round_trips, NULL);
	eventually(shared->ready == NODES + READERS + 1);
	drive(&driver);
	child_wait(modest);
	eventually((collect_senders(&driver), unsettled_count() == 0));
	printf("seed %" PRIu64 ", %" PRIu64 " s: %" PRIu64 " messages (%" PRIu64 " MiB) of %" PRIu64
	       " senders all arrived; %" PRIu64 " refusals, %" PRIu64 " stops, %u restarts\n"
	       "the modest user's worst of %" PRIu64 " round trips: %.1f ms; %" PRIu64
	       " over 50 ms\n",
	       seed, seconds, shared->messages, shared->bytes >> 20, driver.senders_started,
	       shared->refusals, driver.stops, shared->restart_phase / 2, shared->round_trips,
	       (double)shared->worst_ns / 1e6, shared->over_limit);
	fflush(stdout);
	for (size_t i = 0; i < NODES; i++)
		expect(cgroup_oom_kills(nodes[i]), 0);
	require(shared->messages && shared->round_trips && shared->restart_phase && driver.stops,
		"the run was too short to show anything");
	require(seconds < LONG_RUN_S || !shared->over_limit, "the modest user was stalled");
}
END_TEST

int main(int argc, char **argv)
{
	harness_need_root();
	harness_need(cgroup_can_limit_memory(), "the memory controller");
	if (argc > 1)
		seconds = strtoull(argv[1], NULL, 0);
	if (argc > 2)
		seed = strtoull(argv[2], NULL, 0);
	if (!seconds || argc > 3) {
		fputs("usage: soak [SECONDS [SEED]]\n", stderr);
		return 2;
	}
	harness_add(a_shared_node_loses_nothing);
	return harness_run(1, argv);
}
