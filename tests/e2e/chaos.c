/* Checked streams run while daemons and clients are killed and stopped at seeded random moments.
 * It goes on until $XPORT_CHAOS_SECONDS (20), $XPORT_CHAOS_DAEMON_KILLS and
 * $XPORT_CHAOS_CLIENT_KILLS are all reached. $XPORT_TEST_SEED repeats the choices of a run. */
#include "tests/e2e/pair.h"

#include <inttypes.h>
#include <stdatomic.h>

enum { EPOCHS_MAX = 1 << 16, LEN_MAX = 300000, NODES = 2 };
enum role { SENDER, RECEIVER, ROLES, NOBODY = ROLES };

/* An epoch is one flow: it ends when its sender dies or resets. */
struct epoch {
	_Atomic uint64_t sent, received;
	uint64_t receiver_life; /* of the receiver that last counted a message */
	atomic_bool failed;
};

struct lane {
	const struct node *node[ROLES];
	uint16_t port;
	size_t max_len;
	enum role mortal;
	pid_t pid[ROLES];
	_Atomic uint64_t lives[ROLES], epoch_count, messages;
	atomic_bool ending;
	struct epoch epochs[EPOCHS_MAX];
};

struct label {
	uint64_t epoch, number;
};

struct footprint {
	size_t daemon_fds, keeper_fds, memfds;
	uint64_t shared_kib;
};

enum { LANES = 12 };
static struct lane *lanes;
static struct node *nodes[NODES];
static uint64_t dice, daemon_kills, client_kills;
static struct {
	struct label label;
	char body[LEN_MAX];
} message;

static uint64_t roll(uint64_t sides)
{
	return seeded_below(&dice, sides);
}

static struct checked_stream stream_at(const struct lane *lane, struct label label)
{
	return (struct checked_stream){ label.epoch * LANES + lane->port, 0, lane->max_len,
					label.number };
}

/* Returns the flow's failure, or 0 once the lane has ended with all delivered. */
static int send_epoch(struct lane *lane, struct xport *ep, const struct xport_addr *to)
{
	message.label = (struct label){ lane->epoch_count++, 0 };
	require(message.label.epoch < EPOCHS_MAX, "too many epochs");
	while (!lane->ending) {
		struct checked_stream stream = stream_at(lane, message.label);
		size_t len = sizeof(message.label) + checked_fill(&stream, message.body);
		int r = xport_send(ep, to, &message, len, PATIENCE_MS);

		if (r)
			return r;
		lane->epochs[message.label.epoch].sent = ++message.label.number;
		/* Pauses leave the cores to the others, and let everyone fall asleep. */
		if (!roll(100))
			sleep_ms(roll(20));
	}
	return xport_flush(ep, to, PATIENCE_MS);
}

static void run_sender(void *argument)
{
	struct lane *lane = argument;
	struct xport_options patient = { .connect_timeout_ms = PATIENCE_MS };
	struct xport *ep = node_open(lane->node[SENDER], 0, &patient);
	struct xport_addr to = node_addr(lane->node[RECEIVER], lane->port);

	for (int r; (r = send_epoch(lane, ep, &to));) {
		require(r == -ECONNRESET && lane->mortal == RECEIVER, "a send to %u gave %s",
			lane->port, strerrorname_np(-r));
		lane->epochs[message.label.epoch].failed = true;
		expect(xport_reset(ep, &to), 0);
	}
	/* The receiver's death may be reported yet, so stay to hear of it. */
	while (!flow_state(ep, &to).error)
		sleep_ms(10);
	lane->epochs[message.label.epoch].failed = true;
	pause();
}

/* Each receiver that was killed may have taken one message that it had no time to count. */
static uint64_t uncounted(const struct lane *lane, const struct epoch *epoch)
{
	return lane->lives[RECEIVER] - MAX(epoch->receiver_life, 1);
}

static void run_receiver(void *argument)
{
	struct lane *lane = argument;
	struct xport *ep = node_open(lane->node[RECEIVER], lane->port, NULL);

	for (uint64_t newest = 0;; lane->messages++) {
		ssize_t len = xport_recv(ep, NULL, &message, sizeof(message), -1);
		struct label label = message.label;

		require(len >= (ssize_t)sizeof(label) && label.epoch < lane->epoch_count,
			"a receive on %u gave %zd", lane->port, len);

		struct checked_stream stream = stream_at(lane, label);
		struct epoch *epoch = &lane->epochs[label.epoch];
		checked_accept(&stream, message.body, len - sizeof(label));
		require(label.number - epoch->received <= uncounted(lane, epoch),
			"%u got message %" PRIu64 " instead of %" PRIu64, lane->port, label.number,
			epoch->received);
		require(lane->mortal == SENDER || label.epoch >= newest, "an old flow came late");
		newest = label.epoch;
		epoch->received = label.number + 1;
		epoch->receiver_life = lane->lives[RECEIVER];
	}
}

static void revive(struct lane *lane, enum role role)
{
	lane->lives[role]++;
	lane->pid[role] = child_start(role == SENDER ? run_sender : run_receiver, lane);
}

