#include "proto/control.h"
#include "tests/e2e/harness/harness.h"

#include <fcntl.h>
#include <json-c/json.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { NODES_MAX = 250, PORT_FIRST = 12000, PORT_COUNT = 20000 };

static struct node nodes[NODES_MAX];
static size_t node_count;

/* Tests that run side by side differ in it, and it is below the ports that the kernel picks. */
uint16_t node_udp_port(void)
{
	static uint16_t port;

	if (!port)
		port = (uint16_t)(PORT_FIRST + getpid() % PORT_COUNT);
	return port;
}

void node_set(struct node *node, const char *format, ...)
{
	char setting[PATH_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(setting, sizeof(setting), format, arguments);
	va_end(arguments);
	require(node->setting_count < NODE_SETTINGS_MAX, "too many settings");
	node->settings[node->setting_count++] = text("%s", setting);
}

struct node *node_new(void)
{
	AUTO_FREE char *folder = getcwd(NULL, 0);

	require(node_count < NODES_MAX, "too many nodes");
	struct node *node = &nodes[node_count++];
	node->name = text("node%zu", node_count);
	node->address = text("127.0.0.%zu", node_count);
	node->socket = text("%s/%s/xportd.sock", folder, node->name);
	node->log = text("%s/%s.log", folder, node->name);
	node->netns = -1;
	expect(mkdir(node->name, 0755), 0);
	if (access("key", F_OK) < 0)
		shell("xportctl keygen key 2>&1");
	node_set(node, "net.key_file=%s/key", folder);
	node_set(node, "net.port=%u", node_udp_port());
	return node;
}

struct launch {
	const struct node *node;
	const char *argv[2 * NODE_SETTINGS_MAX + 8];
};

/* It must not allocate: AddressSanitizer's heap stays locked if another thread was in it. */
static void exec_daemon(void *argument)
{
	const struct launch *launch = argument;
	int log = open(launch->node->log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);

	node_enter_network(launch->node);
	require(dup2(log, STDOUT_FILENO) >= 0 && dup2(log, STDERR_FILENO) >= 0, "log: %m");
	execv("/bin/sh", (char **)launch->argv);
	fail_now("sh: %m");
}

void node_spawn(struct node *node)
{
	const char *script = text("export XPORT_SOCKET='%s'; exec %s xportd -c /dev/null \"$@\"",
				  node->socket, node->wrapper ?: "");
	struct launch launch = { node, { "sh", "-c", script, "sh" } };
	size_t argc = 4;

	require(!node->pid, "%s is running already", node->name);
	if (node->netns < 0) {
		launch.argv[argc++] = "-o";
		launch.argv[argc++] = text("net.listen=%s", node->address);
	}
	for (size_t i = 0; i < node->setting_count; i++) {
		launch.argv[argc++] = "-o";
		launch.argv[argc++] = node->settings[i];
	}
	node->pid = child_start(exec_daemon, &launch);
}

/* Connecting proves nothing: the keeper holds the listening socket too. */
static bool answers(const struct node *node)
{
	AUTO_CLOSE int report = control_query(node->socket, "", 0, 1000);

	require(child_is_running(node->pid), "%s did not start", node->name);
	return report >= 0;
}

struct node *node_start(struct node *node)
{
	node_spawn(node);
	eventually(answers(node));
	return node;
}

void node_stop(struct node *node)
{
	require(node->pid, "%s is not running", node->name);
	/* A later SIGCONT could cancel the stop that LeakSanitizer waits for at the exit. */
	kill(node->pid, SIGCONT);
	kill(node->pid, SIGTERM);

	int status = child_status(node->pid);
	require(!status, "%s ended with status %d", node->name, status);
	node->pid = 0;
}

void node_kill(struct node *node)
{
	require(node->pid && child_is_running(node->pid), "%s is not running", node->name);
	child_kill(node->pid);
	node->pid = 0;
}

void node_restart(struct node *node, int signal)
{
	if (signal == SIGKILL)
		node_kill(node);
	else
		node_stop(node);
	node_start(node);
}

/* A keeper is an orphan, and so the supervisor's child, with its daemon's environment. */
pid_t node_keeper(const struct node *node)
{
	pid_t orphans[NODES_MAX];
	size_t count = process_children(getppid(), orphans, NODES_MAX);

	for (size_t i = 0; i < count; i++)
		if (orphans[i] != getpid() &&
		    !shell_status("grep -qszxF 'XPORT_SOCKET=%s' /proc/%d/environ", node->socket,
				  orphans[i]))
			return orphans[i];
	return 0;
}

void node_lose_state(struct node *node)
{
	if (node->pid)
		node_kill(node);

	pid_t keeper = node_keeper(node);
	if (!keeper)
		return;
	kill(keeper, SIGKILL);
	eventually(kill(keeper, 0) < 0);
}

void nodes_finish(void)
{
	for (size_t i = 0; i < node_count; i++)
		if (nodes[i].pid)
			node_stop(&nodes[i]);
}

struct xport *node_open(const struct node *node, uint16_t port, const struct xport_options *options)
{
	struct xport_options chosen = XPORT_OPTIONS_INIT;
	struct xport *ep;

	if (options)
		chosen = *options;
	chosen.size = sizeof(chosen);
	chosen.socket_path = node->socket;
	expect(xport_open(&ep, port, &chosen), 0);
	return ep;
}

struct xport_addr node_addr(const struct node *node, uint16_t port)
{
	char written[XPORT_ADDR_TEXT_MAX];
	struct xport_addr addr;

	snprintf(written, sizeof(written), strchr(node->address, ':') ? "[%s]:%u" : "%s:%u",
		 node->address, port);
	expect(xport_addr_parse(&addr, written), 0);
	return addr;
}

uint64_t node_counter(const struct node *node, const char *name)
{
	json_object *stats = json_tokener_parse(node_shell(node, "xportctl stats --json"));
	json_object *counter = json_object_object_get(stats, name);

	require(counter, "%s has no counter %s", node->name, name);
	uint64_t value = json_object_get_uint64(counter);
	json_object_put(stats);
	return value;
}

bool node_logged(const struct node *node, const char *words)
{
	return strstr(shell("cat '%s'", node->log), words);
}
