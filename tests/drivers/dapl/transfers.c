/* How packets cross a connection: the three ways, credit, memory, sleep and bad input. */
#include "daemon/drivers/dapl/send.h"
#include "tests/drivers/dapl/rig.h"

#include <sys/resource.h>

enum { NOBODY = 65534 };

static void stream_every_way(struct side *from, struct side *to)
{
	static const size_t lens[] = { 8, 9, 100, PRIORITY_PACKET_MAX };
	size_t longest = from->routes[to->index]->packet_max;

	to->restless = true;
	for (size_t i = 0; i < COUNT_OF(lens); i++)
		stream(from, to, CHANNEL_PRIORITY, lens[i], 40);
	to->restless = false;
	stream(from, to, CHANNEL_DATA, longest, 150);
	stream(from, to, CHANNEL_DATA, 1001, 300);
	uint64_t bulk = counters_of(from)->dapl_sent_bulk;
	stream(from, to, CHANNEL_DATA, longest - 1, 1);
	expect(counters_of(from)->dapl_sent_bulk, bulk);
	run_until(!connection_to(from, to, CHANNEL_DATA)->requests);
	stream(from, to, CHANNEL_DATA, longest, 1);
	expect(counters_of(from)->dapl_sent_bulk, bulk ? bulk + 1 : 0);
	expect(counters_of(to)->dapl_received_messages, counters_of(from)->dapl_sent_messages);
	expect(counters_of(to)->dapl_received_eager, counters_of(from)->dapl_sent_eager);
	expect(counters_of(to)->dapl_received_bulk, counters_of(from)->dapl_sent_bulk);
	expect(counters_of(to)->dapl_disconnects, 0);
}

#define LEAST                                                                                      \
	"num_recvs=1 num_sends=1 sr_win=1 eager_rdma_num=1 eager_rdma_win=1 eager_limit=2KiB "     \
	"rdma_pipeline_depth=1 rdma_pipeline_send_length=0 rdma_pipeline_frag_size=32KiB "         \
	"free_list_num=1 free_list_max=1 buffer_alignment=1 dto_evd_qlen=1 conn_evd_qlen=1"

static const struct {
	const char *provider, *sender, *receiver;
	bool eager, bulk;
} pairs[] = {
	{ "cma", "", "", true, true },
	{ "scm", "", "", true, true },
	{ "cma", LEAST " max_request_dtos=2", LEAST " max_request_dtos=2", true, true },
	{ "cma", LEAST, "num_recvs=64 num_sends=64 sr_win=64 eager_rdma_num=300", true, true },
	{ "cma", "num_sends=64 eager_limit=16KiB", LEAST, true, true },
	{ "cma", "max_request_dtos=1", "max_request_dtos=1", true, false },
	{ "cma", "", "use_eager_rdma=0 rdma_pipeline_send_length=1GiB", false, false },
};

START_TEST(packets_take_the_ways_that_the_settings_allow_in_order)
{
	a = side_open(text("%s1", pairs[_i].provider), pairs[_i].sender);
	b = side_open(text("%s2", pairs[_i].provider), pairs[_i].receiver);
	sides_meet(a, b);
	expect(counters_of(a)->dapl_connections, 0);

	stream_every_way(a, b);
	ck_assert_uint_gt(counters_of(a)->dapl_sent_messages, 0);
	ck_assert_uint_gt(counters_of(b)->dapl_credit_messages, 0);
	expect(counters_of(a)->dapl_sent_eager > 0, pairs[_i].eager);
	expect(counters_of(a)->dapl_sent_bulk > 0, pairs[_i].bulk);
	expect(counters_of(a)->dapl_connects, CHANNEL_COUNT);
	sides_close_all();
}
END_TEST

static bool is_settled(const struct connection *connection)
{
	const struct credits *credits = &connection->credits;

	return credits->out[CREDIT_MESSAGE].used == credits->out[CREDIT_MESSAGE].returned &&
	       (connection->channel == CHANNEL_PRIORITY || connection->theirs.slots);
}

/* Sends to a receiver that is not running, until the sender is held back. */
static unsigned fill(enum channel channel, size_t len)
{
	struct connection *connection = connection_to(a, b, channel);
	unsigned total = 0;

	run_until(is_settled(connection) && !take_turns(100));
	b->stopped = true;
	for (unsigned sent; (sent = try_send(a, b, channel, len, UINT_MAX)); total += sent)
		run_until(!connection->requests);
	b->stopped = false;
	return total;
}

