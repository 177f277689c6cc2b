/* No limit on the daemon ends it, and no user can use up what the others need. */
#include "tests/e2e/harness/cgroup.h"
#include "tests/e2e/pair.h"

#include <fcntl.h>

enum { GREEDY = 60001, MODEST = 60002 };

static char zeros[MIB(130)];
static const struct xport_options patient = { sizeof(patient), .connect_timeout_ms = PATIENCE_MS };

struct deed {
	struct pair *pair;
	uid_t uid;
	size_t len;
	int result; /* the refusal that ended it */
	unsigned count;
};

static struct pair pair_for_everyone(enum way way)
{
	struct pair pair = pair_new(way);

	pair_set(&pair, "control.mode=0666");
	return pair;
}

/* Runs @body in a child, and returns the deed as the child left it. */
static struct deed *perform(void (*body)(void *deed), struct deed deed)
{
	struct deed *shared = shared_memory(sizeof(deed));

	*shared = deed;
	child_wait(child_start(body, shared));
	return shared;
}

static void exchange_messages(void *argument)
{
	struct deed *deed = argument;
	struct pair pair = *deed->pair;

	become_user(deed->uid);
	pair.addr.port = OTHER_PORT;
	pair.rx = node_open(pair.to, OTHER_PORT, NULL);
	pair.tx = node_open(pair.from, 0, NULL);
	pair_use_sizes(&pair, deed->len, deed->len);
	pair_pass(&pair, 20);
	xport_close(pair.tx);
	xport_close(pair.rx);
}

static void expect_service(struct pair *pair, uid_t uid, size_t len)
{
	perform(exchange_messages, (struct deed){ pair, uid, len });
}

/* Programs that each send a message to PORT and exit, until one is refused or @count have. */
static void flood(void *argument)
{
	struct deed *deed = argument;
	struct xport *ep;

	node_enter(deed->pair->from);
	become_user(deed->uid);
	for (unsigned most = deed->count, done = deed->count = 0; done < most && !deed->result;
	     done++) {
		if ((deed->result = xport_open(&ep, 0, &patient)))
			break;
		deed->result = xport_send(ep, &deed->pair->addr, zeros, deed->len, 2000);
		deed->count += !deed->result;
		xport_close(ep);
	}
}

static void expect_flood(struct xport *rx, const struct deed *deed)
{
	for (unsigned i = 0; i < deed->count; i++)
		expect(xport_recv(rx, NULL, zeros, deed->len, PATIENCE_MS), deed->len);
}

START_TEST(a_message_beyond_the_memory_limit_fails_with_the_cause)
{
	struct pair pair = pair_new(_i);

	node_limit_memory(pair.to, MIB(128));
	pair_connect(&pair);
	pair_use_sizes(&pair, MIB(8), MIB(16));
	pair_pass(&pair, 3);
	expect(xport_send(pair.tx, &pair.addr, zeros, MIB(130), PATIENCE_MS)
		       ?: xport_flush(pair.tx, &pair.addr, PATIENCE_MS),
	       _i == WAY_NETWORK ? -EMSGSIZE : -EDQUOT);
	expect(cgroup_oom_kills(pair.to), 0);
}
END_TEST

START_TEST(many_senders_to_a_stopped_receiver_wait_within_the_limit)
{
	struct pair pair = pair_for_everyone(WAY_NETWORK);

	node_limit_memory(pair.to, MIB(48));
	pair_start(&pair);
	pair.rx = node_open(pair.to, PORT, NULL);

	struct deed *deed = perform(flood, (struct deed){ &pair, 0, KIB(200), .count = 600 });
	expect(deed->result, 0);
	eventually(node_logged(pair.to, "user 0 is short of memory for receiving"));
	require(node_logged(pair.to, "the daemon's memory limit"), "the limit is not named");
	expect_service(&pair, MODEST, KIB(300));
	node_restart(pair.to, SIGKILL);
	expect_flood(pair.rx, deed);
	expect(cgroup_oom_kills(pair.to), 0);
}
END_TEST

START_TEST(attaches_are_refused_before_a_small_limit_is_reached)
{
	struct pair pair = pair_for_everyone(WAY_DAEMON);

	node_limit_memory(pair.to, MIB(12));
	pair_start(&pair);

	struct deed *deed = perform(flood, (struct deed){ &pair, GREEDY, 64, .count = 2000 });
	expect(deed->result, -ENOMEM);
	expect_service(&pair, MODEST, 64);
	expect_flood(node_open(pair.to, PORT, NULL), deed);
	expect(cgroup_oom_kills(pair.to), 0);
}
END_TEST

