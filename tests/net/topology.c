/* Networks that are not one plain wire: two NICs in a subnet, NAT, small MTUs, addresses that
 * change, and devices that must carry no data. */
#include "tests/net/pump.h"
#include "tests/net/status.h"
#include "tests/net/wire.h"

static const struct checked_stream mixed = { .seed = 1, .max_len = KIB(64) };

/* Only a cure can end these tests in time, and not a timeout. */
static struct node *patient_host(void)
{
	struct node *node = node_new_host();

	node_set(node, "net.peer_timeout=600s");
	return node;
}

static void await_bulk_from(const struct node *node, const char *interface)
{
	uint64_t before = wire_bytes(node, interface, "tx");

	eventually(wire_bytes(node, interface, "tx") > before + MIB(4));
}

/* Moves two hosts to a switch of their own, each with nic0 and nic1 in 10.79.0.0/24. Its ports are
 * a0, a1, b0 and b1. */
static struct node *join_twice(struct node *hosts[2])
{
	struct node *hub = node_new_host();

	node_shell(hub, "ip link add hub up type bridge");
	for (int i = 0; i < 4; i++) {
		struct node *host = hosts[i / 2];
		const char *port = text("%c%d", 'a' + i / 2, i % 2);

		node_wire(host, hub, port);
		node_shell(hub, "ip link set %s master hub", port);
		node_shell(
			host,
			"ip link set %s down && ip link set %s name nic%d up && ip addr flush dev "
			"wire && ip addr add 10.79.0.%d/24 dev nic%d",
			port, port, i % 2, 1 + i / 2 + 10 * (i % 2), i % 2);
		eventually(strstr(node_shell(host, "ip link show nic%d", i % 2), "state UP"));
		host->address = text("10.79.0.%d", 1 + i / 2);
	}
	return hub;
}

START_TEST(two_nics_in_one_subnet_both_carry_data_and_either_may_fail)
{
	struct node *hosts[] = { patient_host(), patient_host() }, *hub = join_twice(hosts);
	struct pump *pump =
		pump_start(node_start(hosts[0]), node_start(hosts[1]), KIB(16), KIB(64));

	await_bulk_from(hosts[0], "nic0");
	await_bulk_from(hosts[0], "nic1");
	node_shell(hub, "ip link set a%d down", _i);
	await_bulk_from(hosts[0], _i ? "nic0" : "nic1");
	pump_advance(pump, MIB(8));
	pump_finish(pump);
}
END_TEST

/* The peer has one NIC, so there is no second path. */
START_TEST(the_only_path_moves_to_the_other_nic_in_its_subnet)
{
	struct node *hosts[] = { patient_host(), patient_host() }, *hub = join_twice(hosts);

	node_shell(hosts[1], "ip link delete nic1");
	struct pump *pump =
		pump_start(node_start(hosts[0]), node_start(hosts[1]), KIB(16), KIB(64));

	await_bulk_from(hosts[0], "nic0");
	node_shell(hub, "ip link set a0 down");
	await_bulk_from(hosts[0], "nic1");
	pump_finish(pump);
}
END_TEST

START_TEST(a_first_hello_avoids_a_nic_without_a_carrier)
{
	struct node *hosts[] = { patient_host(), patient_host() }, *hub = join_twice(hosts);

	node_shell(hub, "ip link set a0 down");
	eventually(strstr(node_shell(hosts[0], "ip link show nic0"), "NO-CARRIER"));
	checked_transfer(node_start(hosts[0]), node_start(hosts[1]), mixed, 50);
}
END_TEST

/* The sender's daemon restarts, or the receiver's. */
START_TEST(a_daemon_may_restart_after_a_failover)
{
	struct node *hosts[] = { node_new_host(), node_new_host() };

	for (int i = 0; i < 2; i++)
		node_set(hosts[i], "net.peer_timeout=%s", i == _i ? "600s" : "12s");
	wire_add(hosts[0], hosts[1], "spare", 78);
	struct pump *pump =
		pump_start(node_start(hosts[0]), node_start(hosts[1]), KIB(16), KIB(64));

	await_bulk_from(hosts[0], "spare");
	node_shell(hosts[0], "ip link set wire down");
	pump_advance(pump, MIB(16));
	node_restart(hosts[_i], SIGKILL);
	await_bulk_from(hosts[0], "spare");
	node_shell(hosts[0], "ip link set wire up");
	await_bulk_from(hosts[0], "wire");
	pump_finish(pump);
}
END_TEST

