/* The UDP driver by itself. Each test has a network namespace of its own, with only loopback. */
#include "daemon/base/log.h"
#include "daemon/drivers/udp/udp.h"
#include "tests/e2e/harness/harness.h"

#include <poll.h>
#include <sched.h>
#include <stdio.h>

enum { PORT = 7476, PACKET_LEN = 1200 };

/* Checks that packets arrive in order and intact. */
struct sink {
	struct rail_receiver receiver;
	uint64_t packets;
	struct ip from, to;
	uint16_t port;
	bool disowns; /* them, as a link does a stranger's */
};

struct counter_query {
	struct counter_visitor visitor;
	const char *name;
	uint64_t value;
};

static uint64_t packets_sent;

static struct ip ip(const char *written)
{
	struct ip parsed = { 0 };

	require(!written || ip_parse(&parsed, written), "%s is no address", written);
	return parsed;
}

static void enter_new_host(void)
{
	expect(unshare(CLONE_NEWNET), 0);
	shell("ip link set lo up mtu 1500 && ip addr add fd00::1 dev lo nodad && "
	      "ip addr add fd00::2 dev lo nodad");
	eventually(strstr(shell("ip -6 route show table local"), "local fd00::2"));
}

/* @second, or both, may be NULL. */
static int try_open(struct rail **rail, const char *first, const char *second)
{
	struct ip listen[] = { ip(first), ip(second) };

	return udp_open(rail, &(struct udp_settings){ listen, !!first + !!second, PORT, MIB(1) });
}

static struct rail *open_rail(const char *first, const char *second)
{
	struct rail *rail;

	expect(try_open(&rail, first, second), 0);
	return rail;
}

static struct route *route(struct rail *rail, const char *from, const char *to)
{
	return rail->ops->route_between(rail, &(struct ends){ ip(from), ip(to) });
}

static void finish(struct route *way)
{
	struct rail *rail = way->rail;

	rail->ops->route_close(way);
	rail->ops->close(rail);
}

/* The last packet is half as long. */
static void send_claimed(struct route *way, const struct burst *burst, unsigned count)
{
	require(count <= burst->capacity, "room for only %u", burst->capacity);
	for (unsigned i = 0; i < count; i++)
		pattern_fill(burst->base + i * burst->stride,
			     burst->stride / (i + 1 < count ? 1 : 2), packets_sent++);
	way->rail->ops->send(way, CHANNEL_DATA, count, burst->stride / 2);
}

/* False: the driver has no room. */
static bool send_burst(struct route *way, unsigned count, size_t len)
{
	struct burst burst;

	if (!way->rail->ops->claim(way, CHANNEL_DATA, len, &burst))
		return false;
	send_claimed(way, &burst, count);
	return true;
}

static bool check_arrival(struct rail_receiver *receiver, const struct arrival *arrival)
{
	struct sink *sink = CONTAINER_OF(receiver, struct sink, receiver);

	for (size_t at = 0; at < arrival->len; at += arrival->packet_len) {
		size_t len = MIN(arrival->packet_len, arrival->len - at);

		require(len == PACKET_LEN || len == PACKET_LEN / 2, "a packet of %zu bytes", len);
		require(pattern_matches(arrival->bytes + at, len, sink->packets++), "wrong bytes");
	}
	sink->from = arrival->from;
	sink->to = arrival->to;
	sink->port = arrival->port;
	return !sink->disowns;
}

static struct sink sink = { .receiver = { check_arrival } };

static void deliver(struct rail *from, struct rail *to)
{
	for (uint64_t since = now_ms(); sink.packets < packets_sent;) {
		from->ops->flush(from);
		if (!to->ops->poll(to, &sink.receiver))
			sleep_ms(1);
		require(now_ms() - since < PATIENCE_MS, "packets were lost");
	}
}

static void note_counter(struct counter_visitor *visitor, const char *name, enum counter_kind kind,
			 const char *help, uint64_t value)
{
	struct counter_query *query = CONTAINER_OF(visitor, struct counter_query, visitor);

	if (!strcmp(name, query->name))
		query->value = value;
}

static int64_t counter(const struct rail *rail, const char *name)
{
	struct counter_query query = { { note_counter }, name, -1 };

	rail->ops->visit_counters(rail, &query.visitor);
	return (int64_t)query.value;
}

