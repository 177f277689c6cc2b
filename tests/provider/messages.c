/* Messages, tagged and untagged, within a node and between two. */
#include "tests/provider/party.h"

/* Around each length at which the protocol changes. */
static const size_t lengths[] = { 0,	1,	     64,       65,	     4096,
				  4097, KIB(32) + 1, KIB(256), KIB(256) + 1, MIB(3) + 5 };
enum { LONGEST = MIB(3) + 5 };

static void recv_tag(struct party *party, void *buf, size_t len, uint64_t tag, void *context)
{
	expect(fi_trecv(party->ep, buf, len, NULL, PEER, tag, 0, context), 0);
}

static void send_tag(struct party *party, const void *buf, size_t len, uint64_t tag, void *context)
{
	expect(fi_tsend(party->ep, buf, len, NULL, PEER, tag, context), 0);
}

static struct fi_cq_err_entry peek(struct party *party, uint64_t tag, uint64_t flags, void *context)
{
	struct fi_msg_tagged msg = { .addr = FI_ADDR_UNSPEC, .tag = tag, .context = context };

	expect(fi_trecvmsg(party->ep, &msg, FI_PEEK | flags), 0);
	return party_next(party);
}

static void await_arrival(struct party *party, uint64_t tag)
{
	eventually((parties_progress(), !peek(party, tag, 0, NULL).err));
}

START_TEST(every_length_arrives_whether_expected_or_not)
{
	struct parties two = parties_open(_i);
	char *out = patterned(LONGEST, 0), *in = patterned(LONGEST, 0);

	for (size_t i = 0; i < 2 * COUNT_OF(lengths); i++) {
		size_t len = lengths[i / 2];
		uint64_t tag = ~(uint64_t)i, data = i % 3 ? i : i << 40;

		pattern_fill(out, len, i);
		if (i % 2)
			recv_tag(two.b, in, LONGEST, tag, in);
		expect(fi_tsenddata(two.a->ep, out, len, NULL, data, PEER, tag, out), 0);
		if (i % 2 == 0) {
			await_arrival(two.b, tag);
			recv_tag(two.b, in, LONGEST, tag, in);
		}

		struct fi_cq_err_entry got = party_expect(two.b, in, 0);
		expect(got.flags, FI_RECV | FI_TAGGED | FI_REMOTE_CQ_DATA);
		expect(got.len, len);
		expect(got.tag, tag);
		expect(got.data, data);
		expect(two.b->source, PEER);
		require(pattern_matches(in, len, i), "%zu bytes differ", len);
		expect(party_expect(two.a, out, 0).flags, FI_SEND | FI_TAGGED);
	}
	expect(fi_cntr_read(two.a->transmitted), 2 * COUNT_OF(lengths));
	expect(fi_cntr_read(two.b->received), 2 * COUNT_OF(lengths));
	parties_close(two);
}
END_TEST

static void split(uint64_t *seed, char *buf, size_t len, struct iovec parts[4])
{
	for (int i = 0; i < 4; i++) {
		parts[i] = (struct iovec){ buf, i < 3 ? seeded_below(seed, len + 1) : len };
		buf += parts[i].iov_len;
		len -= parts[i].iov_len;
	}
}

/* Far more than the flows and the credit hold, both ways at once, with the receives posted late. */
START_TEST(scattered_messages_match_in_order_in_both_directions)
{
	enum { COUNT = 300 };
	struct parties two = parties_open(_i);
	struct party *sides[] = { two.a, two.b };
	uint64_t seed = number_from_env("XPORT_TEST_SEED", 1);
	struct iovec parts[4];
	size_t lens[COUNT];
	char *in[COUNT];

	for (size_t i = 0; i < COUNT; i++) {
		lens[i] = seeded_below(&seed, UINT64_C(2) << seeded_below(&seed, 21));
		split(&seed, patterned(lens[i], i), lens[i], parts);
		expect(fi_sendv(sides[i % 2]->ep, parts, NULL, 4, PEER, NULL), 0);
	}
	for (size_t i = 0; i < COUNT; i++) {
		split(&seed, in[i] = patterned(lens[i], 0), lens[i], parts);
		expect(fi_recvv(sides[!(i % 2)]->ep, parts, NULL, 4, PEER, numbered(i)), 0);
		parties_progress();
	}
	for (size_t i = 0; i < 2 * (size_t)COUNT; i++)
		expect(party_next(sides[i % 2]).err, 0);
	for (size_t i = 0; i < COUNT; i++)
		require(pattern_matches(in[i], lens[i], i), "message %zu differs", i);
	parties_close(two);
}
END_TEST

