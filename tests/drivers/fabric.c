/* The libfabric driver through daemon/base/rail.h, with no daemon. Usage: fabric PROVIDER [TEST] */
#include "daemon/base/log.h"
#include "daemon/config/config.h"
#include "daemon/drivers/driver.h"
#include "tests/drivers/usnic/card.h"
#include "tests/e2e/harness/harness.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <poll.h>
#include <sched.h>

enum { SEND_QUEUE = 16, RECEIVE_QUEUE = 64, BURST = 8 };

/* A node, which may use the device at its address and no other. */
struct side {
	struct driver_host host;
	struct rail_receiver receiver;
	struct ip ip;
	struct rail *rail;
	struct route *route; /* to the other side */
	const char *skipped;
	uint64_t arrivals;
	size_t lens[RECEIVE_QUEUE]; /* of the latest arrivals, by their number */
};

static const struct setup {
	const char *name;
	enum fabric_provider provider;
	const char *addresses[2];
	uint32_t packet_max;
} setups[] = {
	{ "udp", PROVIDER_UDP, { "127.0.0.1", "127.0.0.2" }, 1472 },
	{ "usnic", PROVIDER_USNIC, { "127.0.0.1", "127.0.0.2" }, 1472 },
	{ "verbs", PROVIDER_VERBS, { "10.78.0.1", "10.78.0.2" }, 4096 },
}, *setup;

static struct config config;
static struct card *card;
static struct side a, b;

static const char *forbids(struct driver_host *host, const char *device, const char *interface,
			   const struct ip *ip)
{
	return ip && ip_equal(ip, &CONTAINER_OF(host, struct side, host)->ip) ? NULL : "not ours";
}

static const char *describe(struct driver_host *host, struct rail_info *info)
{
	return NULL;
}

static void add_rail(struct driver_host *host, struct rail *rail)
{
	struct side *side = CONTAINER_OF(host, struct side, host);

	ck_assert_ptr_null(side->rail);
	side->rail = rail;
}

static void skip_device(struct driver_host *host, const char *device, const char *reason)
{
	if (strcmp(reason, "not ours") != 0)
		CONTAINER_OF(host, struct side, host)->skipped = text("%s", reason);
}

/* A packet's bytes follow from its length. */
static bool receive(struct rail_receiver *receiver, const struct arrival *arrival)
{
	struct side *side = CONTAINER_OF(receiver, struct side, receiver);

	require(pattern_matches(arrival->bytes, arrival->len, arrival->len), "a damaged packet");
	expect(arrival->packet_len, arrival->len);
	memset(arrival->bytes, 0, arrival->len);
	side->lens[side->arrivals++ % RECEIVE_QUEUE] = arrival->len;
	return true;
}

static void prepare(void)
{
	config.fabric.provider = setup->provider;
	config.fabric.send_queue = SEND_QUEUE;
	config.fabric.receive_queue = RECEIVE_QUEUE;
	if (setup->provider != PROVIDER_USNIC)
		return;
	/* Two devices on one subnet, which the real provider cannot tell apart by fabric name. */
	card = card_new("card", setup->addresses[0]);
	card_add_device(card, setup->addresses[1]);
	card_insert("card");
}

static void run_driver(struct side *side, const char *address)
{
	setenv("IPATH_NO_BACKTRACE", "1", 1);

	void *module = dlopen(FABRIC_MODULE, RTLD_NOW);
	require(module, "%s", dlerror());

	const struct driver *driver = dlsym(module, "xport_driver");
	*side = (struct side){
		.host = { &config, log_at, forbids, describe, add_rail, skip_device },
		.receiver = { receive },
	};
	ck_assert(ip_parse(&side->ip, address));
	config.net.listen = (struct ip_list){ 1, { side->ip } };
	expect(driver->open(&side->host), 0);
}

static void open_rails(void)
{
	run_driver(&a, setup->addresses[0]);
	run_driver(&b, setup->addresses[1]);
	require(a.rail && b.rail, "no rail: %s", a.skipped ?: b.skipped ?: "no reason");
}

static bool turn(struct side *side)
{
	return side->rail->ops->poll(side->rail, &side->receiver);
}