START_TEST(more_flows_than_their_receiver_can_hold_waiting_all_arrive)
{
	enum { PORTS = 1500 };
	struct pair pair = pair_new(WAY_NETWORK);

	node_limit_memory(pair.to, MIB(12));
	pair_start(&pair);
	pair.tx = node_open(pair.from, 0, &pair.tx_options);
	for (int port = PORT; port < PORT + PORTS; port++) {
		pair.addr.port = (uint16_t)port;
		send_text(pair.tx, &pair.addr, "waits");
	}
	eventually(node_logged(pair.to, "short of waiting flows"));
	ck_assert_uint_lt(node_counter(pair.to, "flows_waiting"), PORTS);
	for (pair.addr.port = PORT; pair.addr.port < PORT + PORTS - 1; pair.addr.port++)
		expect(xport_reset(pair.tx, &pair.addr), 0);
	xport_close(pair.tx);
	eventually(node_counter(pair.to, "flows_waiting") == 1);
	expect_text(node_open(pair.to, pair.addr.port, NULL), "waits");
}
END_TEST

START_TEST(a_limit_that_is_lowered_holds_without_a_restart)
{
	struct pair pair = pair_new(WAY_NETWORK);

	node_limit_memory(pair.to, GIB(1));
	pair_start(&pair);
	node_change_memory_limit(pair.to, MIB(64));
	sleep_ms(1100);
	pair_connect(&pair);
	expect(xport_send(pair.tx, &pair.addr, zeros, MIB(70), PATIENCE_MS), 0);
	expect(xport_flush(pair.tx, &pair.addr, PATIENCE_MS), -EMSGSIZE);
}
END_TEST

/* Plain files stand in for the second version of control groups, which few test hosts delegate. */
START_TEST(the_lower_of_memory_max_and_memory_high_counts)
{
	static const char *const limits[][2] = { { "67108864", "max" },
						 { "1073741824", "67108864" } };
	struct node *node = node_new();

	node->wrapper = text("unshare -m sh -c 'mount -t tmpfs none /sys/fs/cgroup && echo %s "
			     ">/sys/fs/cgroup/memory.max && "
			     "echo %s >/sys/fs/cgroup/memory.high && exec \"$@\"' sh",
			     limits[_i][0], limits[_i][1]);
	require(node_logged(node_start(node), "a memory limit of 64 MiB"),
		"the limit was not found");
}
END_TEST

/* Writing to the file is all that prompts the daemon to read it. It then finds a named pipe, and
 * waits there as it would for a lock in the kernel. */
START_TEST(a_new_limit_is_read_unasked_and_holds_up_no_message)
{
	struct pair pair = pair_new(WAY_DAEMON);
	int pipe;

	shell("mkdir group && echo max >group/memory.high");
	pair.to->wrapper = "unshare -m sh -c 'mount --bind group /sys/fs/cgroup && exec \"$@\"' sh";
	pair_connect(&pair);
	shell("mkfifo group/memory.max && echo max >group/memory.high");
	eventually((pipe = open("group/memory.max", O_WRONLY | O_NONBLOCK | O_CLOEXEC)) >= 0);
	pair_pass(&pair, 10);
	shell("echo 67108864 >limit && mv limit group/memory.max");
	dprintf(pipe, "67108864\n");
	close(pipe);
	eventually(strstr(node_shell(pair.to, "xportctl stats --prometheus"),
			  text("node_send_limit_bytes %d\n", (int)MIB(15))));
}
END_TEST

START_TEST(a_user_leaves_some_of_the_daemons_mappings_for_others)
{
	struct pair pair = pair_for_everyone(WAY_DAEMON);

	/* Only this daemon is shown the lower limit. */
	shell("echo 200 >count");
	pair.to->wrapper = "unshare -m sh -c 'mount --bind count /proc/sys/vm/max_map_count && "
			   "exec \"$@\"' sh";
	pair_start(&pair);
	expect(perform(flood, (struct deed){ &pair, GREEDY, 64, .count = 100 })->result, -ENOMEM);
	require(node_logged(pair.to, "vm.max_map_count"), "the limit is not named");
	expect_service(&pair, MODEST, 64);
}
END_TEST

START_TEST(a_user_who_takes_every_descriptor_leaves_some_for_others)
{
	struct pair pair = pair_for_everyone(WAY_DAEMON);

	pair.to->wrapper = "prlimit --nofile=256";
	pair_start(&pair);

	struct deed *deed = perform(flood, (struct deed){ &pair, GREEDY, 64, .count = 256 });
	expect(deed->result, -ENFILE);
	require(node_logged(pair.to, "limit on open files"), "the limit is not named");
	expect_service(&pair, MODEST, 64);

	/* However many do so, root is answered. */
	for (uid_t uid = MODEST; uid < MODEST + 8; uid++)
		expect(perform(flood, (struct deed){ &pair, uid, 64, .count = 256 })->result,
		       -ENFILE);
	ck_assert_uint_gt(node_counter(pair.to, "endpoints"), deed->count);
}
END_TEST