START_TEST(flows_old_and_new_follow_a_change_of_address)
{
	struct node *a = node_start(patient_host()), *b = node_start(patient_host());
	struct pump *pump = pump_start(a, b, KIB(16), KIB(64));

	pump_advance(pump, MIB(1));
	node_shell(a, "ip addr del %s/24 dev wire && ip addr add 10.77.0.99/24 dev wire",
		   a->address);
	a->address = "10.77.0.99";
	checked_transfer(a, b, mixed, 50);
	checked_transfer(b, a, mixed, 50);
	pump_advance(pump, MIB(16));
	pump_finish(pump);
}
END_TEST

static void set_nat(const struct node *router, const char *ports)
{
	node_shell(router,
		   "nft 'flush ruleset; table ip nat { chain post { type nat hook postrouting "
		   "priority 100; oifname wire meta l4proto udp masquerade to :%s; }; }'",
		   ports);
}

static struct node *host_behind(const struct node *router, unsigned subnet)
{
	struct node *node = patient_host();

	wire_add(node, router, text("inside%u", subnet), subnet);
	node_shell(node, "ip addr flush dev wire && ip route add default via 10.%u.0%s", subnet,
		   strrchr(router->address, '.'));
	return node_start(node);
}

START_TEST(two_nodes_behind_one_nat_are_told_apart)
{
	struct node *router = node_new_host(), *server = node_start(patient_host());
	struct node *inside[] = { host_behind(router, 81), host_behind(router, 82) };
	struct xport_addr echo = node_addr(server, 7000);
	struct xport *eps[2];

	node_shell(router, "echo 1 >/proc/sys/net/ipv4/ip_forward");
	set_nat(router, "2000-2999");
	echo_start(server, 7000);
	for (int i = 0; i < 2; i++)
		eps[i] = node_open(inside[i], 0, NULL);
	struct pump *pumps[] = { pump_start(inside[0], server, 0, KIB(64)),
				 pump_start(inside[1], server, 0, KIB(64)) };

	for (int i = 0; i < 20; i++)
		echo_round_trip(eps[i % 2], &echo);
	for (int i = 0; i < 2; i++) {
		pump_advance(pumps[i], MIB(4));
		pump_finish(pumps[i]);
		xport_close(eps[i]);
	}
	expect(node_counter(server, "link_handshakes"), 2);
}
END_TEST

START_TEST(a_link_follows_a_nat_that_changes_its_port)
{
	struct node *router = node_new_host(), *server = node_start(patient_host());
	struct node *inside = host_behind(router, 81);

	node_shell(router, "echo 1 >/proc/sys/net/ipv4/ip_forward");
	set_nat(router, "2000");
	struct pump *pump = pump_start(inside, server, 0, KIB(64));

	pump_advance(pump, MIB(4));
	set_nat(router, "3000");
	/* Taking the interface down makes the kernel forget what it has masqueraded. */
	node_shell(router, "ip link set wire down && ip link set wire up");
	pump_advance(pump, MIB(16));
	pump_finish(pump);
	expect(node_counter(server, "link_handshakes"), 1);
}
END_TEST

static struct node *host_with_mtu(unsigned mtu)
{
	struct node *node = node_new_host();

	node_shell(node, "ip link set wire mtu %u", mtu);
	return node_start(node);
}

/* The limit is the interfaces' own, or that of a hop which drops in silence. */
START_TEST(an_mtu_of_576_is_enough)
{
	struct node *a = host_with_mtu(_i ? 1500 : 576), *b = host_with_mtu(_i ? 1500 : 576);

	node_drop(a, "ip length > 576");
	node_drop(b, "ip length > 576");
	checked_transfer(a, b, mixed, 100);
	checked_transfer(b, a, (struct checked_stream){ 1, 500, 700 }, 100);
	eventually(status_number(a, "/peers/0/paths/0/packet_size") == 576 - 28);
}
END_TEST

