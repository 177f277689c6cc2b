/* A healthy stream beside dead hosts and unused addresses. ARP is real, and the
 * socket buffers are a stock kernel's. network_bench measures the same scenes. */
#include "tests/net/pump.h"
#include "tests/net/status.h"
#include "tests/net/wire.h"

/* A packet that waits for ARP is held for 3 s. */
enum { ARP_MS = 3000, GAP_MAX_MS = 2000, OTHER_USER = 1002 };

static const struct checked_stream mixed = { .seed = 1, .max_len = KIB(16) };

static struct node *shared_host(void)
{
	struct node *node = node_new_host();

	node_set(node, "control.mode=0666");
	return node_start(node);
}

START_TEST(addresses_that_answer_no_arp_stall_nobody)
{
	struct node *a = shared_host(), *b = node_start(node_new_host());
	struct node *newcomer = node_start(node_new_host());
	struct pump *pump = pump_start(a, b, KIB(1), KIB(64));

	pump_advance(pump, MIB(1));
	uint64_t began_ms = now_ms();

	pump_longest_gap_ms(pump);
	unused_addresses_start(a, OTHER_USER, _i ? 5000 : 250);
	sleep_ms(ARP_MS / 3);
	ck_assert_uint_lt(pump_longest_gap_ms(pump), GAP_MAX_MS);
	ck_assert_uint_gt(node_counter(a, "link_hellos_waiting"), 0);
	pump_finish(pump);
	checked_transfer(a, newcomer, mixed, 20);

	uint64_t hellos = node_counter(a, "link_hellos_sent");
	ck_assert_uint_le(hellos, 400 + 150 * (now_ms() - began_ms) / 1000);
}
END_TEST

/* Their links are still up, so much is sent to them before they are known to be silent. */
START_TEST(peers_that_lose_power_stall_nobody)
{
	struct node *a = node_start(node_new_host()), *b = node_start(node_new_host()), *rack[4];
	struct pump *pump = pump_start(a, b, KIB(1), KIB(64));

	for (size_t i = 0; i < COUNT_OF(rack); i++) {
		rack[i] = node_start(node_new_host());
		checked_transfer(a, rack[i], mixed, 200);
		node_shell(rack[i], "ip link set wire down");
		node_shell(a, "ip neigh del %s dev wire", rack[i]->address);
	}
	pump_longest_gap_ms(pump);
	struct xport *ep = node_open(a, 0, NULL);

	for (size_t i = 0; i < COUNT_OF(rack); i++) {
		struct xport_addr to = node_addr(rack[i], 7000);

		for (int port = 0; port < 1000; port++, to.port++)
			expect(xport_send(ep, &to, "gone", 4, PATIENCE_MS), 0);
	}
	sleep_ms(ARP_MS / 3);
	ck_assert_uint_lt(pump_longest_gap_ms(pump), GAP_MAX_MS);
	ck_assert_uint_gt(node_counter(a, "udp_send_stalls"), 0);
	pump_finish(pump);
}
END_TEST

START_TEST(a_healed_partition_shows_on_an_idle_link)
{
	struct node *a = node_new_host(), *b = node_start(node_new_host());
	struct xport_addr to = node_addr(b, 7000);

	node_set(a, "net.peer_timeout=3s");
	echo_start(b, 7000);
	struct xport *ep = node_open(node_start(a), 0, NULL);

	echo_round_trip(ep, &to);
	node_kill(b);
	expect(xport_send(ep, &to, "lost", 4, 0), 0);
	expect(xport_flush(ep, &to, PATIENCE_MS), -EHOSTUNREACH);
	xport_close(ep);
	eventually(status_is(a, "/peers/0/out_flows", "0"));
	ck_assert_str_eq(status_text(a, "/peers/0/state"), "down");
	node_lose_state(b);
	node_start(b);
	eventually(status_is(a, "/peers/0/state", "up"));
}
END_TEST

int main(int argc, char **argv)
{
	harness_need_root();
	harness_add_loop(addresses_that_answer_no_arp_stall_nobody, 2);
	harness_add(peers_that_lose_power_stall_nobody);
	harness_add(a_healed_partition_shows_on_an_idle_link);
	return harness_run(argc, argv);
}