START_TEST(two_users_who_take_every_descriptor_leave_some_for_a_third)
{
	struct pair pair = pair_for_everyone(WAY_DAEMON);

	pair.to->wrapper = "prlimit --nofile=512";
	pair_start(&pair);
	for (uid_t uid = GREEDY - 1; uid <= GREEDY; uid++)
		expect(perform(flood, (struct deed){ &pair, uid, 64, .count = 512 })->result,
		       -ENFILE);
	expect_service(&pair, MODEST, 64);
}
END_TEST

static void sit_on_port(void *argument)
{
	struct deed *deed = argument;

	become_user(deed->uid);
	node_open(deed->pair->to, PORT, NULL);
	deed->count = 1;
	pause();
}

START_TEST(unread_messages_of_another_user_do_not_stall_the_receivers_other_jobs)
{
	static const struct {
		const char *setting;
		size_t len, own_len;
	} cases[] = { { "quota.memory=32MiB", KIB(400), MIB(6) }, { "quota.flows=64", 64, 64 } };
	struct pair pair = pair_for_everyone(WAY_NETWORK);
	struct deed *sitter = shared_memory(sizeof(*sitter));

	node_set(pair.to, "%s", cases[_i].setting);
	pair_start(&pair);
	*sitter = (struct deed){ &pair, MODEST };
	child_start(sit_on_port, sitter);
	eventually(sitter->count);
	expect(perform(flood, (struct deed){ &pair, GREEDY, cases[_i].len, .count = 100 })->result,
	       0);
	eventually(node_logged(pair.to, text("messages from user %d wait", GREEDY)));
	expect_service(&pair, MODEST, cases[_i].own_len);
}
END_TEST

static void send_one(void *argument)
{
	struct deed *deed = argument;

	become_user(deed->uid);

	struct xport *ep = node_open(deed->pair->from, 0, NULL);
	expect(xport_send(ep, &deed->pair->addr, zeros, deed->len, PATIENCE_MS), 0);
	expect(xport_flush(ep, &deed->pair->addr, PATIENCE_MS), 0);
}

START_TEST(a_sender_that_holds_its_share_keeps_no_other_from_the_port)
{
	struct pair pair = pair_for_everyone(WAY_NETWORK);

	node_set(pair.to, "quota.memory=32MiB");
	pair_start(&pair);
	pair.rx = node_open(pair.to, PORT, NULL);

	struct deed *deed = perform(flood, (struct deed){ &pair, GREEDY, KIB(400), .count = 100 });
	eventually(node_logged(pair.to, text("messages from user %d wait", GREEDY)));
	perform(send_one, (struct deed){ &pair, MODEST, deed->len });
	deed->count++;
	expect_flood(pair.rx, deed);

	/* Its share does not lower the size of one message. */
	eventually((expect_silence(pair.rx), !node_counter(pair.to, "flows_in")));
	perform(send_one, (struct deed){ &pair, GREEDY, MIB(20) });
}
END_TEST

int main(int argc, char **argv)
{
	harness_need_root();
	if (cgroup_can_limit_memory()) {
		add_each_way(a_message_beyond_the_memory_limit_fails_with_the_cause);
		harness_add(many_senders_to_a_stopped_receiver_wait_within_the_limit);
		harness_add(attaches_are_refused_before_a_small_limit_is_reached);
		harness_add(more_flows_than_their_receiver_can_hold_waiting_all_arrive);
		harness_add(a_limit_that_is_lowered_holds_without_a_restart);
	} else {
		puts("skipped in part: no control group can be given a memory limit here");
	}
	if (!shell_status("grep -q ^0:: /proc/self/cgroup && unshare -m true")) {
		harness_add_loop(the_lower_of_memory_max_and_memory_high_counts, 2);
		harness_add(a_new_limit_is_read_unasked_and_holds_up_no_message);
		harness_add(a_user_leaves_some_of_the_daemons_mappings_for_others);
	}
	harness_add(a_user_who_takes_every_descriptor_leaves_some_for_others);
	harness_add(two_users_who_take_every_descriptor_leave_some_for_a_third);
	harness_add_loop(unread_messages_of_another_user_do_not_stall_the_receivers_other_jobs, 2);
	harness_add(a_sender_that_holds_its_share_keeps_no_other_from_the_port);
	return harness_run(argc, argv);
}