START_TEST(a_stopped_receiver_takes_its_credit_and_no_more)
{
	open_pair("num_sends=5 rdma_pipeline_frag_size=64KiB",
		  "sr_win=1 rdma_pipeline_depth=2 rdma_pipeline_send_length=16KiB");
	stream(a, b, CHANNEL_PRIORITY, 100, 1);
	stream(a, b, CHANNEL_DATA, PACKET, 2);

	expect(fill(CHANNEL_DATA, PACKET), 2 * KIB(64) / PACKET);
	expect(fill(CHANNEL_PRIORITY, 100), 5);
	run_until(b->received == 3 + 16 + 5);
	sides_close_all();
}
END_TEST

START_TEST(pools_grow_in_steps_up_to_their_ceiling)
{
	open_pair("free_list_num=2 free_list_inc=3 free_list_max=6 buffer_alignment=512", "");
	const struct pool *pool = &adapter_of(a->rails[0])->pools[POOL_PRIORITY];
	static const uint64_t sizes[] = { 2, 2, 5, 5, 5, 6 };

	stream(a, b, CHANNEL_PRIORITY, 100, 1);
	run_until(!connection_to(a, b, CHANNEL_PRIORITY)->requests);
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		expect(try_send(a, b, CHANNEL_PRIORITY, 100, 1), 1);
		expect(pool->count, sizes[i]);
	}
	run_until(b->received == 7 && pool_peek(pool));
	struct buffer *buffer;
	STAILQ_FOREACH(buffer, &pool->free, entry)
		expect((uintptr_t)buffer->bytes % 512, 0);

	stream(a, b, CHANNEL_PRIORITY, 100, 200);
	expect(pool->count, 6);
	ck_assert_uint_gt(counters_of(a)->dapl_buffer_waits, 0);
	sides_close_all();
}
END_TEST

static void limit_locked_memory(rlim_t size)
{
	expect(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ size, GIB(1) }), 0);
}

START_TEST(a_low_limit_on_locked_memory_is_named_and_outlived)
{
	limit_locked_memory(KIB(256));
	expect(setuid(NOBODY), 0);
	a = side_survey("if_include=cma1");
	require(!a->rail_count && strstr(a->said, "locked memory"), "it said: %s", a->said);
	side_close(a);

	limit_locked_memory(GIB(1));
	open_pair("", "rdma_pipeline_send_length=8KiB");
	stream(a, b, CHANNEL_DATA, 1000, 1);
	limit_locked_memory(0);
	stream(a, b, CHANNEL_DATA, PACKET, 50);
	expect(counters_of(a)->dapl_sent_bulk, 0);
	ck_assert_uint_gt(counters_of(b)->dapl_memory_errors, 0);
	expect(try_send(a, b, CHANNEL_PRIORITY, 100, 1), 1);
	expect(counters_of(a)->dapl_dropped, 1);

	limit_locked_memory(GIB(1));
	reach(a, b, CHANNEL_PRIORITY);
	run_until(adapter_may_register(adapter_of(b->rails[0])));
	stream(a, b, CHANNEL_DATA, PACKET, 50);
	ck_assert_uint_gt(counters_of(a)->dapl_sent_bulk, 0);
	sides_close_all();
}
END_TEST

START_TEST(an_eager_write_that_crosses_a_doze_wakes_the_reader)
{
	open_pair("", "");
	b->restless = true;
	stream(a, b, CHANNEL_PRIORITY, 100, 2);
	struct connection *writer = connection_to(a, b, CHANNEL_PRIORITY);
	run_until(writer->credits.peer_polls);
	/* Settle the credit, or a message that returns it would wake the reader by chance. */
	writer->credits.offer_is_new = true;
	send_control_if_due(writer);
	run_until(connection_to(b, a, CHANNEL_PRIORITY)->credits.in[CREDIT_CONTROL].freed);

	a->stopped = true;
	b->restless = false;
	run_until(!take_turns(200));
	expect(try_send(a, b, CHANNEL_PRIORITY, 100, 1), 1);
	expect(counters_of(a)->dapl_sent_eager, 1);
	a->stopped = false;
	run_until(b->received == 3);
	sides_close_all();
}
END_TEST

START_TEST(idle_rails_stay_asleep)
{
	open_pair("", "");
	stream_every_way(a, b);
	run_until(!take_turns(1500));
	stream(b, a, CHANNEL_PRIORITY, 100, 1);
	stream(b, a, CHANNEL_DATA, 1000, 1);
	sides_close_all();
}
END_TEST