START_TEST(a_smaller_mtu_is_named)
{
	struct node *a = host_with_mtu(_i ? 1500 : 500), *b = host_with_mtu(1500);

	node_drop(b, "ip length > 500");
	eventually(strstr(node_shell(a, "xportctl ping %s 2>&1; xportctl status; true", b->address),
			  "MTU is below 576"));
}
END_TEST

START_TEST(a_link_local_address_is_refused_with_the_reason)
{
	struct node *a = node_start(node_new_host()), nowhere = *a;
	struct xport *ep =
		node_open(a, 0,
			  &(struct xport_options){ sizeof(struct xport_options), a->socket,
						   .connect_timeout_ms = 600000 });

	nowhere.address = "fe80::2";
	struct xport_addr to = node_addr(&nowhere, 7000);

	expect(xport_send(ep, &to, "lost", 4, 0), 0);
	expect(xport_flush(ep, &to, PATIENCE_MS), -EHOSTUNREACH);
	ck_assert(node_logged(a, "link-local"));
	xport_close(ep);
}
END_TEST

/* The flow names the receiver's address on the excluded wire. Either end may exclude it. */
START_TEST(an_excluded_device_carries_no_data_for_the_address_on_it)
{
	struct node *hosts[] = { node_new_host(), node_new_host() };

	wire_add(hosts[0], hosts[1], "spare", 78);
	node_set(hosts[_i % 2], "%s", _i / 2 ? "net.include=10.78.0.0/24" : "net.exclude=wire");
	checked_transfer(node_start(hosts[0]), node_start(hosts[1]), mixed, 500);
	checked_transfer(hosts[1], hosts[0], mixed, 500);
	for (int i = 0; i < 2; i++) {
		ck_assert_uint_lt(wire_bytes(hosts[i], "wire", "tx"), KIB(128));
		ck_assert_ptr_nonnull(
			strstr(status_text(hosts[i], "/peers/0/paths/0/unused"), "net.exclude"));
	}
}
END_TEST

START_TEST(data_does_not_follow_the_default_route_to_an_excluded_device)
{
	struct node *a = patient_host(), *b = patient_host();

	wire_add(a, b, "admin", 78);
	node_shell(a, "ip route add default via 10.78.0.2");
	node_shell(b, "ip route add default via 10.78.0.1");
	node_set(a, "net.exclude=admin");
	struct pump *pump = pump_start(node_start(a), node_start(b), KIB(16), KIB(64));

	pump_advance(pump, MIB(1));
	node_shell(a, "ip link set wire down");
	node_shell(b, "ip link set wire down");
	eventually(node_counter(a, "link_paths_lost") > 0);
	sleep_ms(500);
	node_shell(a, "ip link set wire up");
	node_shell(b, "ip link set wire up");
	pump_advance(pump, MIB(16));
	pump_finish(pump);
	ck_assert_uint_lt(wire_bytes(a, "admin", "tx"), KIB(64));
}
END_TEST

int main(int argc, char **argv)
{
	harness_need_root();
	harness_add_loop(two_nics_in_one_subnet_both_carry_data_and_either_may_fail, 2);
	harness_add(the_only_path_moves_to_the_other_nic_in_its_subnet);
	harness_add(a_first_hello_avoids_a_nic_without_a_carrier);
	harness_add_loop(a_daemon_may_restart_after_a_failover, 2);
	harness_add(flows_old_and_new_follow_a_change_of_address);
	harness_add(two_nodes_behind_one_nat_are_told_apart);
	harness_add(a_link_follows_a_nat_that_changes_its_port);
	harness_add_loop(an_mtu_of_576_is_enough, 2);
	harness_add_loop(a_smaller_mtu_is_named, 2);
	harness_add(a_link_local_address_is_refused_with_the_reason);
	harness_add_loop(an_excluded_device_carries_no_data_for_the_address_on_it, 4);
	harness_add(data_does_not_follow_the_default_route_to_an_excluded_device);
	return harness_run(argc, argv);
}
