/* Addresses, ports, and who a reply reaches. */
#include "tests/e2e/pair.h"

static struct xport_addr parsed(const char *written)
{
	struct xport_addr addr;

	memset(&addr, 0xff, sizeof(addr));
	require(xport_addr_parse(&addr, written) == 0, "cannot parse \"%s\"", written);
	return addr;
}

START_TEST(an_address_formats_as_it_was_written)
{
	static const char *const cases[] = {
		"local:1",     "local:65535",	 "10.0.0.2:7000",
		"127.0.0.1:7", "[fd00::2]:7000", "[fd00:1111:2222:3333:4444:5555:6666:7777]:65535",
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct xport_addr addr = parsed(cases[i]);
		char written[XPORT_ADDR_TEXT_MAX];
		size_t len = strlen(cases[i]);

		expect(xport_addr_format(&addr, written, len), -ENOSPC);
		expect(xport_addr_format(&addr, written, len + 1), len);
		ck_assert_str_eq(written, cases[i]);
		ck_assert(!addr.incarnation && !addr.reserved[0] && !addr.reserved[2]);
	}
}
END_TEST

START_TEST(an_address_may_have_a_user_a_named_port_and_a_topic)
{
	static const char *const cases[][2] = {
		{ "root@local:7000", "0@local:7000" },
		{ "60001@10.0.0.2:ssh", "60001@10.0.0.2:22" },
		{ "local:ssh/5", "local:22/5" },
		{ "4294967294@[ffff:1111:2222:3333:4444:5555:6666:7777]:65535/65535" },
	};
	struct xport_addr addr, copy;
	uint8_t bytes[XPORT_ADDR_BYTES];
	char written[XPORT_ADDR_TEXT_MAX];
	uid_t uid;

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		addr = parsed(cases[i][0]);
		ck_assert_int_gt(xport_addr_format(&addr, written, sizeof(written)), 0);
		ck_assert_str_eq(written, cases[i][1] ?: cases[i][0]);
		xport_addr_pack(&addr, bytes);
		expect(xport_addr_unpack(&copy, bytes), 0);
		ck_assert_mem_eq(&copy, &addr, sizeof(addr));
	}
	expect(xport_addr_user(&addr, &uid), 0);
	expect(uid, 4294967294);
	addr = parsed("local:1");
	expect(xport_addr_user(&addr, &uid), -ENOENT);
	expect(xport_addr_parse(&addr, "no-such-user@local:1"), -ESRCH);
	expect(xport_addr_parse(&addr, "local:no-such-service"), -ESRCH);
}
END_TEST

START_TEST(a_packed_address_has_fixed_bytes)
{
	static const uint8_t expected[XPORT_ADDR_BYTES] = { [10] = 0xff, 0xff, 10, 0, 0,    2, 8,
							    7,		 6,    5,  4, 3,    2, 1,
							    0x58,	 0x1b, 5,  0, 0xe9, 3 };
	struct xport_addr addr = parsed("1000@10.0.0.2:7000/5");
	uint8_t bytes[XPORT_ADDR_BYTES] = { 0 };

	expect(xport_addr_unpack(&addr, bytes), -EINVAL);
	addr.incarnation = UINT64_C(0x0102030405060708);
	xport_addr_pack(&addr, bytes);
	ck_assert_mem_eq(bytes, expected, sizeof(bytes));
}
END_TEST

START_TEST(a_malformed_address_is_refused)
{
	static const char *const cases[] = {
		"",
		"local",
		"local:",
		":7000",
		"local:0",
		"local:65536",
		"local:-1",
		"local:+1",
		"local: 1",
		"local:1 ",
		"local:1x",
		"local:0x10",
		"local:1:2",
		"fd00::2:7000",
		"[fd00::2]",
		"[fd00::2",
		"[fd00::2]7000",
		"[]:7000",
		"[local]:7000",
		"local:4294974296",
		"@local:1",
		"root@:1",
		"4294967295@local:1",
		"local:1/",
		"local:1/0",
		"local:1/65536",
		"local:1/ssh",
		"local:1/2/3",
		"local:/2",
	};
	struct xport_addr addr;

	for (size_t i = 0; i < COUNT_OF(cases); i++)
		ck_assert_msg(xport_addr_parse(&addr, cases[i]) == -EINVAL, "\"%s\"", cases[i]);
	expect(xport_addr_parse(&addr, text("%05000d:7000", 1)), -EINVAL);
}
END_TEST

START_TEST(a_host_name_resolves)
{
	struct xport_addr named = parsed("localhost:7000");
	struct xport_addr v4 = parsed("127.0.0.1:7000"), v6 = parsed("[::1]:7000");

	ck_assert(!xport_addr_compare(&named, &v4) || !xport_addr_compare(&named, &v6));
}
END_TEST

