/* Devices that become usable only after the daemon has started.
 *
 * usage: late udp|verbs [TEST]. The second needs the guest's Soft-RoCE. */
#include "tests/e2e/harness/harness.h"

static const struct checked_stream mixed = { .seed = 1, .max_len = KIB(16) };

static bool uses(const struct node *node, const char *device)
{
	return node_logged(node, text("using fabric device %s", device));
}

static bool transfer_takes_fabric(const struct node *a, const struct node *b)
{
	uint64_t before = node_counter(a, "udp_packets_sent");

	checked_transfer(a, b, mixed, 100);
	return node_counter(a, "udp_packets_sent") - before < 50;
}

START_TEST(a_device_that_gets_its_address_late_is_taken_up)
{
	struct node *nodes[] = { node_new_host(), node_new_host() };

	for (int i = 0; i < 2; i++) {
		node_shell(nodes[i], "ip addr flush dev wire");
		node_set(nodes[i], "fabric.provider=udp");
		ck_assert(!uses(node_start(nodes[i]), ""));
		node_shell(nodes[i], "ip addr add %s/24 dev wire", nodes[i]->address);
		eventually(uses(nodes[i], ""));
	}
	eventually(transfer_takes_fabric(nodes[0], nodes[1]));
}
END_TEST

/* One after the other. libfabric has listed its devices by then, and never looks again. */
START_TEST(ports_that_become_active_late_are_taken_up)
{
	struct node *nodes[] = { node_new(), node_new() };

	harness_allow(600);
	shell("ip link set d0 down && ip link add d1 type dummy && "
	      "rdma link add rxe1 type rxe netdev d1");
	for (int i = 0; i < 2; i++) {
		nodes[i]->address = text("10.78.0.%d", i + 1);
		node_set(nodes[i], "net.drivers=udp,fabric");
		node_set(nodes[i], "net.listen=%s,10.79.0.%d", nodes[i]->address, i + 1);
		node_set(nodes[i], "fabric.provider=verbs");
		shell("ip addr add 10.79.0.%d/24 dev d1", i + 1);
		ck_assert(!uses(node_start(nodes[i]), ""));
	}
	shell("ip link set d0 up");
	eventually(uses(nodes[0], "rxe0") && uses(nodes[1], "rxe0"));
	eventually(transfer_takes_fabric(nodes[0], nodes[1]));
	shell("ip link set d1 up");
	eventually(uses(nodes[0], "rxe1") && uses(nodes[1], "rxe1"));
	eventually(transfer_takes_fabric(nodes[0], nodes[1]));
}
END_TEST

int main(int argc, char **argv)
{
	harness_need_root();
	harness_add(argc > 1 && !strcmp(argv[1], "verbs")
			    ? ports_that_become_active_late_are_taken_up
			    : a_device_that_gets_its_address_late_is_taken_up);
	return harness_run(argc - 1, argv + 1);
}
