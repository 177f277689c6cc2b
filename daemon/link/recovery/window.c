#include "daemon/link/recovery/window.h"

enum {
	CAPACITY_MIN = 4,
	REORDER_PACKETS = 3,
	REORDER_LEVEL_MAX = 10,
	/* Losses with no late packet, after which the patience halves. */
	LOSSES_TO_NARROW = 64,
};

#define PATIENCE_MIN_NS USEC(4)
#define PATIENCE_CAP_NS MSEC(2)

static struct record *record_at(const struct window *window, uint32_t index)
{
	return &window->ring[(window->head + index) & (window->capacity - 1)];
}

/* The packets of @record whose numbers are below @number. */
static uint64_t mask_below(const struct record *record, uint64_t number)
{
	if (!before(record->number, number))
		return 0;
	uint64_t count = number - record->number;
	return count >= RUN_PACKETS_MAX ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

static void settle(struct window *window, struct record *record, uint64_t packets, bool lost,
		   struct window_observer *observer)
{
	record->pending &= ~packets;
	window->bytes_in_flight -= (uint64_t)__builtin_popcountll(packets) * record->packet_len;
	observer->settled(observer, record, packets, lost);
}

static void drop_settled(struct window *window)
{
	while (window->count && !record_at(window, 0)->pending) {
		window->head++;
		window->count--;
	}
}

void window_init(struct window *window, uint64_t first_number)
{
	*window = (struct window){ .next_number = first_number,
				   .acked_top = first_number,
				   .loss_ns = NEVER };
}

void window_shrink(struct window *window)
{
	free(window->ring);
	window->ring = NULL;
	window->count = window->capacity = 0;
}

bool window_reserve(struct window *window)
{
	if (window->count < window->capacity)
		return true;
	uint32_t capacity = MAX(2 * window->capacity, CAPACITY_MIN);
	struct record *ring = reallocarray(NULL, capacity, sizeof(*ring));
	if (!ring)
		return false;
	for (uint32_t i = 0; i < window->count; i++)
		ring[i] = *record_at(window, i);
	free(window->ring);
	window->ring = ring;
	window->head = 0;
	window->capacity = capacity;
	return true;
}

void window_push(struct window *window, const struct record *record)
{
	struct record *slot = record_at(window, window->count++);

	*slot = *record;
	slot->number = window->next_number;
	window->last_sent_ns = record->sent_ns;
}

struct record *window_newest(const struct window *window)
{
	for (uint32_t i = window->count; i--;)
		if (record_at(window, i)->pending)
			return record_at(window, i);
	return NULL;
}

uint64_t window_room(const struct window *window)
{
	uint64_t span = window->count ? window->next_number - record_at(window, 0)->number : 0;

	return WINDOW_PACKETS - MIN(span, WINDOW_PACKETS);
}

/* Turns an ACK's tail into ranges, highest first, and returns how many. */
static size_t read_ranges(const struct frame *ack, uint64_t top, struct range *ranges)
{
	size_t count = MIN(ack->ack.len / ACK_RANGE_LEN, ACK_RANGES_MAX);

	for (size_t i = 0; i < count; i++) {
		struct ack_range range = ack_range_read(ack->tail, i);

		ranges[i].end = top - range.missing;
		top = ranges[i].start = ranges[i].end - range.received;
	}
	return count;
}

static uint64_t mask_within(const struct record *record, const struct range *ranges, size_t count)
{
	uint64_t mask = 0;

	while (count-- && before(ranges[count].start, record->number + RUN_PACKETS_MAX))
		mask |= mask_below(record, ranges[count].end) &
			~mask_below(record, ranges[count].start);
	return mask & record->pending;
}

/* The peer counts late packets. One that follows a loss means that we gave up too soon. */
static void note_lateness(struct window *window, uint16_t late, uint64_t now_ns,
			  struct ack_outcome *outcome)
{
	if ((int16_t)(late - window->late) <= 0)
		return;
	outcome->late = late - window->late;
	window->late = late;
	if (!window->reorder_level ||
	    (window->losses_since_late && outcome->sent_ns > window->widened_ns)) {
		window->reorder_level += window->reorder_level < REORDER_LEVEL_MAX;
		window->widened_ns = now_ns;
	}
	window->losses_since_late = 0;
}

bool window_on_ack(struct window *window, const struct frame *ack, uint64_t now_ns,
		   struct window_observer *observer, struct ack_outcome *outcome)
{
	struct range ranges[ACK_RANGES_MAX];
	uint64_t top = number_expand((uint32_t)ack->ack.top, window->next_number);
	size_t count = read_ranges(ack, top, ranges);

	if (before(window->next_number, top))
		return false;
	*outcome = (struct ack_outcome){ .is_news = before(window->acked_top, top) };
	for (uint32_t i = 0; i < window->count && count; i++) {
		struct record *record = record_at(window, i);

		while (count && !before(record->number, ranges[count - 1].end))
			count--;
		uint64_t acked = mask_within(record, ranges, count);
		if (!acked)
			continue;
		if (acked & ~mask_below(record, top - 1)) {
			uint64_t elapsed_ns = now_ns - record->sent_ns;

			outcome->sent_ns = record->sent_ns;
			outcome->packet_len = record->packet_len;
			if (elapsed_ns > ack->ack.delay_ns)
				outcome->rtt_ns = elapsed_ns - ack->ack.delay_ns;
		}
		settle(window, record, acked, false, observer);
	}
	drop_settled(window);
	note_lateness(window, (uint16_t)ack->ack.late, now_ns, outcome);
	if (outcome->is_news) {
		window->acked_top = top;
		window->last_sent_ns = now_ns;
		window->probes_unheard = 0;
	}
	return true;
}

static uint64_t loss_delay_ns(const struct window *window, const struct rtt *rtt)
{
	uint64_t patience_ns = MAX(rtt->smoothed_ns / 8, PATIENCE_MIN_NS) << window->reorder_level;

	return MAX(rtt->smoothed_ns, rtt->latest_ns) +
	       MIN(patience_ns, MAX(2 * rtt->smoothed_ns, PATIENCE_CAP_NS));
}

void window_find_losses(struct window *window, const struct rtt *rtt, uint64_t now_ns,
			struct window_observer *observer)
{
	uint64_t far_behind =
		window->acked_top - (window->reorder_level ? WINDOW_PACKETS / 2 : REORDER_PACKETS);

	window->loss_ns = NEVER;
	for (uint32_t i = 0; i < window->count && window->loss_ns == NEVER; i++) {
		struct record *record = record_at(window, i);

		if (!before(record->number, window->acked_top))
			break;
		uint64_t overtaken = record->pending & mask_below(record, window->acked_top);
		uint64_t due_ns = record->sent_ns + loss_delay_ns(window, rtt);
		uint64_t lost =
			now_ns >= due_ns ? overtaken : overtaken & mask_below(record, far_behind);

		if (lost != overtaken)
			window->loss_ns = due_ns;
		if (!lost)
			continue;
		settle(window, record, lost, true, observer);
		if (++window->losses_since_late % LOSSES_TO_NARROW == 0 && window->reorder_level)
			window->reorder_level--;
	}
	drop_settled(window);
}

void window_lose_all(struct window *window, struct window_observer *observer)
{
	for (uint32_t i = 0; i < window->count; i++) {
		struct record *record = record_at(window, i);

		if (record->pending)
			settle(window, record, record->pending, true, observer);
	}
	window->count = 0;
	window->loss_ns = NEVER;
	window->probes_unheard = 0;
}
