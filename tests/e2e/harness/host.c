/* The namespaces have no names, so they vanish with the test's last process. */
#include "tests/e2e/harness/harness.h"

#include <fcntl.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Not a node: only the namespace that holds the bridge. */
static struct node hub = { .netns = -1, .socket = "" };

static int current_netns(void)
{
	int netns = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);

	require(netns >= 0, "network namespace: %m");
	return netns;
}

static void enter_netns(int netns)
{
	require(setns(netns, CLONE_NEWNET) == 0, "setns: %m");
}

static int new_netns(void)
{
	AUTO_CLOSE int home = current_netns();

	require(unshare(CLONE_NEWNET) == 0, "unshare: %m");
	int netns = current_netns();
	enter_netns(home);
	return netns;
}

void node_enter_network(const struct node *node)
{
	if (node->netns >= 0)
		enter_netns(node->netns);
}

void node_enter(const struct node *node)
{
	node_enter_network(node);
	setenv("XPORT_SOCKET", node->socket, 1);
}

char *node_shell(const struct node *node, const char *format, ...)
{
	AUTO_CLOSE int home = current_netns();
	AUTO_FREE char *command = NULL;
	va_list arguments;

	va_start(arguments, format);
	require(vasprintf(&command, format, arguments) >= 0, "out of memory");
	va_end(arguments);
	if (node->netns >= 0)
		enter_netns(node->netns);

	char *output = shell("export XPORT_SOCKET='%s'; %s", node->socket, command);
	if (node->netns >= 0)
		enter_netns(home);
	return output;
}

static void add_veth(const struct node *a, const char *at_a, const struct node *b, const char *at_b)
{
	node_shell(a, "ip link add %s up type veth peer name %s netns /proc/%d/fd/%d", at_a, at_b,
		   getpid(), b->netns);
	node_shell(b, "ip link set %s up", at_b);
}

void node_wire(const struct node *a, const struct node *b, const char *interface)
{
	add_veth(a, interface, b, interface);
}

struct node *node_new_host(void)
{
	struct node *node = node_new();

	if (hub.netns < 0) {
		hub.netns = new_netns();
		node_shell(&hub, "ip link add switch up type bridge");
	}
	node->netns = new_netns();
	node->address = text("10.77.0%s", strrchr(node->address, '.'));
	/* What the service gets on a stock kernel, where root could have more. */
	node_set(node, "net.socket_buffer=208KiB");
	add_veth(node, "wire", &hub, node->name);
	node_shell(&hub, "ip link set %s master switch mtu 9000", node->name);
	node_shell(node, "ip link set lo up && ip addr add %s/24 dev wire", node->address);
	eventually(strstr(node_shell(node, "ip link show wire"), "state UP") &&
		   strstr(node_shell(&hub, "bridge link show dev %s", node->name), "forwarding"));
	return node;
}

void node_drop(const struct node *node, const char *match)
{
	/* A veth passes 64 KiB bursts whole; without offloads it carries single frames. */
	node_shell(&hub, "ethtool -K %s tso off tx-udp-segmentation off", node->name);
	node_shell(node,
		   "nft 'table netdev faults; delete table netdev faults; table netdev faults { "
		   "chain in { type filter hook ingress device wire priority 0; %s }; }'",
		   match ? text("%s counter drop;", match) : "");
}

void node_lose(const struct node *node, unsigned percent)
{
	node_drop(node, percent ? text("meta protocol ip numgen random mod 100 <= %u", percent - 1)
				: NULL);
}