static const struct {
	const char *listen[2], *from, *to;
	int packet_max;
} layouts[] = {
	{ { NULL }, "127.0.0.5", "127.0.0.6", 1472 },
	{ { NULL }, "fd00::1", "fd00::2", 1452 },
	{ { "0.0.0.0" }, "127.0.0.5", "127.0.0.6", 1472 },
	{ { "::", "127.0.0.1" }, "fd00::2", "fd00::1", 1452 },
	{ { "::", "0.0.0.0" }, "127.0.0.5", "127.0.0.6", 1472 },
	{ { "127.0.0.1", "0.0.0.0" }, "127.0.0.5", "127.0.0.1", 1472 },
	{ { "127.0.0.5", "127.0.0.6" }, "127.0.0.6", "127.0.0.5", 1472 },
	{ { "127.0.0.5", "127.0.0.5" }, "127.0.0.5", "127.0.0.5", 1472 },
	{ { "fd00::1", "fd00::2" }, "fd00::1", "fd00::2", 1452 },
};

START_TEST(bursts_arrive_whole_between_the_addresses_asked_for)
{
	enter_new_host();
	struct rail *rail = open_rail(layouts[_i].listen[0], layouts[_i].listen[1]);
	struct route *way = route(rail, layouts[_i].from, layouts[_i].to);

	expect(way->packet_max, layouts[_i].packet_max);
	for (unsigned count = 1; count <= 54; count++) {
		ck_assert(send_burst(way, count, PACKET_LEN));
		ck_assert(rail->ops->prepare_sleep(rail));
		expect(poll(&(struct pollfd){ rail->wait_fd, POLLIN, 0 }, 1, PATIENCE_MS), 1);
		deliver(rail, rail);
		ck_assert_str_eq(ip_format(&sink.from).text, layouts[_i].from);
		ck_assert_str_eq(ip_format(&sink.to).text, layouts[_i].to);
	}
	expect(counter(rail, "udp_send_calls"), 54);
	expect(counter(rail, "udp_bursts_received"), 53);
	expect(counter(rail, "udp_packets_received"), packets_sent);
	finish(way);
}
END_TEST

START_TEST(lone_packets_share_a_system_call)
{
	enter_new_host();
	struct rail *rail = open_rail(NULL, NULL);
	struct route *way = route(rail, NULL, "127.0.0.1");

	for (int i = 0; i < 200; i++)
		ck_assert(send_burst(way, 1, PACKET_LEN));
	deliver(rail, rail);
	ck_assert_int_lt(counter(rail, "udp_send_calls"), 10);
	finish(way);
}
END_TEST

START_TEST(packets_leave_from_an_address_that_is_listened_on)
{
	enter_new_host();
	struct rail *rail = open_rail("127.9.0.1", "127.1.0.1"),
		    *peer = open_rail("127.1.0.2", NULL);
	struct route *way = route(rail, NULL, "127.1.0.2");

	ck_assert(send_burst(way, 1, PACKET_LEN));
	deliver(rail, peer);
	ck_assert_str_eq(ip_format(&sink.from).text, "127.1.0.1");
	ck_assert_ptr_null(route(rail, NULL, "fd00::1"));
	ck_assert_ptr_null(route(rail, "127.0.0.1", "127.1.0.2"));
	peer->ops->close(peer);
	finish(way);
}
END_TEST

START_TEST(a_refused_burst_goes_packet_by_packet)
{
	enter_new_host();
	struct rail *rail = open_rail("127.0.0.1", NULL);
	struct route *way = route(rail, NULL, "127.0.0.1");

	/* The kernel will not segment without checksums. */
	expect(setsockopt(rail->wait_fd, SOL_SOCKET, SO_NO_CHECK, &(int){ 1 }, sizeof(int)), 0);
	for (int i = 0; i < 5; i++) {
		ck_assert(send_burst(way, 3, PACKET_LEN) && send_burst(way, 50, PACKET_LEN));
		deliver(rail, rail);
	}
	expect(counter(rail, "udp_bursts_refused"), 1);
	expect(counter(rail, "udp_bursts_sent"), 0);
	finish(way);
}
END_TEST

START_TEST(what_cannot_leave_is_counted_and_blocks_nothing)
{
	enter_new_host();
	struct rail *rail = open_rail(NULL, NULL);
	struct route *way = route(rail, NULL, _i ? "fd00::1" : "127.0.0.1");
	struct route *nowhere = route(rail, NULL, _i ? "fd01::1" : "10.77.0.1");

	ck_assert(send_burst(way, 1, 4000) && send_burst(nowhere, 3, PACKET_LEN) &&
		  send_burst(way, 2, 4000));
	packets_sent = 0;
	ck_assert(send_burst(way, 5, PACKET_LEN));
	rail->ops->route_close(nowhere);
	deliver(rail, rail);
	expect(counter(rail, "udp_too_big"), 3);
	expect(counter(rail, "udp_send_errors"), 3);
	expect(counter(rail, "udp_bursts_sent"), 1);
	finish(way);
}
END_TEST

