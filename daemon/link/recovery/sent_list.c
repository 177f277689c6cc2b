#include "daemon/link/recovery/sent_list.h"

enum {
	CAPACITY_MIN = 4,
	REORDER_PACKETS = 3,
	REORDER_LEVEL_MAX = 10,
	/* Losses with no late packet, after which the reordering window halves. */
	LOSSES_TO_NARROW = 64,
	BACKOFF_STEPS_MAX = 20,
};

#define REORDER_WINDOW_MIN_NS USEC(4)
#define REORDER_WINDOW_CAP_NS MSEC(2)

static struct sent_record *record_at(const struct sent_list *list, uint32_t index)
{
	return &list->ring[(list->head + index) & (list->capacity - 1)];
}

/* The packets of @record whose numbers are below @number. */
static uint64_t mask_below(const struct sent_record *record, uint64_t number)
{
	if (!before(record->number, number))
		return 0;
	uint64_t count = number - record->number;
	return count >= RECORD_PACKETS_MAX ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

static void settle(struct sent_list *list, struct sent_record *record, uint64_t packets,
		   enum fate fate, struct sent_observer *observer)
{
	record->pending &= ~packets;
	list->bytes_in_flight -= (uint64_t)__builtin_popcountll(packets) * record->packet_len;
	observer->on_fate(observer, record, packets, fate);
}

static void drop_settled(struct sent_list *list)
{
	while (list->count && !record_at(list, 0)->pending) {
		list->head++;
		list->count--;
	}
}

void sent_list_init(struct sent_list *list, uint64_t first_number)
{
	*list = (struct sent_list){ .next_number = first_number,
				    .acked_top = first_number,
				    .loss_ns = NEVER };
}

void sent_list_shrink(struct sent_list *list)
{
	free(list->ring);
	list->ring = NULL;
	list->count = list->capacity = 0;
	list->loss_ns = NEVER;
}

bool sent_list_reserve(struct sent_list *list)
{
	if (list->count < list->capacity)
		return true;
	uint32_t capacity = MAX(2 * list->capacity, CAPACITY_MIN);
	struct sent_record *ring = reallocarray(NULL, capacity, sizeof(*ring));
	if (!ring)
		return false;
	for (uint32_t i = 0; i < list->count; i++)
		ring[i] = *record_at(list, i);
	free(list->ring);
	list->ring = ring;
	list->head = 0;
	list->capacity = capacity;
	return true;
}

void sent_list_push(struct sent_list *list, const struct sent_record *record)
{
	struct sent_record *slot = record_at(list, list->count++);

	*slot = *record;
	slot->number = list->next_number;
	list->last_sent_ns = record->sent_ns;
	list->bytes_in_flight +=
		(uint64_t)__builtin_popcountll(record->pending) * record->packet_len;
}

void sent_list_set_packet_len(struct sent_list *list, size_t len)
{
	record_at(list, list->count - 1)->packet_len = (uint16_t)len;
	list->bytes_in_flight += len;
}

uint64_t sent_list_room(const struct sent_list *list)
{
	uint64_t span = list->count ? list->next_number - record_at(list, 0)->number : 0;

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

static uint64_t mask_within(const struct sent_record *record, const struct range *ranges,
			    size_t count)
{
	uint64_t mask = 0;

	while (count-- && before(ranges[count].start, record->number + RECORD_PACKETS_MAX))
		mask |= mask_below(record, ranges[count].end) &
			~mask_below(record, ranges[count].start);
	return mask & record->pending;
}

/* The peer counts late packets. One that follows a loss means that we gave up too soon. */
static void note_lateness(struct sent_list *list, uint16_t late, uint64_t now_ns,
			  const struct ack_outcome *outcome)
{
	if ((int16_t)(late - list->late) <= 0)
		return;
	list->late = late;
	if (!list->reorder_level ||
	    (list->losses_since_late && outcome->sent_ns > list->widened_ns)) {
		list->reorder_level += list->reorder_level < REORDER_LEVEL_MAX;
		list->widened_ns = now_ns;
	}
	list->losses_since_late = 0;
}

bool sent_list_on_ack(struct sent_list *list, const struct frame *ack, uint64_t now_ns,
		      struct sent_observer *observer, struct ack_outcome *outcome)
{
	struct range ranges[ACK_RANGES_MAX];
	uint64_t top = number_expand((uint32_t)ack->ack.top, list->next_number);
	size_t count = read_ranges(ack, top, ranges);

	if (before(list->next_number, top))
		return false;
	*outcome = (struct ack_outcome){ .is_new = before(list->acked_top, top) };
	for (uint32_t i = 0; i < list->count && count; i++) {
		struct sent_record *record = record_at(list, i);

		while (count && !before(record->number, ranges[count - 1].end))
			count--;
		uint64_t acked = mask_within(record, ranges, count);
		if (!acked)
			continue;
		if (acked & ~mask_below(record, top - 1)) {
			uint64_t elapsed_ns = now_ns - record->sent_ns;

			outcome->sent_ns = record->sent_ns;
			if (elapsed_ns > ack->ack.delay_ns)
				outcome->rtt_ns = elapsed_ns - ack->ack.delay_ns;
		}
		settle(list, record, acked, FATE_ACKED, observer);
	}
	drop_settled(list);
	note_lateness(list, (uint16_t)ack->ack.late, now_ns, outcome);
	if (outcome->is_new) {
		list->acked_top = top;
		list->last_sent_ns = now_ns;
		list->tail_probes = 0;
	}
	return true;
}

static uint64_t loss_delay_ns(const struct sent_list *list, const struct rtt *rtt)
{
	uint64_t window_ns = MAX(rtt->smoothed_ns / 8, REORDER_WINDOW_MIN_NS)
			     << list->reorder_level;

	return rtt_current_ns(rtt) +
	       MIN(window_ns, MAX(2 * rtt->smoothed_ns, REORDER_WINDOW_CAP_NS));
}

void sent_list_detect_losses(struct sent_list *list, const struct rtt *rtt, uint64_t now_ns,
			     struct sent_observer *observer)
{
	uint64_t far_behind =
		list->acked_top - (list->reorder_level ? WINDOW_PACKETS / 2 : REORDER_PACKETS);

	list->loss_ns = NEVER;
	for (uint32_t i = 0; i < list->count && list->loss_ns == NEVER; i++) {
		struct sent_record *record = record_at(list, i);

		if (!before(record->number, list->acked_top))
			break;
		uint64_t overtaken = record->pending & mask_below(record, list->acked_top);
		uint64_t due_ns = record->sent_ns + loss_delay_ns(list, rtt);
		uint64_t lost =
			now_ns >= due_ns ? overtaken : overtaken & mask_below(record, far_behind);

		if (lost != overtaken)
			list->loss_ns = due_ns;
		if (!lost)
			continue;
		settle(list, record, lost, FATE_LOST, observer);
		if (++list->losses_since_late % LOSSES_TO_NARROW == 0 && list->reorder_level)
			list->reorder_level--;
	}
	drop_settled(list);
}

uint64_t sent_list_deadline(const struct sent_list *list, const struct rtt *rtt,
			    uint64_t spacing_ns, uint64_t backoff_max_ns)
{
	if (list->loss_ns != NEVER || !list->count)
		return list->loss_ns;

	uint64_t timeout_ns = rtt_timeout_ns(rtt);
	return list->last_sent_ns + MIN(MAX(timeout_ns, spacing_ns) << list->tail_probes,
					MAX(timeout_ns, backoff_max_ns));
}

/* A tail probe declares nothing lost, since the peer may only have been descheduled. */
bool sent_list_on_timer(struct sent_list *list, const struct rtt *rtt, uint64_t now_ns,
			struct sent_observer *observer)
{
	if (list->loss_ns != NEVER) {
		sent_list_detect_losses(list, rtt, now_ns, observer);
		return false;
	}

	uint32_t newest = list->count - 1;
	while (!record_at(list, newest)->pending)
		newest--;

	const struct sent_record *record = record_at(list, newest);
	observer->on_fate(observer, record, UINT64_C(1) << (63 - __builtin_clzll(record->pending)),
			  FATE_OVERDUE);
	list->last_sent_ns = now_ns;
	list->tail_probes += list->tail_probes < BACKOFF_STEPS_MAX;
	return true;
}

void sent_list_abandon(struct sent_list *list, struct sent_observer *observer)
{
	for (uint32_t i = 0; i < list->count; i++) {
		struct sent_record *record = record_at(list, i);

		if (record->pending)
			settle(list, record, record->pending, FATE_ABANDONED, observer);
	}
	list->count = 0;
	list->loss_ns = NEVER;
	list->tail_probes = 0;
}