START_TEST(a_short_buffer_gets_a_prefix_and_an_error)
{
	struct parties two = parties_open(_i);
	char *out = patterned(LONGEST, 1), *in = patterned(LONGEST, 2);

	for (size_t i = 2; i < 2 * COUNT_OF(lengths); i++) {
		size_t len = lengths[i / 2], room = i % 2 ? len - 1 : 0;

		memset(in, 0, len);
		in[room] = (char)~out[room];
		recv_tag(two.b, in, room, i, in);
		send_tag(two.a, out, len, i, out);

		struct fi_cq_err_entry got = party_expect(two.b, in, FI_ETRUNC);
		expect(got.len, room);
		expect(got.olen, len - room);
		expect(got.tag, i);
		require(!memcmp(in, out, room) && in[room] != out[room], "wrong bytes of %zu", len);
		party_expect(two.a, out, 0);
	}
	parties_close(two);
}
END_TEST

START_TEST(a_directed_receive_waits_for_its_own_sender)
{
	struct parties two = parties_open(_i);
	struct party *third = party_open(two.node_b);
	char from_a[2], from_any[2];

	expect(party_insert(third, two.b->name), PEER);
	recv_tag(two.b, from_a, 2, 7, from_a);
	expect(fi_trecv(two.b->ep, from_any, 2, NULL, FI_ADDR_UNSPEC, 0, 0xf, from_any), 0);
	post(fi_tinject(third->ep, "3", 2, PEER, 7));
	party_expect(two.b, from_any, 0);
	expect(two.b->source, FI_ADDR_NOTAVAIL);
	post(fi_tinject(two.a->ep, "a", 2, PEER, 7));
	party_expect(two.b, from_a, 0);
	require(!strcmp(from_a, "a") && !strcmp(from_any, "3"), "crossed");

	/* The index now means the third. */
	expect(fi_av_remove(two.b->av, &(fi_addr_t){ PEER }, 1, 0), 0);
	expect(fi_tinject(two.b->ep, "b", 2, PEER, 7), -FI_EINVAL);
	expect(party_insert(two.b, third->name), PEER);
	recv_tag(third, from_any, 2, 7, from_any);
	post(fi_tinject(two.b->ep, "b", 2, PEER, 7));
	party_expect(third, from_any, 0);
	party_close(third);
	parties_close(two);
}
END_TEST

START_TEST(a_server_can_be_named_by_host_and_port)
{
	struct node *far = node_start(node_new()),
		    *near = _i == ONE_NODE ? far : node_start(node_new());
	struct fi_info *hints;
	fi_addr_t index;
	char in[2];

	node_enter(far);
	expect(fi_getinfo(FI_VERSION(1, 17), NULL, "7000", FI_SOURCE, hints_new(), &hints), 0);

	struct parties two = { party_open(near), party_open_with(far, hints, 0) };
	expect(fi_av_insertsvc(two.a->av, far->address, "7000", &index, 0, NULL), 1);
	party_insert(two.b, two.a->name);
	recv_tag(two.b, in, 2, 1, in);
	post(fi_tinject(two.a->ep, "?", 2, index, 1));
	party_expect(two.b, in, 0);
	recv_tag(two.a, in, 2, 2, in);
	post(fi_tinject(two.b->ep, "!", 2, PEER, 2));
	party_expect(two.a, in, 0);
	expect(two.a->source, index);
	fi_freeinfo(hints);
	parties_close(two);
}
END_TEST