START_TEST(addresses_order_by_node_port_and_incarnation)
{
	struct xport_addr rising[] = { parsed("local:255"),  parsed("local:255"),
				       parsed("local:255"),  parsed("local:256"),
				       parsed("10.0.0.1:9"), parsed("10.0.0.2:1") };

	rising[1].incarnation = 1;
	rising[2].incarnation = UINT64_C(1) << 63;
	for (int i = 0; i < (int)COUNT_OF(rising); i++) {
		for (int j = 0; j < (int)COUNT_OF(rising); j++) {
			int order = xport_addr_compare(&rising[i], &rising[j]);

			expect((order > 0) - (order < 0), (i > j) - (i < j));
			expect(xport_addr_hash(&rising[i]) == xport_addr_hash(&rising[j]),
			       i == j || MAX(i, j) <= 2);
		}
	}
}
END_TEST

START_TEST(every_name_of_this_node_reaches_it_in_order)
{
	struct pair pair = pair_connected(_i);
	struct xport_addr names[] = { parsed("local:7000"), addr_of(pair.rx), pair.addr,
				      parsed(text("%u@%s:7000", getuid(), pair.to->address)) };

	for (size_t i = 0; i < 200; i++) {
		pair.addr = names[i / 3 % COUNT_OF(names)];
		pair_send(&pair, 1);
	}
	pair_drain(&pair);
}
END_TEST

static int matches(struct xport *ep, const char *named, const struct xport_addr *from)
{
	struct xport_addr addr = parsed(named);

	return xport_addr_match(ep, &addr, from);
}

START_TEST(a_reply_matches_the_address_that_was_asked)
{
	struct pair pair = pair_connected(_i);
	const char *node = pair.to->address;

	send_text(pair.tx, &pair.addr, "request");
	struct xport_addr client = expect_text(pair.rx, "request");
	send_text(pair.rx, &client, "reply");
	struct xport_addr from = expect_text(pair.tx, "reply"), other = from;

	expect(xport_addr_match(pair.tx, &pair.addr, &from), 1);
	expect(xport_addr_match(pair.tx, &from, &from), 1);
	other.incarnation++;
	expect(xport_addr_match(pair.tx, &other, &from), 0);
	expect(matches(pair.tx, text("%u@%s:7000", getuid(), node), &from), 1);
	expect(matches(pair.tx, text("%u@%s:7000", getuid() + 1, node), &from), 0);
	expect(matches(pair.tx, text("%s:7001", node), &from), 0);
	expect(matches(pair.tx, text("%s:7000/1", node), &from), 0);
	expect(matches(pair.tx, "127.0.0.99:7000", &from), 0);
	expect(matches(pair.tx, "local:7000", &from), pair.way != WAY_NETWORK);
}
END_TEST

START_TEST(an_exported_address_works_on_every_node)
{
	struct pair pair = pair_started(_i);
	char written[XPORT_ADDR_TEXT_MAX];

	pair.rx = node_open(pair.to, PORT, NULL);
	pair.tx = node_open(pair.from, 0, &pair.tx_options);

	struct xport_addr exported = addr_of(pair.rx);
	expect(xport_addr_export(pair.rx, &exported), 0);
	expect(xport_addr_export(pair.tx, &exported), 0);
	expect(exported.incarnation, addr_of(pair.rx).incarnation);
	xport_addr_format(&exported, written, sizeof(written));
	ck_assert_str_eq(written, text("%s:7000", pair.to->address));
	send_text(pair.tx, &exported, "hello");
	expect_text(pair.rx, "hello");
}
END_TEST

START_TEST(a_node_with_no_key_has_no_address_to_export)
{
	struct node *node = node_new();

	node_set(node, "net.key_file=/dev/null");

	struct xport *ep = node_open(node_start(node), PORT, NULL);
	struct xport_addr self = addr_of(ep);
	expect(xport_addr_export(ep, &self), -ENETDOWN);
}
END_TEST

START_TEST(from_is_the_senders_own_address)
{
	struct pair pair = pair_connected(_i);
	struct xport_addr self = addr_of(pair.tx);

	send_text(pair.tx, &pair.addr, "who");
	struct xport_addr from = expect_text(pair.rx, "who");
	if (pair.way == WAY_NETWORK)
		memcpy(self.node, node_addr(pair.from, 1).node, sizeof(self.node));
	ck_assert_uint_ne(from.incarnation, 0);
	ck_assert_mem_eq(&from, &self, sizeof(from));
	send_text(pair.rx, &from, "you");
	expect(expect_text(pair.tx, "you").incarnation, addr_of(pair.rx).incarnation);
}
END_TEST

/* Opens a client on OTHER_PORT, and returns the address that the server sees. */
static struct xport_addr call(struct pair *pair)
{
	pair->tx = node_open(pair->from, OTHER_PORT, &pair->tx_options);
	send_text(pair->tx, &pair->addr, "request");
	return expect_text(pair->rx, "request");
}

