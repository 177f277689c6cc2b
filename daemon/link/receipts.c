#include "daemon/link/receipts.h"

#include "daemon/util.h"

enum {
	ACK_EVERY_PACKETS = 64,
	/* Old ranges that an ACK repeats, in case those before it were lost. */
	REPEATED_RANGES = 6,
};

void receipts_init(struct receipts *receipts, uint64_t first_number)
{
	*receipts = (struct receipts){ .newest = { first_number, first_number },
				       .floor = first_number,
				       .unreported = first_number,
				       .reported_low = first_number };
}

void receipts_shrink(struct receipts *receipts)
{
	ranges_clear(&receipts->older);
	receipts->floor = later(receipts->floor, receipts->newest.start);
}

enum freshness receipts_check(const struct receipts *receipts, struct range numbers)
{
	if (!before(numbers.start, receipts->newest.end))
		return NUMBER_FRESH;
	if (before(numbers.start, receipts->floor))
		return NUMBER_TOO_OLD;
	if (before(receipts->newest.start, numbers.end) ||
	    ranges_overlap(&receipts->older, numbers))
		return NUMBER_REPEATED;
	return NUMBER_FRESH;
}

static bool remember(struct receipts *receipts, struct range numbers)
{
	if (receipts->older.count == receipts->older.capacity)
		ranges_drop_before(&receipts->older, receipts->floor);
	return numbers.start == numbers.end || ranges_add(&receipts->older, numbers);
}

static bool add_late(struct receipts *receipts, struct range numbers)
{
	struct ranges *older = &receipts->older;

	if (!remember(receipts, numbers))
		return false;
	if (older->items[older->count - 1].end == receipts->newest.start)
		receipts->newest.start = older->items[--older->count].start;
	receipts->late += (uint16_t)(numbers.end - numbers.start);
	receipts->unreported = earlier(receipts->unreported, numbers.start);
	receipts->urgent = true;
	return true;
}

bool receipts_add(struct receipts *receipts, struct range numbers, uint64_t now_ns)
{
	if (before(numbers.start, receipts->newest.end))
		return add_late(receipts, numbers);
	if (numbers.start != receipts->newest.end) {
		if (!remember(receipts, receipts->newest))
			return false;
		receipts->newest.start = numbers.start;
		receipts->urgent = true;
	}
	receipts->newest.end = numbers.end;
	receipts->newest_ns = now_ns;
	receipts->floor = later(receipts->floor, numbers.end - WINDOW_PACKETS);
	return true;
}

void receipts_owe(struct receipts *receipts, uint32_t count, bool ack_now)
{
	receipts->owed += count;
	receipts->urgent |= ack_now || receipts->owed >= ACK_EVERY_PACKETS;
}

/* Fills @tail from the top down, and returns the number of ranges. */
static size_t list_ranges(const struct receipts *receipts, uint8_t *tail)
{
	uint64_t wanted_low = earlier(receipts->unreported, receipts->reported_low);
	uint64_t above = receipts->newest.end;
	struct range range = receipts->newest;
	size_t count = 0, repeated = 0;

	for (uint32_t left = receipts->older.count;; range = receipts->older.items[--left]) {
		if (!before(receipts->floor, range.end) ||
		    (!before(wanted_low, range.end) && repeated++ == REPEATED_RANGES))
			return count;
		range.start = later(range.start, receipts->floor);
		ack_range_write(tail, count++,
				(struct ack_range){ (uint16_t)(above - range.end),
						    (uint16_t)(range.end - range.start) });
		above = range.start;
		if (!left || count == ACK_RANGES_MAX)
			return count;
	}
}

bool receipts_write_ack(struct receipts *receipts, struct cursor *cursor, unsigned channel,
			uint64_t now_ns)
{
	uint8_t tail[ACK_RANGES_MAX * ACK_RANGE_LEN];
	struct frame frame = {
		.type = FRAME_ACK,
		.ack = { .channel = channel,
			 .top = receipts->newest.end,
			 .delay_ns = MIN(now_ns - receipts->newest_ns, UINT32_MAX),
			 .late = receipts->late,
			 .era = now_ns >> ERA_SHIFT,
			 .len = list_ranges(receipts, tail) * ACK_RANGE_LEN },
		.tail = tail,
	};

	if (!frame_write(cursor, &frame))
		return false;
	receipts->reported_low = receipts->unreported;
	receipts->unreported = receipts->newest.end;
	receipts->owed = 0;
	receipts->urgent = false;
	return true;
}