/* Every mix of local or remote, small or large, and who gets killed. */
static void start_lanes(void)
{
	lanes = shared_memory(LANES * sizeof(*lanes));
	for (size_t i = 0; i < LANES; i++) {
		struct lane *lane = &lanes[i];

		lane->port = PORT + i;
		lane->mortal = i % 3;
		lane->max_len = i / 3 % 2 ? LEN_MAX : 300;
		lane->node[SENDER] = nodes[i % NODES];
		lane->node[RECEIVER] = nodes[(i + i / 6) % NODES];
		revive(lane, RECEIVER);
		revive(lane, SENDER);
	}
}

static void await_progress(void)
{
	for (size_t i = 0; i < LANES; i++) {
		uint64_t before = lanes[i].messages;

		eventually(lanes[i].messages > before);
	}
}

static void kill_a_client(void)
{
	struct lane *lane = &lanes[roll(LANES)];

	if (lane->mortal == NOBODY)
		return;
	child_kill(lane->pid[lane->mortal]);
	revive(lane, lane->mortal);
	client_kills++;
}

/* The new daemon is not awaited, so the next kill may find it starting. */
static void kill_a_daemon(void)
{
	struct node *node = nodes[roll(NODES)];

	node_kill(node);
	sleep_ms(roll(2) * roll(20));
	node_spawn(node);
	daemon_kills++;
}

static void restart_a_daemon(void)
{
	struct node *node = nodes[roll(NODES)];

	node_shell(node, "xportctl stats");
	node_restart(node, SIGTERM);
}

static void strike(void)
{
	uint64_t choice = roll(200);

	if (choice == 0)
		restart_a_daemon();
	else if (choice <= 13)
		kill_a_daemon();
	else
		kill_a_client();
	usleep(roll(8000));
}

static void stop_someone(void)
{
	pid_t stopped = roll(4) ? lanes[roll(LANES)].pid[roll(ROLES)] : nodes[roll(NODES)]->pid;

	child_pause(stopped);
	sleep_ms(roll(30));
	child_resume(stopped);
}

static bool all_arrived(const struct lane *lane)
{
	for (uint64_t i = 0; i < lane->epoch_count; i++) {
		const struct epoch *epoch = &lane->epochs[i];

		if (!epoch->failed && epoch->received + uncounted(lane, epoch) < epoch->sent)
			return false;
	}
	return true;
}

static uint64_t end_lanes(void)
{
	uint64_t messages = 0;

	for (size_t i = 0; i < LANES; i++)
		lanes[i].ending = true;
	for (struct lane *lane = lanes; lane < lanes + LANES; lane++) {
		eventually(all_arrived(lane));
		child_kill(lane->pid[SENDER]);
		eventually(all_arrived(lane));
		messages += lane->messages;
	}
	/* Messages whose sender died before it could count them must not wait for a dead port. */
	sleep_ms(500);
	for (size_t i = 0; i < LANES; i++)
		child_kill(lanes[i].pid[RECEIVER]);
	return messages;
}

static struct footprint footprint_of(const struct node *node)
{
	return (struct footprint){ process_fd_count(node->pid), process_fd_count(node_keeper(node)),
				   process_memfd_count(node->pid),
				   process_status(node->pid, "RssShmem") };
}

static void await_baseline(const struct node *node, struct footprint baseline)
{
	eventually(footprint_of(node).daemon_fds <= baseline.daemon_fds);
	eventually(footprint_of(node).keeper_fds <= baseline.keeper_fds);
	eventually(footprint_of(node).memfds <= baseline.memfds);
	/* The ledger keeps the pages that it has used. */
	eventually(footprint_of(node).shared_kib <= baseline.shared_kib + 512);
}

static bool has_had_enough(uint64_t began)
{
	return now_ms() - began >= 1000 * number_from_env("XPORT_CHAOS_SECONDS", 20) &&
	       daemon_kills >= number_from_env("XPORT_CHAOS_DAEMON_KILLS", 10) &&
	       client_kills >= number_from_env("XPORT_CHAOS_CLIENT_KILLS", 100);
}

START_TEST(nothing_is_lost_and_nothing_leaks)
{
	struct pair pair = pair_started(WAY_NETWORK);
	struct footprint baseline[NODES];

	dice = number_from_env("XPORT_TEST_SEED", now_ms());
	fprintf(stderr, "XPORT_TEST_SEED=%" PRIu64 "\n", dice);
	nodes[0] = pair.from;
	nodes[1] = pair.to;
	for (size_t i = 0; i < NODES; i++) {
		eventually(process_is_asleep(node_keeper(nodes[i])));
		baseline[i] = footprint_of(nodes[i]);
	}
	start_lanes();
	for (uint64_t began = now_ms(); !has_had_enough(began);) {
		harness_allow(180);
		await_progress();
		for (int i = 0; i < 100; i++)
			(roll(10) ? strike : stop_someone)();
	}
	/* A new daemon would hide what the old one leaked. */
	for (int i = 0; i < 200; i++) {
		kill_a_client();
		usleep(roll(4000));
	}
	await_progress();

	uint64_t messages = end_lanes();
	for (size_t i = 0; i < NODES; i++)
		await_baseline(nodes[i], baseline[i]);
	fprintf(stderr,
		"%" PRIu64 " messages, %" PRIu64 " daemon kills, %" PRIu64 " client kills\n",
		messages, daemon_kills, client_kills);
}
END_TEST

int main(int argc, char **argv)
{
	harness_add(nothing_is_lost_and_nothing_leaks);
	return harness_run(argc, argv);
}
