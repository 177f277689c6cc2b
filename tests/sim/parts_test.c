/* Small modules of the link and the flows, each alone. */
#include "daemon/flows/sink.h"
#include "daemon/link/paths/pairing.h"
#include "daemon/link/recovery/ack_tracker.h"
#include "daemon/link/recovery/congestion.h"
#include "daemon/link/streams/in_streams.h"
#include "tests/sim/scene.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

START_TEST(ranges_agree_with_a_bitmap_across_the_wrap)
{
	enum { SPAN = 300 };
	const uint64_t base = UINT64_MAX - SPAN / 2;
	struct ranges set = { 0 };
	bool bits[SPAN + 8] = { 0 };

	scene_open(2, lan);
	for (int step = 0; step < 3000; step++) {
		uint64_t start = world_below(world, SPAN), len = 1 + world_below(world, 4);
		bool drops = step % 30 == 0;

		if (drops)
			ranges_drop_before(&set, base + start);
		else
			ck_assert(ranges_add(&set,
					     (struct range){ base + start, base + start + len }));
		memset(bits + (drops ? 0 : start), !drops, drops ? start : len);

		uint32_t runs = 0, wrong = 0;
		for (uint64_t i = 0; i < COUNT_OF(bits); i++) {
			wrong += bits[i] !=
				 ranges_overlap(&set, (struct range){ base + i, base + i + 1 });
			runs += bits[i] && (!i || !bits[i - 1]);
		}
		ck_assert(!wrong && set.count == runs);
	}
	ranges_clear(&set);
}
END_TEST

static enum freshness offer_number(struct ack_tracker *tracker, uint64_t number)
{
	struct range one = { number, number + 1 };
	enum freshness freshness = ack_tracker_check(tracker, one);

	ck_assert(freshness != NUMBER_FRESH || ack_tracker_add(tracker, one, 0));
	return freshness;
}

START_TEST(the_replay_window_takes_each_number_once)
{
	struct ack_tracker tracker;

	ack_tracker_init(&tracker, 100);
	ck_assert_int_eq(offer_number(&tracker, 99), NUMBER_TOO_OLD);
	for (uint64_t number = 105; number >= 100; number -= 1 + (number == 103)) {
		ck_assert_int_eq(offer_number(&tracker, number), NUMBER_FRESH);
		ck_assert_int_eq(offer_number(&tracker, number), NUMBER_REPEATED);
	}
	ck_assert_int_eq(offer_number(&tracker, 102 + WINDOW_PACKETS - 1), NUMBER_FRESH);
	ck_assert_int_eq(offer_number(&tracker, 101), NUMBER_TOO_OLD);
	ck_assert_int_eq(offer_number(&tracker, 102), NUMBER_FRESH);
	ack_tracker_shrink(&tracker);
	ck_assert_int_eq(offer_number(&tracker, 102), NUMBER_TOO_OLD);
}
END_TEST

START_TEST(an_ack_has_the_documented_bytes)
{
	static const uint8_t expected[] = { FRAME_ACK, 1, 8, 0, 0, 0, 0xe8, 3, 0, 0, 0, 0, 0xe8,
					    3,	       0, 0, 8, 0, 0, 0,    1, 0, 2, 0, 2, 0 };
	struct ack_tracker tracker;
	uint8_t bytes[64];
	struct cursor cursor = { bytes, bytes + sizeof(bytes) };

	ack_tracker_init(&tracker, 3);
	offer_number(&tracker, 3);
	offer_number(&tracker, 4);
	offer_number(&tracker, 7);
	ck_assert(ack_tracker_write_ack(&tracker, &cursor, CHANNEL_DATA, 1000));
	ck_assert_uint_eq(cursor.at - bytes, sizeof(expected));
	ck_assert_mem_eq(bytes, expected, sizeof(expected));
	ack_tracker_shrink(&tracker);
}
END_TEST

