#include "tests/net/wire.h"

#include <fcntl.h>
#include <json-c/json.h>
#include <linux/if_packet.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <string.h>

enum { IP_PROTOCOL_OFFSET = 14 + 9 };

struct tap *tap_open(const struct node *node)
{
	AUTO_CLOSE int home = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
	struct tap *tap = shared_memory(sizeof(*tap));

	node_shell(node, "ethtool -K wire tx-udp-segmentation off");
	node_drop(node, NULL);
	expect(setns(node->netns, CLONE_NEWNET), 0);

	struct sockaddr_ll wire = { .sll_family = AF_PACKET,
				    .sll_protocol = htons(ETH_P_ALL),
				    .sll_ifindex = (int)if_nametoindex("wire") };
	tap->fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
	expect(setsockopt(tap->fd, SOL_SOCKET, SO_RCVBUFFORCE, &(int){ MIB(16) }, sizeof(int)), 0);
	expect(bind(tap->fd, (struct sockaddr *)&wire, sizeof(wire)), 0);
	expect(setns(home, CLONE_NEWNET), 0);
	return tap;
}

size_t tap_read(struct tap *tap)
{
	size_t outgoing = 0;

	while (tap->count < TAP_FRAMES_MAX) {
		struct captured *frame = &tap->frames[tap->count];
		struct sockaddr_ll link = { 0 };
		ssize_t len = recvfrom(tap->fd, frame->bytes, FRAME_MAX, MSG_DONTWAIT,
				       (struct sockaddr *)&link, &(socklen_t){ sizeof(link) });

		if (len < 0)
			break;
		frame->len = len;
		frame->outgoing = link.sll_pkttype == PACKET_OUTGOING;
		tap->count += link.sll_protocol == htons(ETH_P_IP) &&
			      frame->bytes[IP_PROTOCOL_OFFSET] == IPPROTO_UDP;
	}
	for (size_t i = 0; i < tap->count; i++)
		outgoing += tap->frames[i].outgoing;
	return outgoing;
}

void tap_send(const struct tap *tap, const struct captured *frame)
{
	struct captured copy = *frame;

	memset(copy.bytes + UDP_PAYLOAD_OFFSET - 2, 0, 2);
	expect(send(tap->fd, copy.bytes, copy.len, 0), (int64_t)copy.len);
}

void wire_add(const struct node *a, const struct node *b, const char *interface, unsigned subnet)
{
	const struct node *ends[] = { a, b };

	node_wire(a, b, interface);
	for (size_t i = 0; i < COUNT_OF(ends); i++) {
		node_shell(ends[i], "ip addr add 10.%u.0%s/24 dev %s", subnet,
			   strrchr(ends[i]->address, '.'), interface);
		eventually(strstr(node_shell(ends[i], "ip link show %s", interface), "state UP"));
	}
}

void wire_cut(const struct node *node, const char *interface, bool cut)
{
	if (cut)
		node_shell(
			node,
			"nft 'table netdev cut_%s { chain in { type filter hook ingress device %s "
			"priority 0; meta protocol ip drop; }; }'",
			interface, interface);
	else
		node_shell(node, "nft delete table netdev cut_%s", interface);
}

uint64_t wire_bytes(const struct node *node, const char *interface, const char *direction)
{
	return strtoull(node_shell(node, "ip -s link show %s | awk 'NR == %d { print $1 }'",
				   interface, strcmp(direction, "rx") ? 6 : 4),
			NULL, 10);
}

static void route_through(struct node *node, const struct node *router, const char *interface,
			  unsigned subnet)
{
	wire_add(node, router, interface, subnet);
	node->address = text("10.%u.0%s", subnet, strrchr(node->address, '.'));
	node_shell(node, "ip addr flush dev wire && ip route add default via 10.%u.0%s", subnet,
		   strrchr(router->address, '.'));
	/* So that the router is given single frames, as a real one is. */
	node_shell(node, "ethtool -K %s tso off tx-udp-segmentation off", interface);
}

struct bottleneck bottleneck_new(unsigned rate_mbit, unsigned queue_bytes)
{
	struct bottleneck made;

	made.from = node_new_host();
	made.to = node_new_host();
	made.router = node_new_host();
	route_through(made.from, made.router, "wide", 81);
	route_through(made.to, made.router, "narrow", 82);
	node_shell(made.router,
		   "echo 1 >/proc/sys/net/ipv4/ip_forward && "
		   "tc qdisc add dev narrow root tbf rate %umbit burst %u limit %u",
		   rate_mbit, MAX(rate_mbit * 32, 2 * FRAME_MAX), queue_bytes);
	node_start(made.from);
	node_start(made.to);
	return made;
}

uint64_t bottleneck_count(const struct bottleneck *bottleneck, const char *name)
{
	json_object *qdiscs = json_tokener_parse(
		node_shell(bottleneck->router, "tc -s -j qdisc show dev narrow"));
	json_object *value;

	expect(json_pointer_getf(qdiscs, &value, "/0/%s", name), 0);
	uint64_t count = json_object_get_uint64(value);
	json_object_put(qdiscs);
	return count;
}
