/* xportd as an operator meets it: the command line, signals, reload and the keeper. */
#include "tests/e2e/harness/harness.h"

#include <signal.h>
#include <string.h>
#include <sysexits.h>

enum { PORT = 7000 };

static const struct {
	const char *arguments;
	int status;
	const char *output;
} commands[] = {
	{ "--version", 0, "xportd " XPORT_VERSION },
	{ "--help", 0, "Examples:" },
	{ "--bogus", EX_USAGE, "--help" },
	{ "-i a/b", EX_USAGE, "--instance: \"a/b\" is not" },
	{ "-i lab --print-config", 0, "\nkey_file = /etc/xportd@lab.key\n" },
	{ "-i lab -o net.key_file=/a --print-config", 0, "\nkey_file = /a\n" },
	{ "--keeper", EX_USAGE, "needs one listening socket" },
	{ "--unit xportd.service", EX_USAGE, "--unit needs --prepare" },
	{ "stray", EX_USAGE, "unexpected argument \"stray\"" },
	{ "-o net.port=1 -o net.port=2 --print-config", 0, "\nport = 2\n" },
	{ "-o net.port=0 --print-config", EX_CONFIG, "-o: net.port: \"0\" is out of range" },
	{ "-o net.port=0", EX_CONFIG, "net.port" },
	{ "-c absent --check", EX_CONFIG, "absent: No such file" },
	{ "-o net.key_file=exposed --check", EX_CONFIG, "exposed: others can read" },
	{ "-o net.key_file=exposed", EX_CONFIG, "exposed: others can read" },
	{ "-o net.key_file=absent --check", EX_CONFIG, "absent: No such file" },
	{ "-o net.key_file=absent", EX_CONFIG, "absent: No such file" },
	{ "-o net.key_file=dangling --check", EX_CONFIG, "dangling: a symbolic link that leads" },
	{ "-o net.key_file=/dev/null --check", 0, "" },
	{ "-o net.key_file=/dev/null -o net.exclude=lo,eht0 --check", 0,
	  "net.exclude: \"eht0\" matches no interface" },
};

START_TEST(each_command_line_has_its_status_and_words)
{
	shell("xportctl keygen - >exposed && chmod 644 exposed && ln -s absent dangling");
	expect(shell_status("xportd -c /dev/null %s >out.log 2>&1", commands[_i].arguments),
	       commands[_i].status);
	ck_assert_ptr_nonnull(strstr(shell("cat out.log"), commands[_i].output));
}
END_TEST

START_TEST(a_second_daemon_is_refused_and_disturbs_nothing)
{
	struct node *node = node_start(node_new());

	node_enter(node);
	expect(shell_status("xportd -c /dev/null -o net.key_file=/dev/null 2>second.log"), 1);
	ck_assert_ptr_nonnull(strstr(shell("cat second.log"), text("process %d", node->pid)));
	checked_transfer(node, node, (struct checked_stream){ 1, 0, 1000, 0 }, 100);
}
END_TEST

START_TEST(the_descriptor_limit_is_raised)
{
	struct node *node = node_new();

	node->wrapper = "prlimit --nofile=64:1000";
	node_start(node);
	ck_assert_str_eq(shell("prlimit --pid %d --nofile -o SOFT --noheadings --raw", node->pid),
			 "1000\n");
}
END_TEST

START_TEST(boost_counts_for_a_session_of_its_own_and_leaves_another_alone)
{
	const char *before = shell("cat /proc/self/autogroup");
	struct node *node = node_new();

	node->wrapper = _i ? "setsid" : NULL;
	node_set(node, "daemon.boost=7");
	node_start(node);
	ck_assert_str_eq(strstr(shell("cat /proc/%d/autogroup", node->pid), "nice"),
			 _i ? "nice -7\n" : strstr(before, "nice"));
}
END_TEST

static void reload(const struct node *node, const char *settings, const char *outcome)
{
	shell("printf '%s' >x.conf; : >'%s'", settings, node->log);
	kill(node->pid, SIGHUP);
	eventually(node_logged(node, outcome));
}