/* Returns how many of @count packets there was room for. */
static unsigned try_send(struct side *side, enum channel channel, unsigned count, size_t len,
			 size_t last_len)
{
	struct burst burst;

	if (!side->rail->ops->claim(side->route, channel, len, &burst))
		return 0;
	if (count > burst.capacity) {
		count = burst.capacity;
		last_len = len;
	}
	for (unsigned i = 0; i < count; i++) {
		size_t this_len = i + 1 < count ? len : last_len;

		pattern_fill(burst.base + i * burst.stride, this_len, this_len);
	}
	side->rail->ops->send(side->route, channel, count, last_len);
	side->rail->ops->flush(side->rail);
	return count;
}

static void send_all(enum channel channel, unsigned count, size_t len, size_t last_len)
{
	while ((count -= try_send(&a, channel, count, len, last_len)))
		turn(&a);
}

struct counter_search {
	struct counter_visitor visitor;
	const char *name;
	uint64_t value;
};

static void visit(struct counter_visitor *visitor, const char *name, enum counter_kind kind,
		  const char *help, uint64_t value)
{
	struct counter_search *search = CONTAINER_OF(visitor, struct counter_search, visitor);

	if (!strcmp(name, search->name))
		search->value = value;
}

static uint64_t counter(const struct side *side, const char *name)
{
	struct counter_search search = { { visit }, name, UINT64_MAX };

	side->rail->ops->visit_counters(side->rail, &search.visitor);
	require(search.value != UINT64_MAX, "no counter %s", name);
	return search.value;
}

static void await_arrivals(uint64_t count)
{
	while (turn(&b))
		;
	eventually((turn(&a), turn(&b), b.arrivals >= count));
	expect(b.arrivals, count);
}

static void open_route(void)
{
	a.route = a.rail->ops->route_open(a.rail, &b.rail->info);
	ck_assert_ptr_nonnull(a.route);
}

/* Packets are lost until the address is resolved. */
static void await_route(void)
{
	uint64_t before = counter(&a, "fabric_packets_sent");

	eventually(
		(send_all(CHANNEL_PRIORITY, 1, 1, 1), counter(&a, "fabric_packets_sent") > before));
	await_arrivals(1);
	eventually(!turn(&a));
	b.arrivals = 0;
}

static void connect_sides(void)
{
	open_rails();
	open_route();
	await_route();
}

static void close_sides(void)
{
	if (a.route)
		a.rail->ops->route_close(a.route);
	a.rail->ops->close(a.rail);
	b.rail->ops->close(b.rail);
	if (card)
		expect(card->addresses_held, 0);
}

START_TEST(every_length_arrives_intact)
{
	enum channel channel = _i;
	size_t limit = channel == CHANNEL_DATA ? setup->packet_max : PRIORITY_PACKET_MAX;

	prepare();
	connect_sides();
	expect(a.rail->info.packet_max, setup->packet_max);
	for (size_t len = 1; len <= limit; len++) {
		send_all(channel, 1, len, len);
		await_arrivals(len);
		expect(b.lens[(len - 1) % RECEIVE_QUEUE], len);
	}
	expect(counter(&b, "fabric_bytes_received"), 1 + limit * (limit + 1) / 2);
	close_sides();
}
END_TEST

static bool priority_overtakes(void)
{
	b.arrivals = 0;
	send_all(CHANNEL_DATA, BURST, setup->packet_max, 7);
	send_all(CHANNEL_PRIORITY, 1, 5, 5);
	/* Soft-RoCE delivers from a thread of its own. */
	sleep_ms(200);
	await_arrivals(BURST + 1);
	return b.lens[0] == 5;
}

START_TEST(a_burst_ends_short_and_priority_overtakes_it)
{
	prepare();
	connect_sides();
	within_three_tries(priority_overtakes());
	for (int i = 1; i < BURST; i++)
		expect(b.lens[i], setup->packet_max);
	expect(b.lens[BURST], 7);
	close_sides();
}
END_TEST

