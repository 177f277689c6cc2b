/* Packet sizes, addresses and offloads on one wire, and what `xportctl ping` says of it. */
#include "proto/packet.h"
#include "tests/net/pump.h"
#include "tests/net/status.h"
#include "tests/net/wire.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define HOME_PATH "/peers/0/paths/0"

enum { V4_HEADERS_LEN = 28 };

static const struct checked_stream mixed = { .seed = 1, .max_len = KIB(256) };

static struct node *host_with_mtu(unsigned mtu)
{
	struct node *node = node_new_host();

	node_shell(node, "ip link set wire mtu %u", mtu);
	return node;
}

static void expect_ping(const struct node *node, const char *host, int code, const char *words)
{
	const char *said = node_shell(node, "xportctl ping %s 2>&1; echo \"exit $?\"", host);

	require(strstr(said, words) && strstr(said, text("exit %d", code)), "ping said: %s", said);
}

START_TEST(jumbo_frames_are_used_where_the_path_has_them)
{
	struct node *a = node_start(host_with_mtu(9000)), *b = node_start(host_with_mtu(9000));

	expect_ping(a, b->address, 0, "reachable");
	ck_assert_uint_eq(status_number(a, HOME_PATH "/packet_size"), 9000 - V4_HEADERS_LEN);
	checked_transfer(a, b, (struct checked_stream){ 1, MIB(1), MIB(1), 0 }, 16);
	ck_assert_uint_gt(node_counter(b, "udp_bytes_received"),
			  4000 * node_counter(b, "udp_packets_received"));
}
END_TEST

START_TEST(a_smaller_mtu_on_the_way_is_found_and_named)
{
	struct node *a = node_start(host_with_mtu(9000)), *b = node_start(host_with_mtu(9000));

	node_drop(b, "ip length > 1500");
	expect_ping(a, b->address, 0, "MTU too small");
	ck_assert_uint_eq(status_number(a, HOME_PATH "/packet_size"), 1500 - V4_HEADERS_LEN);
	checked_transfer(a, b, mixed, 200);
}
END_TEST

START_TEST(an_mtu_that_shrinks_in_silence_loses_nothing)
{
	unsigned before = _i ? 9000 : 1500, after = _i ? 1500 : 1300;
	struct node *a = node_start(host_with_mtu(before)), *b = node_start(host_with_mtu(before));
	struct pump *pump = pump_start(a, b, KIB(1), KIB(64));

	eventually(status_number(a, HOME_PATH "/packet_size") == before - V4_HEADERS_LEN);
	pump_advance(pump, MIB(1));
	node_drop(b, text("ip length > %u", after));
	pump_advance(pump, MIB(16));
	pump_finish(pump);
	eventually(status_is(a, HOME_PATH "/verdict", "mtu_too_small"));
	ck_assert_uint_le(status_number(a, HOME_PATH "/packet_size"), after - V4_HEADERS_LEN);
}
END_TEST

START_TEST(an_interface_may_change_its_mtu_under_load)
{
	struct node *a = node_start(host_with_mtu(9000)), *b = node_start(host_with_mtu(9000));
	struct pump *pump = pump_start(a, b, KIB(1), KIB(64));

	pump_advance(pump, MIB(16));
	node_shell(a, "ip link set wire mtu 1400");
	eventually(status_number(a, "/rails/device=wire/packet_max") == 1400 - V4_HEADERS_LEN);
	pump_advance(pump, MIB(16));
	pump_finish(pump);
}
END_TEST

START_TEST(ping_follows_a_path_that_dies_and_returns)
{
	struct node *a = node_start(node_new_host()), *b = node_new_host();

	expect_ping(a, b->address, 1, "silent");
	node_start(b);
	expect_ping(a, b->address, 0, "reachable");
	ck_assert_uint_gt(status_number(a, HOME_PATH "/rtt_ns"), 0);
	wire_cut(b, "wire", true);
	expect_ping(a, b->address, 1, "silent");
	wire_cut(b, "wire", false);
	expect_ping(a, b->address, 0, "reachable");
}
END_TEST

/* Stands in for a later release: a greeting begins with its version and session in every one. */
static void answer_as_next_version(void *node)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(node_udp_port()) };
	socklen_t address_len = sizeof(address);
	uint8_t packet[PACKET_MAX], *greeting = packet + HEADER_LEN;

	node_enter(node);
	int fd = socket(AF_INET, SOCK_DGRAM, 0);
	expect(bind(fd, (struct sockaddr *)&address, address_len), 0);
	while (recvfrom(fd, packet, sizeof(packet), 0, (struct sockaddr *)&address, &address_len) >
	       0) {
		header_write(packet, &(struct header){ .type = PACKET_CLEAR_WELCOME,
						       .session = wire_load(greeting + 2, 4) });
		wire_store(greeting, PROTOCOL_VERSION + 1, 2);
		sendto(fd, packet, HEADER_LEN + 64, 0, (struct sockaddr *)&address, address_len);
	}
}

