/* Which addresses are local, which interfaces become rails, and streams over two of them. */
#include "tests/net/pump.h"
#include "tests/net/status.h"
#include "tests/net/wire.h"

#include <string.h>

static const struct checked_stream mixed = { .seed = 1, .max_len = KIB(64) };

static struct node *a, *b;

/* Two hosts, not started, with a second wire called "spare" on 10.78.0.0/24. */
static void make_twice_wired_hosts(void)
{
	a = node_new_host();
	b = node_new_host();
	wire_add(a, b, "spare", 78);
}

static void await_bulk_on(const char *interface)
{
	uint64_t before = wire_bytes(b, interface, "rx");

	eventually(wire_bytes(b, interface, "rx") > before + MIB(8));
}

enum fault { FAULT_SILENCE, FAULT_NO_CARRIER, FAULT_COUNT };

static void set_fault(const char *interface, enum fault fault, bool on)
{
	if (fault == FAULT_SILENCE)
		wire_cut(b, interface, on);
	else
		node_shell(b, "ip link set %s %s", interface, on ? "down" : "up");
}

/* "wire" holds the address that the flow names. */
START_TEST(bulk_takes_both_wires_and_outlives_either)
{
	static const char *const wires[] = { "spare", "wire" };

	make_twice_wired_hosts();
	node_set(a, "net.peer_timeout=600s");
	struct pump *pump = pump_start(node_start(a), node_start(b), KIB(16), KIB(256));

	for (int dying = 0; dying < 2; dying++) {
		await_bulk_on(wires[dying]);
		await_bulk_on(wires[!dying]);
		set_fault(wires[dying], _i, true);
		pump_advance(pump, MIB(16));
		set_fault(wires[dying], _i, false);
	}
	await_bulk_on("wire");
	pump_finish(pump);
}
END_TEST

START_TEST(status_says_why_a_path_is_unused)
{
	make_twice_wired_hosts();
	struct pump *pump = pump_start(node_start(a), node_start(b), KIB(16), KIB(256));

	eventually(status_is(a, "/peers/0/paths/device=spare/verdict", "reachable"));
	wire_cut(b, "spare", true);
	eventually(status_is(a, "/peers/0/paths/device=spare/verdict", "silent"));
	ck_assert_str_ne(status_text(a, "/peers/0/paths/device=spare/unused"), "");
	node_shell(b, "ip link set spare down");
	eventually(status_is(a, "/rails/device=spare/unused", "it has no carrier"));
	eventually(status_is(b, "/rails/device=spare/unused", "it is down"));
	ck_assert(node_logged(a, "no longer using spare"));
	pump_finish(pump);
}
END_TEST

START_TEST(a_wire_added_later_is_taken_up)
{
	a = node_start(node_new_host());
	b = node_start(node_new_host());
	struct pump *pump = pump_start(a, b, KIB(16), KIB(256));

	pump_advance(pump, MIB(1));
	wire_add(a, b, "spare", 78);
	await_bulk_on("spare");
	ck_assert_uint_eq(status_number(a, "/rails/device=spare/speed_mbps"), 10000);
	ck_assert_uint_eq(status_number(a, "/rails/device=spare/packet_max"), 1472);
	node_shell(a, "ip link delete spare");
	pump_advance(pump, MIB(16));
	pump_finish(pump);
	eventually(status_is(a, "/rails/device=spare", ""));
}
END_TEST

static const struct {
	const char *setting, *reason;
} bans[] = {
	{ "net.exclude=spare", "it is in net.exclude" },
	{ "net.exclude=eth0,sp*", "it is in net.exclude" },
	{ "net.exclude=10.78.0.0/16", "it is in net.exclude" },
	{ "net.include=wire", "it is not in net.include" },
	{ "net.include=10.77.0.0/24,::/0", "it is not in net.include" },
	{ "net.listen=10.77.0.1", "its address is not in net.listen" },
};

START_TEST(a_wire_that_is_ruled_out_carries_nothing)
{
	make_twice_wired_hosts();
	node_set(a, "%s", bans[_i].setting);
	checked_transfer(node_start(a), node_start(b), mixed, 500);
	checked_transfer(b, a, mixed, 500);
	ck_assert_str_eq(status_text(a, "/rails/device=spare/unused"), bans[_i].reason);
	ck_assert_str_eq(status_text(a, "/rails/device=wire/address"), a->address);
	ck_assert_uint_lt(wire_bytes(a, "spare", "rx") + wire_bytes(b, "spare", "rx"), KIB(8));
}
END_TEST