START_TEST(a_packet_wakes_a_dozing_rail)
{
	prepare();
	connect_sides();

	struct pollfd wait = { b.rail->wait_fd, POLLIN, 0 };
	for (unsigned round = 0; round < 2 * CHANNEL_COUNT; round++) {
		eventually(!turn(&b) && b.rail->ops->prepare_sleep(b.rail));
		expect(poll(&wait, 1, 0), 0);
		send_all(round % CHANNEL_COUNT, 1, 100, 100);
		expect(poll(&wait, 1, PATIENCE_MS), 1);
		await_arrivals(round + 1);
	}
	close_sides();
}
END_TEST

START_TEST(a_route_may_close_with_sends_in_flight)
{
	prepare();
	connect_sides();
	send_all(CHANNEL_DATA, BURST, 1000, 1000);
	a.rail->ops->route_close(a.route);
	a.route = NULL;
	if (card) {
		sleep_ms(100);
		expect(card->addresses_held, CHANNEL_COUNT);
	}
	await_arrivals(BURST);
	if (card)
		eventually(card->addresses_held == 0);
	close_sides();
}
END_TEST

START_TEST(a_route_outlives_an_older_one_to_the_same_rail)
{
	prepare();
	connect_sides();

	struct route *older = a.route;
	open_route();
	a.rail->ops->route_close(older);
	await_route();
	close_sides();
}
END_TEST

START_TEST(a_foreign_rail_gets_no_route)
{
	prepare();
	open_rails();

	struct rail_info other_kind = b.rail->info, other_len = b.rail->info;
	other_kind.kind = RAIL_DAPL;
	other_len.address_len--;
	ck_assert_ptr_null(a.rail->ops->route_open(a.rail, &other_kind));
	ck_assert_ptr_null(a.rail->ops->route_open(a.rail, &other_len));
	close_sides();
}
END_TEST

static void enter_own_network(void)
{
	expect(unshare(CLONE_NEWNET), 0);
	shell("ip link set lo up");
}

START_TEST(fabric_port_fixes_the_ports)
{
	struct sockaddr_in names[CHANNEL_COUNT];

	enter_own_network();
	prepare();
	config.fabric.port = 7477;
	run_driver(&a, "127.0.0.1");
	ck_assert_ptr_nonnull(a.rail);
	memcpy(names, a.rail->info.address, sizeof(names));
	expect(ntohs(names[CHANNEL_PRIORITY].sin_port), 7477);
	expect(ntohs(names[CHANNEL_DATA].sin_port), 7478);
	run_driver(&b, "127.0.0.1");
	ck_assert_ptr_null(b.rail);
	ck_assert_ptr_nonnull(strstr(b.skipped, "cannot open an endpoint: Address already in use"));
	a.rail->ops->close(a.rail);
}
END_TEST

START_TEST(queues_too_deep_are_named)
{
	prepare();
	config.fabric.receive_queue = 32768;
	run_driver(&a, setup->addresses[0]);
	ck_assert_ptr_null(a.rail);
	ck_assert_ptr_nonnull(strstr(a.skipped, "fabric.receive_queue"));
}
END_TEST

START_TEST(ipv6_packets_are_shorter)
{
	enter_own_network();
	prepare();
	run_driver(&a, "::1");
	run_driver(&b, "::1");
	ck_assert(a.rail && b.rail);
	open_route();
	await_route();
	expect(a.rail->info.packet_max, 1452);
	close_sides();
}
END_TEST

START_TEST(sends_stop_when_credit_ends)
{
	prepare();
	connect_sides();
	card->sends_stuck = true;
	send_all(CHANNEL_DATA, SEND_QUEUE, 1000, 1000);
	turn(&a);
	expect(try_send(&a, CHANNEL_DATA, 1, 1000, 1000), 0);
	expect(counter(&a, "fabric_send_stalls"), 1);
	expect(try_send(&a, CHANNEL_PRIORITY, 1, 10, 10), 1);
	/* A sender that waits for credit keeps the loop up, but a stuck card alone does not. */
	ck_assert(!a.rail->ops->prepare_sleep(a.rail));
	ck_assert(a.rail->ops->prepare_sleep(a.rail));
	card->sends_stuck = false;
	send_all(CHANNEL_DATA, SEND_QUEUE, 1000, 1000);
	await_arrivals(2 * SEND_QUEUE + 1);
	close_sides();
}
END_TEST