START_TEST(ping_names_a_version_mismatch)
{
	struct node *a = node_new_host(), *b = node_new_host();

	node_set(a, "net.security=none");
	child_start(answer_as_next_version, b);
	eventually(*node_shell(b, "ss -Hlun"));
	expect_ping(node_start(a), b->address, 1, "version mismatch");
}
END_TEST

/* The kernel would answer from the first address, which the caller's firewall drops. */
START_TEST(replies_leave_from_the_address_that_was_contacted)
{
	struct node *a = node_new_host(), *b = node_new_host();

	node_drop(a, text("ip saddr %s", b->address));
	if (_i)
		node_set(b, "net.listen=%s,10.77.0.200", b->address);
	b->address = "10.77.0.200";
	node_shell(b, "ip addr add %s/24 dev wire", b->address);
	echo_start(node_start(b), 7000);

	struct xport *ep = node_open(node_start(a), 0, NULL);
	struct xport_addr echo = node_addr(b, 7000), from;
	char reply[8];

	expect(xport_send(ep, &echo, "hello", 5, 0), 0);
	expect(xport_recv(ep, &from, reply, sizeof(reply), PATIENCE_MS), 5);
	ck_assert_mem_eq(from.node, echo.node, sizeof(from.node));
	xport_close(ep);
}
END_TEST

START_TEST(both_addresses_of_a_node_work_side_by_side)
{
	struct node *a = node_start(node_new_host()), *b = node_start(node_new_host());
	struct node alias = *b;

	alias.address = "10.77.0.200";
	node_shell(b, "ip addr add %s/24 dev wire", alias.address);

	struct pump *pumps[] = { pump_start(a, b, 0, KIB(64)), pump_start(a, &alias, 0, KIB(64)),
				 pump_start(b, a, 0, KIB(64)) };
	for (size_t i = 0; i < COUNT_OF(pumps); i++)
		pump_advance(pumps[i], MIB(4));
	for (size_t i = 0; i < COUNT_OF(pumps); i++)
		pump_finish(pumps[i]);
}
END_TEST

START_TEST(ipv6_alone_carries_a_stream)
{
	struct node *nodes[] = { node_new_host(), node_new_host() };

	for (int i = 0; i < 2; i++) {
		nodes[i]->address = text("fd77::%d", i + 1);
		node_shell(nodes[i],
			   "ip -4 addr flush dev wire && ip addr add %s/64 dev wire nodad",
			   nodes[i]->address);
		if (_i)
			node_set(nodes[i], "net.listen=%s", nodes[i]->address);
		node_start(nodes[i]);
	}
	checked_transfer(nodes[0], nodes[1], mixed, 500);
	checked_transfer(nodes[1], nodes[0], mixed, 500);
	expect_ping(nodes[0], nodes[1]->address, 0, "reachable");
	ck_assert_uint_eq(status_number(nodes[0], HOME_PATH "/packet_size"), 1500 - 48);
}
END_TEST

/* From here on, this process's children see a kernel that has no UDP socket options. */
static void refuse_offloads(void)
{
	enum { LOW_WORD = __BYTE_ORDER == __BIG_ENDIAN ? 4 : 0 };
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_setsockopt, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
			 offsetof(struct seccomp_data, args[1]) + LOW_WORD),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SOL_UDP, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOPROTOOPT),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	expect(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		     &(struct sock_fprog){ COUNT_OF(steps), steps }),
	       0);
}

START_TEST(a_kernel_without_offloads_talks_to_one_with)
{
	struct node *modern = node_start(node_new_host()), *old = node_new_host();

	refuse_offloads();
	node_start(old);
	checked_transfer(modern, old, mixed, 500);
	checked_transfer(old, modern, mixed, 500);
	ck_assert(node_logged(old, "refuses UDP_SEGMENT") && !node_logged(modern, "refuses"));
	ck_assert_uint_gt(node_counter(modern, "udp_bursts_sent"), 0);
	ck_assert_uint_eq(node_counter(old, "udp_bursts_sent"), 0);
	ck_assert_uint_eq(node_counter(old, "udp_bursts_received"), 0);
}
END_TEST

int main(int argc, char **argv)
{
	harness_need_root();
	harness_add(jumbo_frames_are_used_where_the_path_has_them);
	harness_add(a_smaller_mtu_on_the_way_is_found_and_named);
	harness_add_loop(an_mtu_that_shrinks_in_silence_loses_nothing, 2);
	harness_add(an_interface_may_change_its_mtu_under_load);
	harness_add(ping_follows_a_path_that_dies_and_returns);
	harness_add(ping_names_a_version_mismatch);
	harness_add_loop(replies_leave_from_the_address_that_was_contacted, 2);
	harness_add(both_addresses_of_a_node_work_side_by_side);
	harness_add_loop(ipv6_alone_carries_a_stream, 2);
	harness_add(a_kernel_without_offloads_talks_to_one_with);
	return harness_run(argc, argv);
}
