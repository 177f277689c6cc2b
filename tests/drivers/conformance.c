/* What every driver must do, between two real daemons. Usage: conformance BED [TEST] */
#include "tests/drivers/bed.h"

#include <inttypes.h>
#include <json-c/json.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

enum {
	PORT = 7000,
	MIXED_COUNT = 150,
	ROUND_TRIPS = 100,
	IDLE_MS = 1000,
	/* Hellos and probes take any way that is open. */
	UPKEEP_SHARE = 10,
};

static const struct checked_stream mixed = { .seed = 1, .max_len = MIB(1) };
static const struct checked_stream small = { .seed = 2, .max_len = 64 };

static const struct bed *bed;
static struct node *a, *b;

static struct node *node_with(const char *drivers)
{
	struct node *node = bed->new_node();

	node_set(node, "net.drivers=%s", drivers);
	return node;
}

static void start_pair(const char *drivers)
{
	a = node_start(node_with(drivers));
	b = node_start(node_with(drivers));
}

static uint64_t stream_bytes(struct checked_stream stream, uint64_t count)
{
	uint64_t bytes = 0;

	for (; count--; stream.next++)
		bytes += checked_next_len(&stream);
	return bytes;
}

/* What @node's status says that its paths by the driver have carried to its one peer. */
static uint64_t path_bytes(const struct node *node)
{
	json_object *status =
		json_tokener_parse(node_shell(node, "xportctl status --json || true"));
	json_object *paths = NULL;
	uint64_t bytes = 0;

	require(status, "%s gave no status", node->name);
	json_pointer_get(status, "/peers/0/paths", &paths);
	for (size_t i = 0; paths && i < json_object_array_length(paths); i++) {
		json_object *path = json_object_array_get_idx(paths, i);

		if (!strcmp(json_object_get_string(json_object_object_get(path, "driver")),
			    bed->driver))
			bytes += json_object_get_uint64(json_object_object_get(path, "bytes_sent"));
	}
	json_object_put(status);
	return bytes;
}

/* Three witnesses of the way that data takes from a to b. */
struct reading {
	uint64_t device, path, kernel_udp;
};

static struct reading take_reading(void)
{
	return (struct reading){ bed->device_bytes(b), path_bytes(a),
				 node_counter(b, "udp_bytes_received") };
}

static struct reading measure_mixed_transfer(void)
{
	struct reading before = take_reading();

	checked_transfer(a, b, mixed, MIXED_COUNT);

	struct reading after = take_reading();
	return (struct reading){ after.device - before.device, after.path - before.path,
				 after.kernel_udp - before.kernel_udp };
}

static bool took_driver(struct reading moved)
{
	uint64_t bytes = stream_bytes(mixed, MIXED_COUNT);

	fprintf(stderr,
		"of %" PRIu64 " bytes: device %" PRIu64 ", path %" PRIu64 ", kernel UDP %" PRIu64
		"\n",
		bytes, moved.device, moved.path, moved.kernel_udp);
	return moved.device >= bytes && moved.path >= bytes &&
	       (!strcmp(bed->driver, "udp") || moved.kernel_udp < bytes / UPKEEP_SHARE);
}

static void expect_data_on_driver(void)
{
	require(took_driver(measure_mixed_transfer()), "the data did not take %s", bed->driver);
}

static void echo(void *node)
{
	struct xport *ep = node_open(node, PORT + 1, NULL);
	struct checked_stream in = small, out = small;
	struct xport_addr from;

	for (int i = 0; i < ROUND_TRIPS; i++) {
		expect(checked_try_recv(&in, ep, &from, PATIENCE_MS), 0);
		checked_send(&out, ep, &from, 1);
	}
	xport_close(ep);
}

static void make_round_trips(void)
{
	pid_t server = child_start(echo, b);
	struct xport *ep = node_open(a, 0, NULL);
	struct xport_addr to = node_addr(b, PORT + 1);
	struct checked_stream in = small, out = small;

	for (int i = 0; i < ROUND_TRIPS; i++) {
		checked_send(&out, ep, &to, 1);
		checked_recv(&in, ep, 1);
	}
	child_wait(server);
	xport_close(ep);
}

START_TEST(mixed_sizes_arrive_by_the_driver)
{
	start_pair(bed->driver);
	make_round_trips();
	expect_data_on_driver();
	for (size_t i = 0; i < BED_COUNTERS_MAX && bed->counters[i]; i++)
		require(node_counter(a, bed->counters[i]), "%s is still 0", bed->counters[i]);
}
END_TEST

START_TEST(both_ends_can_start_at_once)
{
	start_pair(bed->driver);

	pid_t children[] = { receiver_start(a, PORT, mixed, MIXED_COUNT),
			     receiver_start(b, PORT, mixed, MIXED_COUNT),
			     sender_start(a, node_addr(b, PORT), mixed, MIXED_COUNT),
			     sender_start(b, node_addr(a, PORT), mixed, MIXED_COUNT) };
	for (size_t i = 0; i < COUNT_OF(children); i++)
		child_wait(children[i]);
	ck_assert_uint_ge(bed->device_bytes(a), stream_bytes(mixed, MIXED_COUNT));
	ck_assert_uint_ge(bed->device_bytes(b), stream_bytes(mixed, MIXED_COUNT));
}
END_TEST