START_TEST(damaged_frames_are_loss_and_cost_no_buffer)
{
	prepare();
	connect_sides();
	card->corrupt_every = 2;
	for (uint64_t round = 1; round <= RECEIVE_QUEUE; round++) {
		send_all(CHANNEL_DATA, BURST, 1000, 1000);
		await_arrivals(round * BURST / 2);
	}
	expect(counter(&b, "fabric_receive_errors"), RECEIVE_QUEUE * BURST / 2);
	close_sides();
}
END_TEST

START_TEST(a_batch_of_buffers_rings_one_doorbell)
{
	prepare();
	connect_sides();
	send_all(CHANNEL_DATA, BURST, 1000, 1000);

	uint64_t before = card->doorbells;
	sleep_ms(100);
	turn(&b);
	expect(b.arrivals, BURST);
	expect(card->doorbells - before, 1);
	close_sides();
}
END_TEST

START_TEST(a_silent_host_blocks_nothing_and_is_tried_again)
{
	prepare();
	open_rails();
	card->silent_host = inet_addr(setup->addresses[1]);
	card->thread_gone = _i;
	open_route();
	send_all(CHANNEL_DATA, 1, 10, 10);
	a.rail->ops->route_close(a.rail->ops->route_open(a.rail, &b.rail->info));
	expect(card->addresses_failed, 0);
	expect(counter(&a, "fabric_unresolved_drops"), 1);
	eventually(card->addresses_failed);
	card->silent_host = 0;
	await_route();
	close_sides();
}
END_TEST

START_TEST(a_failed_card_is_given_up)
{
	prepare();
	connect_sides();
	ck_assert(b.rail->ops->prepare_sleep(b.rail));
	send_all(CHANNEL_DATA, 1, 10, 10);
	card->failed = true;
	turn(&a);
	ck_assert(!turn(&b) && b.rail->ops->prepare_sleep(b.rail));
	expect(poll(&(struct pollfd){ b.rail->wait_fd, POLLIN, 0 }, 1, 0), 0);
	send_all(CHANNEL_DATA, 2 * SEND_QUEUE, 10, 10);
	expect(counter(&a, "fabric_send_errors"), 2 * SEND_QUEUE);
	close_sides();
}
END_TEST

START_TEST(a_card_without_interrupts_is_polled)
{
	prepare();
	card->interrupts = false;
	connect_sides();
	expect(b.rail->wait_fd, -1);
	expect(b.rail->info.speed_mbps, CARD_SPEED_MBPS);
	ck_assert(b.rail->ops->prepare_sleep(b.rail));
	close_sides();
}
END_TEST

int main(int argc, char **argv)
{
	for (size_t i = 0; argc > 1 && i < COUNT_OF(setups); i++)
		if (!strcmp(argv[1], setups[i].name))
			setup = &setups[i];
	if (!setup) {
		fputs("usage: fabric udp|usnic|verbs [TEST]\n", stderr);
		return 2;
	}
	harness_add_loop(every_length_arrives_intact, CHANNEL_COUNT);
	harness_add(a_burst_ends_short_and_priority_overtakes_it);
	harness_add(a_packet_wakes_a_dozing_rail);
	harness_add(a_route_may_close_with_sends_in_flight);
	harness_add(a_route_outlives_an_older_one_to_the_same_rail);
	harness_add(a_foreign_rail_gets_no_route);
	if (setup->provider == PROVIDER_UDP) {
		harness_need_root();
		harness_add(fabric_port_fixes_the_ports);
		harness_add(queues_too_deep_are_named);
		harness_add(ipv6_packets_are_shorter);
	}
	if (setup->provider == PROVIDER_USNIC) {
		harness_add(sends_stop_when_credit_ends);
		harness_add(damaged_frames_are_loss_and_cost_no_buffer);
		harness_add(a_batch_of_buffers_rings_one_doorbell);
		harness_add_loop(a_silent_host_blocks_nothing_and_is_tried_again, 2);
		harness_add(a_failed_card_is_given_up);
		harness_add(a_card_without_interrupts_is_polled);
	}
	return harness_run(argc - 1, argv + 1);
}