START_TEST(each_frame_reads_back_and_none_when_cut_short)
{
	static const uint8_t tail[IP_LEN + OFFER_TERMS * TERM_LEN] = "a tail of bytes";

	for (enum frame_type type = FRAME_ACK; type < FRAME_TYPES; type++) {
		struct frame frame = {
			type, .fields = { 1, 2, 16, 4, 5, 16, 7, 1, 0, 9, 10, 11, sizeof(tail) },
			tail
		};
		struct frame read = { 0 };
		uint8_t bytes[128], again[128];
		struct cursor out = { bytes, bytes + sizeof(bytes) };

		ck_assert(frame_write(&out, &frame));
		for (uint8_t *end = bytes; end <= out.at; end++)
			ck_assert(frame_read(&(struct cursor){ bytes, end }, &read) ==
				  (end == out.at));

		size_t len = out.at - bytes;
		ck_assert(!frame_write(&(struct cursor){ again, again + len - 1 }, &read));
		ck_assert(frame_write(&(struct cursor){ again, again + len }, &read));
		ck_assert_mem_eq(bytes, again, len);
	}
	ck_assert_int_eq(cause_to_errno(cause_from_errno(EMSGSIZE)), EMSGSIZE);
	ck_assert_int_eq(cause_to_errno(cause_from_errno(EPIPE)), EPROTO);
}
END_TEST

static void add_rail(struct greeting *greeting, enum rail_kind kind, const char *address,
		     uint32_t speed_mbps)
{
	struct greeting_rail *rail = &greeting->rails[greeting->rail_count];
	struct ip ip;

	ck_assert(ip_parse(&ip, address));
	*rail = (struct greeting_rail){ kind, tier_of(kind), greeting->rail_count++,
					.prefix_bits = 120, .speed_mbps = speed_mbps };
	memcpy(rail->ip, ip.bytes, IP_LEN);
}

static struct pairing solve(const struct greeting *first, const struct greeting *second)
{
	struct pairing pairing;

	pairing_solve(&pairing, (struct pairing_end[]){ { first }, { second } });
	return pairing;
}

START_TEST(rails_pair_by_subnet_and_then_by_speed)
{
	struct greeting a = { .features = GREETING_COMPARE_SUBNET }, b = { 0 };

	add_rail(&a, RAIL_DAPL, "10.1.0.1", 10000);
	add_rail(&a, RAIL_DAPL, "10.1.0.2", 40000);
	add_rail(&a, RAIL_DAPL, "10.2.0.1", 100000);
	add_rail(&a, RAIL_UDP, "172.17.0.1", 10000);
	add_rail(&b, RAIL_DAPL, "10.3.0.9", 100000);
	add_rail(&b, RAIL_DAPL, "10.1.0.9", 40000);
	add_rail(&b, RAIL_UDP, "172.17.0.1", 10000);

	struct pairing pairing = solve(&a, &b);
	ck_assert_uint_eq(pairing.count, 2);
	ck_assert(pairing.pairs[1].rails[0] == 1 && pairing.pairs[1].rails[1] == 1);
	ck_assert_str_eq(pairing.unpaired[0][0],
			 "the peer's matching rails are paired with others");
	ck_assert_str_eq(pairing.unpaired[0][2], "the peer has no rail in this subnet");
	ck_assert_ptr_nonnull(pairing.unpaired[0][3]);

	a.features = 0;
	pairing = solve(&a, &b);
	ck_assert_uint_eq(pairing.count, 3);
	ck_assert(pairing.pairs[2].rails[0] == 2 && pairing.pairs[2].rails[1] == 0);
	ck_assert_uint_gt(pairing.pairs[2].rank, pairing.pairs[1].rank);
}
END_TEST

/* One byte is acknowledged each nanosecond, so a window in bytes is also a time. */
static double window_with_ack_delay(uint64_t ack_delay_ns)
{
	const uint64_t rtt_ns = USEC(20), gap_ns = USEC(10);
	struct rtt rtt = rtt_guess(rtt_ns);
	struct congestion congestion;
	uint64_t retry_ns;

	congestion_init(&congestion, 1400);
	for (uint64_t now_ns = MSEC(1); now_ns < MSEC(9); now_ns += gap_ns) {
		ck_assert(!congestion_allowance(&congestion, GIB(1), &rtt, now_ns, &retry_ns));
		congestion_on_ack(&congestion,
				  &(struct ack_sample){ &rtt, now_ns - rtt_ns - ack_delay_ns,
							(uint32_t)now_ns, gap_ns },
				  now_ns);
	}
	return (double)congestion_window(&congestion);
}