START_TEST(a_peek_finds_claims_or_discards)
{
	struct parties two = parties_open(_i);
	char *out = patterned(MIB(1), 1), *in = patterned(MIB(1), 2);
	struct fi_context claim;

	expect(peek(two.b, 1, 0, &claim).err, FI_ENOMSG);
	for (uint64_t tag = 1; tag <= 3; tag++)
		send_tag(two.a, out, MIB(1), tag, numbered(tag));
	await_arrival(two.b, 3);
	expect(peek(two.b, 1, 0, &claim).len, MIB(1));
	expect(peek(two.b, 1, FI_CLAIM, &claim).len, MIB(1));
	expect(peek(two.b, 1, 0, NULL).err, FI_ENOMSG);
	party_expect_nothing(two.a);

	struct fi_msg_tagged msg = { &(struct iovec){ in, MIB(1) }, NULL, 1, .context = &claim };
	expect(fi_trecvmsg(two.b->ep, &msg, FI_CLAIM), 0);
	expect(party_expect(two.b, &claim, 0).len, MIB(1));
	require(pattern_matches(in, MIB(1), 1), "the claimed message differs");
	party_expect(two.a, numbered(1), 0);

	expect(peek(two.b, 2, FI_DISCARD, NULL).err, 0);
	party_expect(two.a, numbered(2), 0);
	expect(peek(two.b, 3, FI_CLAIM, &claim).err, 0);
	expect(fi_trecvmsg(two.b->ep, &msg, FI_CLAIM | FI_DISCARD), 0);
	party_expect(two.b, &claim, 0);
	party_expect(two.a, numbered(3), 0);
	expect(peek(two.b, 2, 0, NULL).err, FI_ENOMSG);
	parties_close(two);
}
END_TEST

START_TEST(a_cancelled_receive_leaves_the_message_to_the_next)
{
	struct parties two = parties_open(ONE_NODE);
	char first[2] = "", second[2];

	recv_tag(two.b, first, 2, 1, first);
	recv_tag(two.b, second, 2, 1, second);
	expect(fi_cancel(&two.b->ep->fid, first), 0);
	party_expect(two.b, first, FI_ECANCELED);
	post(fi_tinject(two.a->ep, "x", 2, PEER, 1));
	party_expect(two.b, second, 0);
	expect(fi_cancel(&two.b->ep->fid, second), -FI_ENOENT);
	expect(first[0], 0);
	expect(fi_cntr_readerr(two.b->received), 1);
	parties_close(two);
}
END_TEST

/* The long message is matched first and finishes last, so it is the one to release the buffer. */
START_TEST(a_multi_receive_buffer_is_released_by_its_last_completion)
{
	struct parties two = parties_open(_i);
	char *out = patterned(MIB(1), 1), *in = patterned(MIB(1) + 300, 2);
	struct fi_msg msg = { &(struct iovec){ in, MIB(1) + 300 }, NULL, 1, FI_ADDR_UNSPEC, in };

	expect(fi_setopt(&two.b->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &(size_t){ 101 },
			 sizeof(size_t)),
	       0);
	expect(fi_send(two.a->ep, out, MIB(1), NULL, PEER, out), 0);
	for (int i = 0; i < 3; i++)
		post(fi_inject(two.a->ep, out + i, 100, PEER));
	post(fi_tinject(two.a->ep, "", 0, PEER, 9));
	await_arrival(two.b, 9);
	expect(fi_recvmsg(two.b->ep, &msg, FI_MULTI_RECV), 0);
	for (size_t i = 0; i < 2; i++) {
		struct fi_cq_err_entry got = party_expect(two.b, in, 0);

		expect(got.flags, FI_RECV | FI_MSG);
		require(got.buf == in + MIB(1) + 100 * i && !memcmp(got.buf, out + i, 100),
			"misplaced");
	}
	expect(party_expect(two.b, in, 0).flags, FI_RECV | FI_MSG | FI_MULTI_RECV);
	require(pattern_matches(in, MIB(1), 1), "the long message differs");

	expect(fi_recvmsg(two.b->ep, &msg, FI_MULTI_RECV), 0);
	expect(party_expect(two.b, in, 0).len, 100);
	expect(fi_cancel(&two.b->ep->fid, in), 0);
	require(party_expect(two.b, in, FI_ECANCELED).flags & FI_MULTI_RECV, "not released");
	parties_close(two);
}
END_TEST

START_TEST(selective_completion_counts_all_and_reports_some)
{
	struct node *node = node_start(node_new());
	struct party *self = party_open_with(node, hints_new(), FI_SELECTIVE_COMPLETION);
	struct fi_msg msg = { &(struct iovec){ "x", 2 }, NULL, 1, PEER, numbered(2) };
	char in[2];

	party_insert(self, self->name);
	expect(fi_recv(self->ep, in, 2, NULL, PEER, in), 0);
	expect(fi_send(self->ep, "x", 2, NULL, PEER, numbered(1)), 0);
	expect(fi_sendmsg(self->ep, &msg, FI_COMPLETION), 0);
	party_expect(self, numbered(2), 0);
	expect(fi_cntr_wait(self->received, 1, PATIENCE_MS), 0);
	expect(fi_cntr_read(self->transmitted), 2);
	party_expect_nothing(self);
	expect(fi_recv(self->ep, in, 1, NULL, PEER, in), 0);
	party_expect(self, in, FI_ETRUNC);
	party_close(self);
}
END_TEST

