/* Reads, writes and atomics. */
#include "provider/transfer/wire.h"
#include "tests/provider/party.h"

#include <complex.h>

enum { KEY = 42, READ_KEY, WRITE_KEY };

static struct fid_mr *expose(struct party *party, void *buf, size_t len, uint64_t access,
			     uint64_t key)
{
	struct fid_mr *region;

	expect(fi_mr_reg(party->domain, buf, len, access, 0, key, 0, &region, NULL), 0);
	return region;
}

START_TEST(what_is_written_is_read_back)
{
	static const size_t lengths[] = { 0, 1, 4096, 4097, KIB(128) + 1, MIB(5) };
	struct parties two = parties_open(_i);
	char *memory = patterned(MIB(5) + 3, 0), *in = patterned(MIB(5), 0);
	struct fid_mr *region =
		expose(two.b, memory, MIB(5) + 3, FI_REMOTE_READ | FI_REMOTE_WRITE, KEY);

	for (size_t i = 0; i < COUNT_OF(lengths); i++) {
		size_t len = lengths[i];
		char *out = patterned(len, i + 1);

		post(fi_writedata(two.a->ep, out, len, NULL, i, PEER, 3, KEY, out));
		post(fi_read(two.a->ep, in, len, NULL, PEER, 3, KEY, in));
		expect(party_expect(two.a, out, 0).flags, FI_RMA | FI_WRITE);
		require(!memcmp(memory + 3, out, len), "%zu bytes were not there on completion",
			len);
		expect(party_expect(two.a, in, 0).flags, FI_RMA | FI_READ);
		require(!memcmp(in, out, len), "%zu bytes differ", len);

		struct fi_cq_err_entry told = party_expect(two.b, NULL, 0);
		expect(told.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
		expect(told.data, i);
	}
	expect(fi_cntr_read(two.b->received), 2 * COUNT_OF(lengths));
	expect(fi_close(&region->fid), 0);
	parties_close(two);
}
END_TEST

START_TEST(a_wrong_key_range_or_right_touches_nothing)
{
	enum { LEN = MIB(1) };
	static const struct {
		uint64_t key, address, len;
	} wrong[] = { { 7, 0, 8 },
		      { KEY, LEN - 7, 8 },
		      { KEY, 8, LEN },
		      { KEY, 0, LEN + 8 },
		      { KEY, UINT64_MAX - 3, 8 } };
	struct parties two = parties_open(ONE_NODE);
	char *memory = patterned(LEN + 8, 1), *buf = patterned(LEN + 8, 2);
	struct fid_mr *regions[] = { expose(two.b, memory, LEN, FI_REMOTE_READ | FI_REMOTE_WRITE,
					    KEY),
				     expose(two.b, memory, LEN, FI_REMOTE_READ, READ_KEY),
				     expose(two.b, memory, LEN, FI_REMOTE_WRITE, WRITE_KEY) };
	struct fid_ep *ep = two.a->ep;
	struct fid_mr *clash;

	expect(fi_mr_reg(two.b->domain, buf, 8, FI_REMOTE_READ, 0, KEY, 0, &clash, NULL),
	       -FI_ENOKEY);
	for (size_t i = 0; i < COUNT_OF(wrong); i++) {
		post(fi_write(ep, buf, wrong[i].len, NULL, PEER, wrong[i].address, wrong[i].key,
			      NULL));
		post(fi_read(ep, buf, wrong[i].len, NULL, PEER, wrong[i].address, wrong[i].key,
			     NULL));
		post(fi_atomic(ep, buf, 1, NULL, PEER, wrong[i].address + wrong[i].len - 8,
			       wrong[i].key, FI_UINT64, FI_SUM, NULL));
	}
	post(fi_inject_write(ep, buf, 8, PEER, 0, READ_KEY));
	post(fi_read(ep, buf, 8, NULL, PEER, 0, WRITE_KEY, NULL));
	for (uint64_t key = READ_KEY; key <= WRITE_KEY; key++)
		post(fi_fetch_atomic(ep, buf, 1, NULL, buf, NULL, PEER, 0, key, FI_UINT64, FI_SUM,
				     NULL));
	for (size_t i = 0; i < 3 * COUNT_OF(wrong) + 4; i++)
		party_expect(two.a, NULL, FI_EACCES);

	for (size_t i = 0; i < COUNT_OF(regions); i++)
		expect(fi_close(&regions[i]->fid), 0);
	post(fi_write(ep, buf, 8, NULL, PEER, 0, KEY, NULL));
	party_expect(two.a, NULL, FI_EACCES);
	require(pattern_matches(memory, LEN + 8, 1) && pattern_matches(buf, LEN + 8, 2), "touched");
	parties_close(two);
}
END_TEST

enum { PIECE = 64, TWO_PIECES = 2 * PIECE };

static void send_piece(struct xport *writer, const struct xport_addr *to, const char *bytes,
		       size_t offset)
{
	struct header header = { RECORD_WRITE, .key = KEY, .len = TWO_PIECES, .offset = offset,
				 .id = 1 };
	struct iovec parts[] = { { &header, sizeof(header) }, { (char *)bytes + offset, PIECE } };

	expect(xport_sendv(writer, to, parts, COUNT_OF(parts), PATIENCE_MS), 0);
}

static uint32_t error_of_next_ack(struct xport *writer)
{
	struct header ack;
	ssize_t len;

	eventually((parties_progress(), len = xport_recv(writer, NULL, &ack, sizeof(ack), 0)) !=
		   -EAGAIN);
	expect(len, sizeof(ack));
	expect(ack.kind, RECORD_ACK);
	return ack.error;
}

/* The writer is no provider, so that a message can show when the first piece has been taken. */
START_TEST(a_region_that_opens_during_a_write_gets_none_of_it)
{
	struct node *node = node_start(node_new());
	struct party *target = party_open(node);
	struct xport *writer = node_open(node, 0, NULL);
	char *memory = patterned(TWO_PIECES, 1), *out = patterned(TWO_PIECES, 2);
	struct xport_addr to;

	expect(xport_addr_unpack(&to, (const uint8_t *)target->name), 0);
	expect(fi_recv(target->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, numbered(0)), 0);
	send_piece(writer, &to, out, 0);
	expect(xport_send(writer, &to, &(struct header){ RECORD_SHORT }, SHORT_HEADER, PATIENCE_MS),
	       0);
	party_expect(target, numbered(0), 0);

	struct fid_mr *region = expose(target, memory, TWO_PIECES, FI_REMOTE_WRITE, KEY);
	send_piece(writer, &to, out, PIECE);
	expect(error_of_next_ack(writer), FI_EACCES);
	require(pattern_matches(memory, TWO_PIECES, 1), "touched");

	send_piece(writer, &to, out, 0);
	send_piece(writer, &to, out, PIECE);
	expect(error_of_next_ack(writer), 0);
	require(pattern_matches(memory, TWO_PIECES, 2), "the next write differs");
	expect(fi_close(&region->fid), 0);
	xport_close(writer);
	party_close(target);
}
END_TEST

START_TEST(closing_a_region_ends_a_read_of_it)
{
	enum { LEN = MIB(32) };
	struct parties two = parties_open(ONE_NODE);
	char *memory = patterned(LEN, 1), *in = patterned(LEN, 2);
	struct fid_mr *region = expose(two.b, memory, LEN, FI_REMOTE_READ, KEY);

	post(fi_read(two.a->ep, in, LEN, NULL, PEER, 0, KEY, in));
	eventually((fi_cq_read(two.a->cq, NULL, 0), fi_cntr_read(two.b->received)));
	expect(fi_close(&region->fid), 0);
	party_expect(two.a, in, FI_EACCES);
	parties_close(two);
}
END_TEST

START_TEST(an_answer_that_had_no_room_is_sent_on_closing)
{
	struct parties two = parties_open(ONE_NODE);
	char *memory = patterned(INJECT_MAX, 1), *in = patterned(INJECT_MAX, 2);
	char *filler = patterned(INJECT_MAX, 3);
	struct fid_mr *region = expose(two.b, memory, INJECT_MAX, FI_REMOTE_READ, KEY);
	uint64_t count = 0;

	/* Only the target polls, until the flow that its answer needs has stayed full. */
	for (uint64_t sent_ms = now_ms(); now_ms() - sent_ms < 200; fi_cq_read(two.b->cq, NULL, 0))
		for (; !fi_inject(two.b->ep, filler, INJECT_MAX, PEER); count++)
			sent_ms = now_ms();
	expect(fi_read(two.a->ep, in, INJECT_MAX, NULL, PEER, 0, KEY, in), 0);
	expect(fi_cntr_wait(two.b->received, 1, PATIENCE_MS), 0);
	expect(fi_close(&region->fid), 0);
	for (uint64_t i = 0; i < count; i++)
		expect(fi_recv(two.a->ep, filler, INJECT_MAX, NULL, PEER, filler), 0);
	expect(fi_cntr_wait(two.a->received, count, PATIENCE_MS), 0);
	party_close(two.b);
	for (uint64_t i = 0; i <= count; i++)
		party_expect(two.a, i < count ? filler : in, 0);
	require(pattern_matches(in, INJECT_MAX, 1), "what was read differs");
	party_close(two.a);
}
END_TEST

START_TEST(a_basic_region_has_addresses_and_a_key_of_the_providers)
{
	struct fi_info *hints = hints_new();
	uint64_t memory[2] = { 0 };

	hints->domain_attr->mr_mode = 1; /* FI_MR_BASIC, which version 2 warns about */

	struct party *self = party_open_with(node_start(node_new()), hints, 0);
	struct fid_mr *first = expose(self, memory, 8, FI_REMOTE_WRITE, KEY);
	struct fid_mr *second = expose(self, memory + 1, 8, FI_REMOTE_WRITE, KEY);
	party_insert(self, self->name);
	post(fi_inject_write(self->ep, &(uint64_t){ 5 }, 8, PEER, (uintptr_t)&memory[1],
			     fi_mr_key(second)));
	expect(fi_cntr_wait(self->transmitted, 1, PATIENCE_MS), 0);
	require(memory[0] == 0 && memory[1] == 5, "misplaced");
	expect(fi_close(&first->fid), 0);
	expect(fi_close(&second->fid), 0);
	party_close(self);
}
END_TEST

/* Applies @operation to @len bytes that hold @before, at an aligned and an unaligned address. */
static void check(struct parties two, char *memory, enum fi_datatype datatype, enum fi_op operation,
		  size_t len, const void *before, const void *operand, const void *comparand,
		  const void *after)
{
	for (size_t at = 0; at < 2; at++) {
		char old[16];

		memcpy(memory + at, before, len);
		post(operation >= FI_CSWAP
			     ? fi_compare_atomic(two.a->ep, operand, 1, NULL, comparand, NULL, old,
						 NULL, PEER, at, KEY, datatype, operation, NULL)
			     : fi_fetch_atomic(two.a->ep, operand, 1, NULL, old, NULL, PEER, at,
					       KEY, datatype, operation, NULL));
		expect(party_expect(two.a, NULL, 0).flags, FI_ATOMIC | FI_READ);
		require(!memcmp(old, before, len) && !memcmp(memory + at, after, len),
			"operation %d on type %d is wrong", operation, datatype);
	}
}

#define CHECK(type, datatype, operation, before, operand, comparand, after)                        \
	check(two, memory, datatype, operation, sizeof(type), &(type){ before },                   \
	      &(type){ operand }, &(type){ comparand }, &(type){ after })

START_TEST(each_atomic_operation_computes_what_it_should)
{
	struct parties two = parties_open(ONE_NODE);
	char *memory = patterned(32, 0);
	struct fid_mr *region = expose(two.b, memory, 32, FI_REMOTE_READ | FI_REMOTE_WRITE, KEY);
	size_t count;

	CHECK(int8_t, FI_INT8, FI_MIN, 1, -1, 0, -1);
	CHECK(uint8_t, FI_UINT8, FI_MAX, 1, 255, 0, 255);
	CHECK(int32_t, FI_INT32, FI_SUM, INT32_MAX, 1, 0, INT32_MIN);
	CHECK(uint16_t, FI_UINT16, FI_PROD, 65535, 65535, 0, 1);
	CHECK(int16_t, FI_INT16, FI_LOR, 0, 4, 0, 1);
	CHECK(float, FI_FLOAT, FI_LAND, 0.5F, 4, 0, 1);
	CHECK(uint32_t, FI_UINT32, FI_LXOR, 2, 4, 0, 0);
	CHECK(uint64_t, FI_UINT64, FI_BOR, 6, 3, 0, 7);
	CHECK(uint64_t, FI_UINT64, FI_BAND, 6, 3, 0, 2);
	CHECK(uint64_t, FI_UINT64, FI_BXOR, 6, 3, 0, 5);
	CHECK(double, FI_DOUBLE, FI_ATOMIC_READ, 1.5, 2, 0, 1.5);
	CHECK(double, FI_DOUBLE, FI_ATOMIC_WRITE, 1.5, 2, 0, 2);
	CHECK(double complex, FI_DOUBLE_COMPLEX, FI_PROD, 1 + 2 * I, 3 + I, 0, 1 + 7 * I);
	CHECK(uint8_t, FI_UINT8, FI_MSWAP, 0xab, 0xcd, 0x0f, 0xad);
	for (int64_t c = -1; c <= 1; c++) {
		CHECK(int64_t, FI_INT64, FI_CSWAP, 0, 9, c, c == 0 ? 9 : 0);
		CHECK(int64_t, FI_INT64, FI_CSWAP_NE, 0, 9, c, c != 0 ? 9 : 0);
		CHECK(int64_t, FI_INT64, FI_CSWAP_LE, 0, 9, c, c <= 0 ? 9 : 0);
		CHECK(int64_t, FI_INT64, FI_CSWAP_LT, 0, 9, c, c < 0 ? 9 : 0);
		CHECK(int64_t, FI_INT64, FI_CSWAP_GE, 0, 9, c, c >= 0 ? 9 : 0);
		CHECK(int64_t, FI_INT64, FI_CSWAP_GT, 0, 9, c, c > 0 ? 9 : 0);
	}
	expect(fi_atomicvalid(two.a->ep, FI_DOUBLE, FI_BOR, &count), -FI_EOPNOTSUPP);
	expect(fi_atomicvalid(two.a->ep, FI_INT64, FI_CSWAP, &count), -FI_EOPNOTSUPP);
	expect(fi_atomicvalid(two.a->ep, FI_INT8, FI_SUM, &count), 0);
	expect(fi_atomic(two.a->ep, memory, count + 1, NULL, PEER, 0, KEY, FI_INT8, FI_SUM, NULL),
	       -FI_EMSGSIZE);
	expect(fi_close(&region->fid), 0);
	parties_close(two);
}
END_TEST

/* More than may be outstanding, and than the flows hold. */
START_TEST(a_flood_of_atomics_loses_none)
{
	enum { COUNT = 50000 };
	struct parties two = parties_open(_i);
	uint64_t sums[2] = { 0 };
	struct fid_mr *region = expose(two.b, sums, sizeof(sums), FI_REMOTE_WRITE, KEY);

	for (uint64_t i = 0; i < COUNT; i++)
		post(fi_inject_atomic(two.a->ep, ((uint64_t[]){ 1, i }), 2, PEER, 0, KEY, FI_UINT64,
				      FI_SUM));
	while (fi_cntr_read(two.a->transmitted) < COUNT)
		parties_progress();
	expect(sums[0], COUNT);
	expect(sums[1], (uint64_t)COUNT * (COUNT - 1) / 2);
	expect(fi_close(&region->fid), 0);
	parties_close(two);
}
END_TEST

int main(int argc, char **argv)
{
	harness_add_loop(what_is_written_is_read_back, PLACEMENTS);
	harness_add(a_wrong_key_range_or_right_touches_nothing);
	harness_add(a_region_that_opens_during_a_write_gets_none_of_it);
	harness_add(closing_a_region_ends_a_read_of_it);
	harness_add(an_answer_that_had_no_room_is_sent_on_closing);
	harness_add(a_basic_region_has_addresses_and_a_key_of_the_providers);
	harness_add(each_atomic_operation_computes_what_it_should);
	harness_add_loop(a_flood_of_atomics_loses_none, PLACEMENTS);
	return harness_run(argc, argv);
}