/* The slow queue holds far more than two sockets do, so the overflow socket is replaced too. */
START_TEST(a_full_socket_is_not_waited_for)
{
	struct ip listen[] = { ip(layouts[_i].listen[0]), ip(layouts[_i].listen[1]) };
	struct rail *rail;

	enter_new_host();
	shell("tc qdisc add dev lo root tbf rate 20mbit burst 2k limit 10m");
	expect(udp_open(&rail,
			&(struct udp_settings){ listen,
						!!layouts[_i].listen[0] + !!layouts[_i].listen[1],
						PORT, KIB(64) }),
	       0);
	struct route *way = route(rail, layouts[_i].from, layouts[_i].to);
	size_t fds = process_fd_count(getpid());

	/* A stall of this process must not let the receive buffer run over. */
	for (int fd = 0; fd < (int)fds + 8; fd++)
		setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &(int){ MIB(4) }, sizeof(int));
	for (int i = 0; i < 400; i++)
		ck_assert(send_burst(way, 2, PACKET_LEN));
	ck_assert(rail->ops->prepare_sleep(rail));
	expect(counter(rail, "udp_packets_sent"), 800);
	ck_assert_int_gt(counter(rail, "udp_send_stalls"), 0);
	expect(process_fd_count(getpid()), fds + 1);
	deliver(rail, rail);
	ck_assert_str_eq(ip_format(&sink.from).text, layouts[_i].from);
	expect(sink.port, 0);
	finish(way);
}
END_TEST

START_TEST(a_burst_stays_below_the_segment_limit_of_older_kernels)
{
	enter_new_host();
	struct rail *rail = open_rail(NULL, NULL);
	struct route *way = route(rail, NULL, "127.0.0.1");
	struct burst burst;

	ck_assert(rail->ops->claim(way, CHANNEL_DATA, 548, &burst));
	ck_assert_uint_le(burst.capacity * 548 + 48, 64 * 548UL);
	finish(way);
}
END_TEST

/* What ICMP has claimed shows in the same place as a route's own figure. */
START_TEST(an_mtu_that_is_claimed_for_a_route_is_no_ceiling)
{
	enter_new_host();
	shell("ip link add near up mtu 9000 type veth peer name far && ip link set far up && "
	      "ip addr add 10.77.0.1/24 dev near && ip route add 10.77.0.2 dev near mtu 1300");
	struct route *way = route(open_rail(NULL, NULL), NULL, "10.77.0.2");

	expect(way->packet_max, 9000 - 28);
	finish(way);
}
END_TEST

static void pass_packet(struct route *way, struct rail *to)
{
	ck_assert(send_burst(way, 1, PACKET_LEN));
	deliver(way->rail, to);
	to->ops->poll(to, &sink.receiver);
}

static int socket_count(void)
{
	return (int)strtol(shell("ss -Hanu | wc -l"), NULL, 10);
}

static void earn_connected_socket(struct route *way, struct rail *rail)
{
	for (int64_t before = counter(rail, "udp_shortcuts");
	     counter(rail, "udp_shortcuts") == before;) {
		require(packets_sent < 10000, "no socket was connected");
		pass_packet(way, rail);
	}
}

START_TEST(the_busiest_peer_gets_a_socket_until_sleep)
{
	enter_new_host();
	struct rail *rail = open_rail(layouts[_i].listen[0], layouts[_i].listen[1]), *second;
	struct route *way = route(rail, layouts[_i].from, layouts[_i].to);
	struct route *back = route(rail, layouts[_i].to, layouts[_i].from);
	int listeners = socket_count();

	earn_connected_socket(way, rail);
	pass_packet(way, rail);
	ck_assert(send_burst(back, 20, PACKET_LEN));
	deliver(rail, rail);
	ck_assert_str_eq(ip_format(&sink.from).text, layouts[_i].to);
	ck_assert_str_eq(ip_format(&sink.to).text, layouts[_i].from);
	log_set_level(LOG_CRIT);
	expect(try_open(&second, layouts[_i].to, NULL), -EADDRINUSE);

	ck_assert(send_burst(way, 20, PACKET_LEN));
	while (!rail->ops->prepare_sleep(rail))
		rail->ops->poll(rail, &sink.receiver);
	expect(socket_count(), listeners);
	ck_assert(send_burst(way, 1, PACKET_LEN) && rail->ops->prepare_sleep(rail));
	expect(poll(&(struct pollfd){ rail->wait_fd, POLLIN, 0 }, 1, PATIENCE_MS), 1);
	deliver(rail, rail);
	earn_connected_socket(way, rail);
	rail->ops->route_close(back);
	finish(way);
}
END_TEST