START_TEST(interfaces_beyond_the_limit_are_listed_as_unused)
{
	a = node_start(node_new_host());
	b = node_start(node_new_host());
	for (int i = 0; i < 9; i++)
		wire_add(a, b, text("extra%d", i), 100 + i);
	eventually(strstr(status_text(a, "/rails/device=extra8/unused"), "at most 8 rails"));
	checked_transfer(a, b, mixed, 500);
}
END_TEST

static bool is_local(const struct node *node, const char *address)
{
	return strstr(node_shell(node, "xportctl ping %s 2>&1; true", address), "is this node");
}

START_TEST(a_wildcard_covers_every_address_of_the_host_with_no_key)
{
	static const char *const addresses[] = { "10.77.0.1", "127.0.0.1", "127.200.3.4", "::1",
						 "10.77.0.99" };

	a = node_new_host();
	node_set(a, "net.key_file=/dev/null");
	ck_assert(!is_local(node_start(a), "10.77.0.99"));
	node_shell(a, "ip addr add 10.77.0.99/24 dev wire");
	for (size_t i = 0; i < COUNT_OF(addresses); i++) {
		struct node alias = *a;

		alias.address = addresses[i];
		checked_transfer(a, &alias, mixed, 20);
	}
	node_shell(a, "ip addr delete 10.77.0.99/24 dev wire");
	ck_assert(!is_local(a, "10.77.0.99"));
}
END_TEST

START_TEST(a_narrow_listen_covers_only_what_it_lists)
{
	a = node_new_host();
	node_set(a, "net.listen=%s", _i ? "0.0.0.0" : "127.0.0.2");
	node_start(a);
	ck_assert(is_local(a, "127.0.0.2"));
	ck_assert(!is_local(a, _i ? "::1" : "127.0.0.1"));
	ck_assert_str_eq(node_shell(a, "ss -Hlun | awk '{ printf \"%%s\", $4 }'"),
			 text("%s:%u", _i ? "0.0.0.0" : "127.0.0.2", node_udp_port()));
}
END_TEST

START_TEST(a_named_driver_with_no_device_stops_the_daemon)
{
	a = node_new_host();
	node_set(a, "net.drivers=udp,dapl");
	node_set(a, "net.include=wire");
	node_set(a, "net.listen=%s", a->address);
	if (_i)
		node_set(a, "net.key_file=/dev/null");
	node_spawn(a);
	expect(child_status(a->pid), 1);
	a->pid = 0;
	ck_assert(node_logged(a, "net.drivers names dapl, which is unavailable"));
}
END_TEST

START_TEST(a_driver_that_is_not_wanted_is_not_loaded)
{
	a = node_new_host();
	node_set(a, "net.drivers=udp");
	node_set(a, "fabric.provider=udp");
	node_start(a);
	shell("! grep -E '/(lib)?(fabric|dapl|dat2)[.]so' /proc/%d/maps", a->pid);
	ck_assert_str_eq(status_text(a, "/rails/driver=fabric/unused"), "it is not in net.drivers");
}
END_TEST

START_TEST(a_capped_socket_buffer_is_logged_once)
{
	a = node_new_host();
	a->wrapper = "setpriv --bounding-set -net_admin";
	node_set(a, "net.socket_buffer=1GiB");
	node_set(a, "net.listen=127.0.0.1,%s", a->address);
	node_start(a);
	shell("test $(grep -c 'sysctl -w net.core.rmem_max=' %s) = 1", a->log);
	shell("test $(grep -c 'sysctl -w net.core.wmem_max=' %s) = 1", a->log);
}
END_TEST

int main(int argc, char **argv)
{
	harness_need_root();
	harness_add_loop(bulk_takes_both_wires_and_outlives_either, FAULT_COUNT);
	harness_add(status_says_why_a_path_is_unused);
	harness_add(a_wire_added_later_is_taken_up);
	harness_add_loop(a_wire_that_is_ruled_out_carries_nothing, COUNT_OF(bans));
	harness_add(interfaces_beyond_the_limit_are_listed_as_unused);
	harness_add(a_wildcard_covers_every_address_of_the_host_with_no_key);
	harness_add_loop(a_narrow_listen_covers_only_what_it_lists, 2);
	harness_add_loop(a_named_driver_with_no_device_stops_the_daemon, 2);
	harness_add(a_driver_that_is_not_wanted_is_not_loaded);
	harness_add(a_capped_socket_buffer_is_logged_once);
	return harness_run(argc, argv);
}
