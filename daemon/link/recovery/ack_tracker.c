#include "daemon/link/recovery/ack_tracker.h"

#include "daemon/base/util.h"

enum {
	ACK_EVERY_PACKETS = 64,
	/* Old ranges that an ACK repeats, in case those before it were lost. */
	REPEATED_RANGES = 6,
};

void ack_tracker_init(struct ack_tracker *tracker, uint64_t first_number)
{
	*tracker = (struct ack_tracker){ .newest = { first_number, first_number },
					 .floor = first_number,
					 .unreported = first_number,
					 .reported_low = first_number };
}

void ack_tracker_shrink(struct ack_tracker *tracker)
{
	ranges_clear(&tracker->older);
	tracker->floor = later(tracker->floor, tracker->newest.start);
}

enum freshness ack_tracker_check(const struct ack_tracker *tracker, struct range numbers)
{
	if (!before(numbers.start, tracker->newest.end))
		return NUMBER_FRESH;
	if (before(numbers.start, tracker->floor))
		return NUMBER_TOO_OLD;
	if (before(tracker->newest.start, numbers.end) || ranges_overlap(&tracker->older, numbers))
		return NUMBER_REPEATED;
	return NUMBER_FRESH;
}

static bool remember(struct ack_tracker *tracker, struct range numbers)
{
	if (tracker->older.count == tracker->older.capacity)
		ranges_drop_before(&tracker->older, tracker->floor);
	return numbers.start == numbers.end || ranges_add(&tracker->older, numbers);
}

static bool add_late(struct ack_tracker *tracker, struct range numbers)
{
	struct ranges *older = &tracker->older;

	if (!remember(tracker, numbers))
		return false;
	if (older->items[older->count - 1].end == tracker->newest.start)
		tracker->newest.start = older->items[--older->count].start;
	tracker->late += (uint16_t)(numbers.end - numbers.start);
	tracker->unreported = earlier(tracker->unreported, numbers.start);
	tracker->urgent = true;
	return true;
}

bool ack_tracker_add(struct ack_tracker *tracker, struct range numbers, uint64_t now_ns)
{
	if (before(numbers.start, tracker->newest.end))
		return add_late(tracker, numbers);
	if (numbers.start != tracker->newest.end) {
		if (!remember(tracker, tracker->newest))
			return false;
		tracker->newest.start = numbers.start;
		tracker->urgent = true;
	}
	tracker->newest.end = numbers.end;
	tracker->newest_ns = now_ns;
	tracker->floor = later(tracker->floor, numbers.end - WINDOW_PACKETS);
	return true;
}

void ack_tracker_owe(struct ack_tracker *tracker, uint32_t count, bool ack_now)
{
	tracker->owed += count;
	tracker->urgent |= ack_now || tracker->owed >= ACK_EVERY_PACKETS;
}

/* Fills @tail from the top down, and returns the number of ranges. */
static size_t list_ranges(const struct ack_tracker *tracker, uint8_t *tail)
{
	uint64_t wanted_low = earlier(tracker->unreported, tracker->reported_low);
	uint64_t above = tracker->newest.end;
	struct range range = tracker->newest;
	size_t count = 0, repeated = 0;

	for (uint32_t left = tracker->older.count;; range = tracker->older.items[--left]) {
		if (!before(tracker->floor, range.end) ||
		    (!before(wanted_low, range.end) && repeated++ == REPEATED_RANGES))
			return count;
		range.start = later(range.start, tracker->floor);
		ack_range_write(tail, count++,
				(struct ack_range){ (uint16_t)(above - range.end),
						    (uint16_t)(range.end - range.start) });
		above = range.start;
		if (!left || count == ACK_RANGES_MAX)
			return count;
	}
}

bool ack_tracker_write_ack(struct ack_tracker *tracker, struct cursor *cursor, unsigned channel,
			   uint64_t now_ns)
{
	uint8_t tail[ACK_RANGES_MAX * ACK_RANGE_LEN];
	struct frame frame = {
		.type = FRAME_ACK,
		.ack = { .channel = channel,
			 .top = tracker->newest.end,
			 .delay_ns = MIN(now_ns - tracker->newest_ns, UINT32_MAX),
			 .late = tracker->late,
			 .clock_ns = (uint32_t)now_ns,
			 .len = list_ranges(tracker, tail) * ACK_RANGE_LEN },
		.tail = tail,
	};

	if (!frame_write(cursor, &frame))
		return false;
	tracker->reported_low = tracker->unreported;
	tracker->unreported = tracker->newest.end;
	tracker->owed = 0;
	tracker->urgent = false;
	return true;
}