START_TEST(rings_go_to_a_limited_number_of_peers)
{
	struct side *peers[3];

	a = side_open("cma1", "max_eager_rdma_peers=2");
	a->restless = true;
	for (size_t i = 0; i < COUNT_OF(peers); i++) {
		peers[i] = side_open(text("cma%zu", i + 2), "");
		sides_meet(a, peers[i]);
		stream(peers[i], a, CHANNEL_PRIORITY, 100, 50);
		expect(counters_of(peers[i])->dapl_sent_eager > 0, i < 2);
	}
	side_forget(a, peers[0]);
	stream(peers[2], a, CHANNEL_PRIORITY, 100, 50);
	ck_assert_uint_gt(counters_of(peers[2])->dapl_sent_eager, 0);
	expect(counters_of(a)->dapl_rings, 2);
	sides_close_all();
}
END_TEST

static const struct {
	enum channel channel;
	struct header header; /* its number and credits are added to the right ones */
	size_t size;
} malformed[] = {
	{ CHANNEL_PRIORITY, { .transfer = TRANSFER_PACKET }, 5 },
	{ CHANNEL_PRIORITY, { .transfer = TRANSFER_PACKET }, sizeof(struct header) },
	{ CHANNEL_PRIORITY, { .transfer = TRANSFER_PACKET, .number = 1 }, 100 },
	{ CHANNEL_PRIORITY, { .transfer = TRANSFER_PACKET, .freed[CREDIT_SLOT] = 1 }, 100 },
	{ CHANNEL_PRIORITY, { .transfer = TRANSFER_CONTROL }, 100 },
	{ CHANNEL_PRIORITY, { .transfer = TRANSFER_EAGER }, 100 },
	{ CHANNEL_PRIORITY, { .transfer = 200 }, 100 },
	{ CHANNEL_PRIORITY, { .transfer = TRANSFER_BULK, .len = 8, .packet_len = 8 }, 100 },
	{ CHANNEL_DATA, { .transfer = TRANSFER_BULK, .len = KIB(128) + 1, .packet_len = 8 }, 100 },
	{ CHANNEL_DATA, { .transfer = TRANSFER_BULK, .len = 8, .packet_len = 0 }, 100 },
};

START_TEST(a_malformed_message_ends_only_its_connection)
{
	open_pair("", "rdma_pipeline_send_length=0");
	for (uint64_t i = 0; i < COUNT_OF(malformed); i++) {
		reach(a, b, malformed[i].channel);
		struct connection *connection = connection_to(a, b, malformed[i].channel);
		struct buffer *buffer = pool_peek(&connection->adapter->pools[POOL_BURST]);
		struct header header = malformed[i].header;
		uint64_t received = b->received;

		header.number += connection->credits.next_out;
		for (enum credit credit = 0; credit < CREDIT_COUNT; credit++)
			header.freed[credit] += connection->credits.in[credit].freed;
		memcpy(buffer->bytes, &header, sizeof(header));
		DAT_LMR_TRIPLET bytes =
			region_segment(buffer->region, buffer->bytes, malformed[i].size);
		DAT_DTO_COOKIE cookie = { .as_ptr = &connection->cookies[OPERATION_REQUEST] };
		expect(dat_ep_post_send(connection->endpoint, 1, &bytes, cookie, 0), 0);
		connection->requests++;

		run_until(counters_of(a)->dapl_disconnects == i + 1);
		expect(counters_of(b)->dapl_protocol_errors, i + 1);
		expect(b->received, received);
	}
	sides_close_all();
}
END_TEST

START_TEST(an_eager_packet_waits_until_its_last_byte_has_landed)
{
	open_pair("", "");
	b->restless = true;
	stream(a, b, CHANNEL_PRIORITY, 100, 2);
	run_until(connection_to(a, b, CHANNEL_PRIORITY)->credits.peer_polls);

	b->stopped = true;
	expect(try_send(a, b, CHANNEL_PRIORITY, 100, 1), 1);
	run_until(!connection_to(a, b, CHANNEL_PRIORITY)->requests);
	uint8_t *late = connection_to(b, a, CHANNEL_PRIORITY)->exposed.base + 70;
	b->stopped = false;
	*late ^= 1;
	take_turns(0);
	expect(b->received, 2);
	*late ^= 1;
	take_turns(0);
	expect(b->received, 3);
	sides_close_all();
}
END_TEST

void add_transfer_tests(void)
{
	harness_add_loop(packets_take_the_ways_that_the_settings_allow_in_order, COUNT_OF(pairs));
	harness_add(a_stopped_receiver_takes_its_credit_and_no_more);
	harness_add(pools_grow_in_steps_up_to_their_ceiling);
	harness_add(a_low_limit_on_locked_memory_is_named_and_outlived);
	harness_add(an_eager_write_that_crosses_a_doze_wakes_the_reader);
	harness_add(an_eager_packet_waits_until_its_last_byte_has_landed);
	harness_add(idle_rails_stay_asleep);
	harness_add(rings_go_to_a_limited_number_of_peers);
	harness_add(a_malformed_message_ends_only_its_connection);
}