START_TEST(a_reload_applies_a_good_file_and_ignores_a_bad_one)
{
	struct node *node = node_new();
	struct xport *first, *second;

	shell(": >x.conf");
	node->wrapper = "sh -c 'exec \"$0\" \"$@\" -c x.conf'";
	node_enter(node_start(node));
	reload(node, "control.mode = 600\nquota.endpoints = 1\nnet.drivers = udp", "reloaded");
	ck_assert(node_logged(node, "net.drivers has changed, and needs a restart"));
	reload(node, "control.mode = 666\nquota.endpoints = many", "the old settings stay");
	ck_assert(node_logged(node, "x.conf:2: quota.endpoints"));
	shell("chmod 644 key");
	reload(node, "control.mode = 666", "the old settings stay");
	ck_assert_str_eq(shell("stat -c %%a '%s'", node->socket), "600\n");
	expect(xport_open(&first, 0, NULL), 0);
	ck_assert_int_lt(xport_open(&second, 0, NULL), 0);
	xport_close(first);
}
END_TEST

/* The sender has exited, and nobody has bound the port yet. */
static void leave_messages(const struct node *from, const struct node *to,
			   struct checked_stream stream)
{
	struct xport *ep = node_open(from, 0, NULL);
	struct xport_addr address = node_addr(to, PORT);

	checked_send(&stream, ep, &address, 10);
	xport_close(ep);
}

START_TEST(a_stop_waits_for_delivery_and_takes_the_keeper_along)
{
	struct node *from = node_new(), *to = node_start(node_new());
	struct checked_stream stream = { 2, 0, 1000, 0 };

	node_set(from, "daemon.drain_timeout=1min");
	leave_messages(node_start(from), to, stream);
	kill(from->pid, SIGUSR1);
	eventually(node_logged(from, "stopping"));
	child_wait(receiver_start(to, PORT, stream, 10));
	child_wait(from->pid);
	from->pid = 0;
	ck_assert(node_logged(from, "everything delivered"));
	eventually(!node_keeper(from));
}
END_TEST

START_TEST(a_stop_logs_what_it_gives_up)
{
	struct node *node = node_new();

	node_set(node, "daemon.drain_timeout=50ms");
	leave_messages(node_start(node), node, (struct checked_stream){ 3, 100, 100, 0 });
	kill(node->pid, SIGUSR1);
	child_wait(node->pid);
	node->pid = 0;
	ck_assert(node_logged(node, "port 7000") && node_logged(node, "bytes undelivered"));
}
END_TEST

START_TEST(messages_outlive_the_keeper_and_then_the_daemon)
{
	struct node *node = node_start(node_new());
	struct checked_stream stream = { 4, 0, 1000, 0 };
	pid_t keeper = node_keeper(node);

	leave_messages(node, node, stream);
	ck_assert_int_ne(keeper, 0);
	kill(keeper, SIGKILL);
	eventually(node_logged(node, "starting another"));
	xport_close(node_open(node, 0, NULL)); /* waits until the new one is filled */
	node_restart(node, SIGKILL);
	child_wait(receiver_start(node, PORT, stream, 10));
}
END_TEST

int main(int argc, char **argv)
{
	harness_add_loop(each_command_line_has_its_status_and_words, COUNT_OF(commands));
	harness_add(a_second_daemon_is_refused_and_disturbs_nothing);
	harness_add(the_descriptor_limit_is_raised);
	if (!geteuid() && !shell_status("grep -qs nice /proc/self/autogroup"))
		harness_add_loop(boost_counts_for_a_session_of_its_own_and_leaves_another_alone, 2);
	harness_add(a_reload_applies_a_good_file_and_ignores_a_bad_one);
	harness_add(a_stop_waits_for_delivery_and_takes_the_keeper_along);
	harness_add(a_stop_logs_what_it_gives_up);
	harness_add(messages_outlive_the_keeper_and_then_the_daemon);
	return harness_run(argc, argv);
}