START_TEST(a_send_can_wait_for_delivery_or_for_its_match)
{
	struct parties two = parties_open(_i);
	struct fi_msg_tagged msg = { &(struct iovec){ "x", 2 }, NULL, 1, PEER, .context = &msg };
	struct fi_cq_tagged_entry entry;
	char in[2];

	expect(fi_tsendmsg(two.a->ep, &msg, FI_DELIVERY_COMPLETE), 0);
	expect(fi_cq_sread(two.a->cq, &entry, 1, NULL, 50), -FI_EAGAIN);
	party_expect(two.a, &msg, 0);
	msg.tag = 1;
	expect(fi_tsendmsg(two.a->ep, &msg, FI_MATCH_COMPLETE), 0);
	await_arrival(two.b, 1);
	party_expect_nothing(two.a);
	recv_tag(two.b, in, 2, 1, in);
	party_expect(two.a, &msg, 0);
	parties_close(two);
}
END_TEST

START_TEST(unexpected_messages_wait_at_their_sender)
{
	enum { COUNT = 2000, LEN = KIB(200), CREDIT = MIB(4) };
	struct parties two = parties_open(_i);
	char *out = patterned(LEN, 1), *in = patterned(LEN, 2);

	for (int i = 0; i < COUNT; i++)
		send_tag(two.a, out, LEN, i, out);
	await_arrival(two.b, COUNT - 1);
	expect(fi_cntr_read(two.a->transmitted), CREDIT / LEN);
	for (int i = 0; i < 100; i++) {
		memset(in, 0, LEN);
		recv_tag(two.b, in, LEN, i, in);
		party_expect(two.b, in, 0);
		require(pattern_matches(in, LEN, 1), "message %d differs", i);
	}

	/* The credit is back. */
	send_tag(two.a, out, LEN, COUNT, numbered(0));
	while (party_next(two.a).op_context != numbered(0))
		;
	parties_close(two);
}
END_TEST

/* A search along a list would take some minutes over this. */
START_TEST(a_hundred_thousand_match_in_reverse)
{
	enum { COUNT = 100000 };
	struct parties two = parties_open(ONE_NODE);
	uint64_t *in = patterned(COUNT * sizeof(*in), 0);
	bool are_expected = _i;

	harness_allow(60);
	for (uint64_t i = 0; are_expected && i < COUNT; i++)
		recv_tag(two.b, &in[i], sizeof(*in), i, NULL);
	for (uint64_t i = COUNT; i-- > 0;)
		post(fi_tinject(two.a->ep, &i, sizeof(i), PEER, i));
	while (!are_expected && peek(two.b, 0, 0, NULL).err)
		;
	for (uint64_t i = 0; !are_expected && i < COUNT; i++)
		recv_tag(two.b, &in[i], sizeof(*in), i, NULL);
	expect(fi_cntr_wait(two.b->received, COUNT, PATIENCE_MS), 0);
	for (uint64_t i = 0; i < COUNT; i++)
		expect(in[i], i);
	parties_close(two);
}
END_TEST

int main(int argc, char **argv)
{
	harness_add_loop(every_length_arrives_whether_expected_or_not, PLACEMENTS);
	harness_add_loop(scattered_messages_match_in_order_in_both_directions, PLACEMENTS);
	harness_add_loop(a_short_buffer_gets_a_prefix_and_an_error, PLACEMENTS);
	harness_add_loop(a_directed_receive_waits_for_its_own_sender, PLACEMENTS);
	harness_add_loop(a_server_can_be_named_by_host_and_port, PLACEMENTS);
	harness_add_loop(a_peek_finds_claims_or_discards, PLACEMENTS);
	harness_add(a_cancelled_receive_leaves_the_message_to_the_next);
	harness_add_loop(a_multi_receive_buffer_is_released_by_its_last_completion, PLACEMENTS);
	harness_add(selective_completion_counts_all_and_reports_some);
	harness_add_loop(a_send_can_wait_for_delivery_or_for_its_match, PLACEMENTS);
	harness_add_loop(unexpected_messages_wait_at_their_sender, PLACEMENTS);
	harness_add_loop(a_hundred_thousand_match_in_reverse, 2);
	return harness_run(argc, argv);
}