static void expect_reply_to_fail(struct pair *pair, const struct xport_addr *to)
{
	int r = xport_send(pair->rx, to, "stale", 5, PATIENCE_MS);

	expect(r ? r : xport_flush(pair->rx, to, PATIENCE_MS), -ECONNRESET);
}

START_TEST(a_reply_never_reaches_a_later_holder)
{
	struct pair pair = pair_started(_i);

	pair.rx = node_open(pair.to, PORT, &pair.rx_options);
	struct xport_addr first = call(&pair);
	xport_close(pair.tx);
	struct xport_addr second = call(&pair);

	expect_reply_to_fail(&pair, &first);
	expect_silence(pair.tx);
	send_text(pair.rx, &second, "reply");
	expect_text(pair.tx, "reply");
	expect_reply_to_fail(&pair, &first);
	send_text(pair.rx, &second, "again");
	expect_text(pair.tx, "again");
}
END_TEST

START_TEST(a_later_holder_is_replied_to_without_a_reset)
{
	struct pair pair = pair_started(_i);

	pair.rx = node_open(pair.to, PORT, &pair.rx_options);
	for (int i = 0; i < 30; i++) {
		struct xport_addr from = call(&pair);

		for (int j = 0; j <= i; j++) {
			send_text(pair.rx, &from, "reply");
			expect_text(pair.tx, "reply");
		}
		if (i % 2)
			send_text(pair.rx, &from, "never read");
		xport_close(pair.tx);
	}
}
END_TEST

START_TEST(a_port_has_one_holder_and_is_free_at_once)
{
	struct node *node = node_start(node_new());
	struct xport *second;

	node_enter(node);
	for (int i = 0; i < 300; i++) {
		struct xport *first = node_open(node, PORT, NULL);

		expect(xport_open(&second, PORT, NULL), -EADDRINUSE);
		expect(addr_of(first).port, PORT);
		xport_close(first);
	}
}
END_TEST

START_TEST(a_port_is_free_while_its_last_holders_messages_wait)
{
	struct pair pair = pair_started(_i);

	pair.tx = node_open(pair.from, OTHER_PORT, &pair.tx_options);
	struct xport_addr first = addr_of(pair.tx);
	send_text(pair.tx, &pair.addr, "parting");
	xport_close(pair.tx);
	pair.tx = node_open(pair.from, OTHER_PORT, NULL);
	pair.rx = node_open(pair.to, PORT, NULL);
	expect(expect_text(pair.rx, "parting").incarnation, first.incarnation);
}
END_TEST

START_TEST(any_port_means_a_free_unreserved_one)
{
	static bool taken[UINT16_MAX + 1];
	struct node *node = node_start(node_new());

	for (int i = 0; i < 100; i++) {
		uint16_t port = addr_of(node_open(node, 0, NULL)).port;

		ck_assert(port >= 32768 && !taken[port]);
		taken[port] = true;
	}
}
END_TEST

START_TEST(two_addresses_of_one_node_are_two_flows)
{
	struct pair pair = pair_new(WAY_NETWORK);
	struct xport_addr second = parsed("127.0.0.3:7000");

	node_set(pair.to, "net.listen=127.0.0.2,127.0.0.3");
	pair_connect(&pair);
	send_text(pair.tx, &second, "second");
	expect_text(pair.rx, "second");
	expect(flow_state(pair.tx, &second).sent, 1);
	expect(flow_state(pair.tx, &pair.addr).sent, pair.sent.next);
	pair_send(&pair, 10);
	expect(xport_reset(pair.tx, &second), 0);
	pair_drain(&pair);
}
END_TEST

int main(int argc, char **argv)
{
	harness_add(an_address_formats_as_it_was_written);
	harness_add(an_address_may_have_a_user_a_named_port_and_a_topic);
	harness_add(a_packed_address_has_fixed_bytes);
	harness_add(a_malformed_address_is_refused);
	harness_add(a_host_name_resolves);
	harness_add(addresses_order_by_node_port_and_incarnation);
	harness_add_loop(every_name_of_this_node_reaches_it_in_order, WAY_NETWORK);
	add_each_way(a_reply_matches_the_address_that_was_asked);
	add_each_way(an_exported_address_works_on_every_node);
	harness_add(a_node_with_no_key_has_no_address_to_export);
	add_each_way(from_is_the_senders_own_address);
	add_each_way(a_reply_never_reaches_a_later_holder);
	add_each_way(a_later_holder_is_replied_to_without_a_reset);
	harness_add(a_port_has_one_holder_and_is_free_at_once);
	add_each_way(a_port_is_free_while_its_last_holders_messages_wait);
	harness_add(any_port_means_a_free_unreserved_one);
	harness_add(two_addresses_of_one_node_are_two_flows);
	return harness_run(argc, argv);
}