START_TEST(the_window_covers_the_time_that_a_peer_works_on_a_burst)
{
	double least = window_with_ack_delay(0);

	ck_assert_double_eq_tol(window_with_ack_delay(USEC(15)) - least, 2 * USEC(15), 500);
	ck_assert_double_eq_tol(window_with_ack_delay(USEC(200)) - least, 2 * USEC(25), 500);
}
END_TEST

static bool take_all(struct sink_allocator *allocator, uint64_t size, enum claim claim,
		     struct extent *extent)
{
	*extent = (struct extent){ 0, size };
	return true;
}

START_TEST(a_huge_message_gets_one_step_of_new_pages_in_a_turn)
{
	const uint64_t size = MIB(8), step = KIB(128);
	int fd = memfd_create("arena", 0);
	struct sink_allocator allocator = { arena_of(fd, PAGE_BYTES_MAX, size, size), size,
					    .take = take_all };
	struct sink_record record = { 0 };
	struct queue queue = { 0 };
	struct sink sink = { &record, &queue, &allocator, .message_max = size };

	ck_assert_int_eq(ftruncate(fd, PAGE_BYTES_MAX + size), 0);
	sink_start(&sink);
	sink_note_need(&sink, &(struct stream_need){ 0, size });
	ck_assert_uint_eq(sink_grant(&sink, true, 1), step);
	sink_publish(&sink, step / 2);
	ck_assert_uint_eq(sink_grant(&sink, true, 1), step);
	ck_assert_uint_eq(sink_grant(&sink, true, 2), 2 * step);
	/* With no credit left, nothing would arrive to bring the next step. */
	sink_publish(&sink, 2 * step);
	ck_assert_uint_eq(sink_grant(&sink, true, 2), 3 * step);
	arena_destroy(&allocator.arena);
	close(fd);
}
END_TEST

static void ignore_offer(struct stream_host *host, struct in_stream *stream, const struct ip *from,
			 uint64_t node_id, const struct stream_offer *offer)
{
}

static void offer_stream(struct in_streams *in, uint64_t id, uint64_t incarnation)
{
	struct frame frame = { .type = FRAME_OFFER,
			       .offer = { id, .from_incarnation = incarnation, .len = IP_LEN },
			       .tail = (uint8_t[IP_LEN]){ 0 } };

	ck_assert(in_streams_on_frame(in, &frame, &(struct ip){ { 0 } }, 1));
}

/* It hides the table of streams, which may be too long to search. */
static bool comes_from(struct in_streams in, uint64_t incarnation)
{
	in.slots = (struct slots){ 0 };
	return in_streams_come_from(&in, incarnation);
}

START_TEST(a_link_knows_its_senders_without_searching_its_streams)
{
	struct streams_owner owner = { &(struct stream_host){ .in_offered = ignore_offer } };
	struct in_streams in;

	in_streams_init(&in, &owner);
	offer_stream(&in, SLOTS_MAX, 7);
	offer_stream(&in, SLOTS_MAX + 1, 7);
	ck_assert(comes_from(in, 7) && !comes_from(in, 8));
	offer_stream(&in, 2 * (uint64_t)SLOTS_MAX, 8); /* replaces the first */
	ck_assert(comes_from(in, 7) && comes_from(in, 8));
	in_streams_on_frame(&in, &(struct frame){ .type = FRAME_CLOSE, .stream = SLOTS_MAX + 1 },
			    NULL, 1);
	ck_assert(!comes_from(in, 7) && comes_from(in, 8));
	in_streams_lose(&in, LOSE_SILENTLY, 0, SLOTS_MAX);
	ck_assert(!comes_from(in, 8));
}
END_TEST

TCase *parts_case(void)
{
	return SCENE_CASE("parts", ranges_agree_with_a_bitmap_across_the_wrap,
			  the_replay_window_takes_each_number_once, an_ack_has_the_documented_bytes,
			  each_frame_reads_back_and_none_when_cut_short,
			  rails_pair_by_subnet_and_then_by_speed,
			  the_window_covers_the_time_that_a_peer_works_on_a_burst,
			  a_huge_message_gets_one_step_of_new_pages_in_a_turn,
			  a_link_knows_its_senders_without_searching_its_streams);
}