/* Each kill comes just after a part is handed over and before any of it is read. */
START_TEST(a_killed_daemon_loses_nothing)
{
	start_pair(bed->driver);

	struct node *victims[] = { b, a };
	struct xport *receiver = node_open(b, PORT, NULL), *sender = node_open(a, 0, NULL);
	struct xport_addr to = node_addr(b, PORT);
	struct checked_stream in = mixed, out = mixed;

	checked_send(&out, sender, &to, 1);
	checked_recv(&in, receiver, 1);
	for (size_t i = 0; i < COUNT_OF(victims); i++) {
		while (out.next - in.next < MIXED_COUNT && !checked_try_send(&out, sender, &to, 0))
			;
		ck_assert_uint_gt(out.next, in.next);
		node_restart(victims[i], SIGKILL);
		checked_recv(&in, receiver, out.next - in.next);
	}
	expect(xport_flush(sender, NULL, PATIENCE_MS), 0);
	expect(xport_peek(receiver, NULL, 0), -EAGAIN);
	xport_close(receiver);
	xport_close(sender);
	expect_data_on_driver();
}
END_TEST

START_TEST(a_dead_peer_fails_its_flows_and_may_return)
{
	a = node_with(bed->driver);
	node_set(a, "net.peer_timeout=4s");
	node_start(a);
	b = node_start(node_with(bed->driver));

	struct xport *receiver = node_open(b, PORT, NULL), *sender = node_open(a, 0, NULL);
	struct xport_addr to = node_addr(b, PORT);
	struct checked_stream out = small;

	checked_send(&out, sender, &to, 1);
	expect(xport_flush(sender, &to, PATIENCE_MS), 0);
	node_lose_state(b);
	xport_close(receiver);
	/* On a slow machine, the timeout may have passed already. */
	expect(checked_try_send(&out, sender, &to, PATIENCE_MS)
		       ?: xport_flush(sender, &to, PATIENCE_MS),
	       -EHOSTUNREACH);
	xport_close(sender);
	node_start(b);
	expect_data_on_driver();
}
END_TEST

static bool both_sleep(void)
{
	uint64_t before = process_cpu_ns(a->pid) + process_cpu_ns(b->pid);

	sleep_ms(IDLE_MS);
	return process_cpu_ns(a->pid) + process_cpu_ns(b->pid) - before < MSEC(IDLE_MS) / 50;
}

START_TEST(idle_daemons_sleep_and_wake)
{
	start_pair(bed->driver);
	expect_data_on_driver();
	eventually(both_sleep());
	make_round_trips();
	eventually(both_sleep());
	expect_data_on_driver();
}
END_TEST

START_TEST(no_tcp_port_is_opened)
{
	a = node_start(node_with(bed->driver));
	ck_assert_ptr_nonnull(strstr(node_shell(a, "ss -Hlnpu"), text("pid=%d,", a->pid)));
	ck_assert_ptr_null(strstr(node_shell(a, "ss -Hlnpt"), text("pid=%d,", a->pid)));
}
END_TEST

/* UDP may carry the first bytes, while the device's path is probed. */
START_TEST(hardware_is_preferred_to_udp)
{
	start_pair(bed->with_udp);
	eventually(took_driver(measure_mixed_transfer()));
}
END_TEST

START_TEST(a_dead_device_is_left_and_taken_up_again)
{
	start_pair(bed->with_udp);
	eventually(took_driver(measure_mixed_transfer()));

	struct xport *receiver = node_open(b, PORT + 1, NULL);
	struct checked_stream in = mixed;
	pid_t sender = sender_start(a, node_addr(b, PORT + 1), mixed, UINT64_C(4) * MIXED_COUNT);

	checked_recv(&in, receiver, MIXED_COUNT);
	bed->cut(b, true);
	checked_recv(&in, receiver, UINT64_C(3) * MIXED_COUNT);
	child_wait(sender);
	xport_close(receiver);
	ck_assert_uint_ge(measure_mixed_transfer().kernel_udp, stream_bytes(mixed, MIXED_COUNT));
	bed->cut(b, false);
	eventually(took_driver(measure_mixed_transfer()));
}
END_TEST

START_TEST(a_driver_left_out_carries_no_data)
{
	start_pair(bed->without_driver);
	ck_assert_uint_le(
		measure_mixed_transfer().device,
		strcmp(bed->driver, "udp") ? 0 : stream_bytes(mixed, MIXED_COUNT) / UPKEEP_SHARE);
}
END_TEST

START_TEST(a_named_driver_must_be_available)
{
	struct node *node = node_with(bed->driver);
	const char *complaint = bed->take_away(node);

	node_spawn(node);
	expect(child_status(node->pid), EXIT_FAILURE);
	node->pid = 0;
	require(node_logged(node, complaint), "the log lacks \"%s\"", complaint);
}
END_TEST

int main(int argc, char **argv)
{
	bed = argc > 1 ? bed_named(argv[1]) : NULL;
	if (!bed) {
		fputs("usage: conformance BED [TEST]; tests/drivers/beds.c has the beds\n", stderr);
		return 2;
	}
	if (bed->needs_root)
		harness_need_root();
	harness_add(mixed_sizes_arrive_by_the_driver);
	harness_add(both_ends_can_start_at_once);
	harness_add(a_killed_daemon_loses_nothing);
	harness_add(a_dead_peer_fails_its_flows_and_may_return);
	harness_add(idle_daemons_sleep_and_wake);
	harness_add(no_tcp_port_is_opened);
	if (bed->with_udp)
		harness_add(hardware_is_preferred_to_udp);
	if (bed->cut)
		harness_add(a_dead_device_is_left_and_taken_up_again);
	if (bed->without_driver)
		harness_add(a_driver_left_out_carries_no_data);
	harness_add(a_named_driver_must_be_available);
	return harness_run(argc - 1, argv + 1);
}