START_TEST(a_connected_socket_takes_bursts_whole_once_it_has_seen_one)
{
	enter_new_host();
	struct rail *rail = open_rail(NULL, NULL);
	struct route *way = route(rail, "127.0.0.2", "127.0.0.1");

	earn_connected_socket(way, rail);
	for (int i = 0; i < 50; i++)
		pass_packet(way, rail);
	ck_assert_str_eq(ip_format(&sink.from).text, "127.0.0.2");
	ck_assert_str_eq(ip_format(&sink.to).text, "127.0.0.1");
	for (int i = 0; i < 10; i++) {
		ck_assert(send_burst(way, 30, PACKET_LEN));
		deliver(rail, rail);
	}
	ck_assert_int_ge(counter(rail, "udp_bursts_received"), 9);
	finish(way);
}
END_TEST

START_TEST(a_stranger_gets_no_socket)
{
	enter_new_host();
	struct rail *rail = open_rail(NULL, NULL);
	struct route *way = route(rail, "127.0.0.2", "127.0.0.1");

	sink.disowns = true;
	for (int i = 0; i < 500; i++)
		pass_packet(way, rail);
	expect(counter(rail, "udp_shortcuts"), 0);
	finish(way);
}
END_TEST

START_TEST(a_closing_connected_socket_reorders_nothing)
{
	enter_new_host();
	struct rail *rail = open_rail(NULL, NULL);
	struct route *way = route(rail, "127.0.0.2", "127.0.0.1");

	earn_connected_socket(way, rail);
	pass_packet(way, rail);
	for (int i = 0; i < 400; i++)
		ck_assert(send_burst(way, 1, PACKET_LEN));
	ck_assert(!rail->ops->prepare_sleep(rail));
	ck_assert(send_burst(way, 1, PACKET_LEN));
	deliver(rail, rail);
	finish(way);
}
END_TEST

START_TEST(other_peers_are_heard_and_end_the_connected_socket)
{
	enter_new_host();
	struct rail *rail = open_rail(_i ? "127.0.0.1" : NULL, _i ? "127.0.0.2" : NULL);
	struct route *busy = route(rail, "127.0.0.2", "127.0.0.1");
	struct route *other = route(rail, "127.0.0.1", "127.0.0.1");
	int listeners = socket_count();

	earn_connected_socket(busy, rail);
	expect(socket_count(), listeners + 1);
	for (int i = 0; i < 200; i++) {
		pass_packet(i % 2 ? busy : other, rail);
		ck_assert_str_eq(ip_format(&sink.from).text, i % 2 ? "127.0.0.2" : "127.0.0.1");
	}
	expect(socket_count(), listeners);
	rail->ops->route_close(other);
	finish(busy);
}
END_TEST

START_TEST(a_taken_port_or_a_foreign_address_is_named)
{
	enter_new_host();
	struct rail *rail = open_rail("127.0.0.1", NULL), *second;

	ck_assert(freopen("errors.log", "w", stderr) && !setvbuf(stderr, NULL, _IONBF, 0));
	expect(try_open(&second, NULL, NULL), -EADDRINUSE);
	expect(try_open(&second, "127.0.0.2", "fd01::1"), -EADDRNOTAVAIL);
	expect(try_open(&second, "fe80::1", NULL), -EINVAL);
	shell("grep 'fe80::1 (net.listen).*link-local' errors.log");
	shell("grep 'all addresses.*7476 (net.port): Address already in use' errors.log");
	shell("grep 'fd01::1 (net.listen).*no interface has that address' errors.log");
	rail->ops->close(rail);
	rail = open_rail(NULL, NULL);
	rail->ops->close(rail);
}
END_TEST

int main(int argc, char **argv)
{
	harness_need_root();
	harness_add_loop(bursts_arrive_whole_between_the_addresses_asked_for, COUNT_OF(layouts));
	harness_add(lone_packets_share_a_system_call);
	harness_add(packets_leave_from_an_address_that_is_listened_on);
	harness_add(a_refused_burst_goes_packet_by_packet);
	harness_add_loop(what_cannot_leave_is_counted_and_blocks_nothing, 2);
	harness_add_loop(a_full_socket_is_not_waited_for, COUNT_OF(layouts));
	harness_add(a_burst_stays_below_the_segment_limit_of_older_kernels);
	harness_add(an_mtu_that_is_claimed_for_a_route_is_no_ceiling);
	harness_add_loop(the_busiest_peer_gets_a_socket_until_sleep, COUNT_OF(layouts));
	harness_add(a_connected_socket_takes_bursts_whole_once_it_has_seen_one);
	harness_add(a_stranger_gets_no_socket);
	harness_add(a_closing_connected_socket_reorders_nothing);
	harness_add_loop(other_peers_are_heard_and_end_the_connected_socket, 2);
	harness_add(a_taken_port_or_a_foreign_address_is_named);
	return harness_run(argc, argv);
}
