#include "daemon/link/recovery/recovery.h"

/* Frames in flight on the priority lane, beyond which control frames and small messages wait. */
enum { PRIORITY_RECORDS_MAX = 1024 };

/* Shows congestion control what one ACK or timer settles, on the way to the caller's observer. */
struct tally {
	struct sent_observer observer;
	struct sent_observer *caller;
	struct congestion *congestion;
	uint64_t acked_bytes;
};

static void tally_fate(struct sent_observer *observer, const struct sent_record *record,
		       uint64_t packets, enum fate fate)
{
	struct tally *tally = CONTAINER_OF(observer, struct tally, observer);
	uint64_t bytes = (uint64_t)__builtin_popcountll(packets) * record->packet_len;

	tally->caller->on_fate(tally->caller, record, packets, fate);
	if (bytes && fate != FATE_OVERDUE)
		congestion_on_settled(tally->congestion, record->sent_ns, bytes, fate == FATE_LOST);
	if (fate == FATE_ACKED)
		tally->acked_bytes += bytes;
}

void recovery_init(struct recovery *recovery, const struct recovery_origin *origin,
		   uint32_t packet_len)
{
	*recovery = (struct recovery){ .rtt = rtt_guess(origin->rtt_guess_ns),
				       .paced_until_ns = NEVER };
	for (int channel = 0; channel < CHANNEL_COUNT; channel++) {
		sent_list_init(&recovery->lanes[channel].sent, origin->first_number);
		ack_tracker_init(&recovery->lanes[channel].received, origin->peer_first_number);
	}
	congestion_init(&recovery->congestion, packet_len);
}

void recovery_shrink(struct recovery *recovery, bool all)
{
	for (struct lane *lane = recovery->lanes; lane < recovery->lanes + CHANNEL_COUNT; lane++) {
		if (all || !lane->sent.count)
			sent_list_shrink(&lane->sent);
		ack_tracker_shrink(&lane->received);
	}
}

void recovery_set_packet_len(struct recovery *recovery, uint32_t packet_len)
{
	congestion_set_packet_len(&recovery->congestion, packet_len);
}

void recovery_abandon(struct recovery *recovery, struct sent_observer *observer)
{
	for (int channel = 0; channel < CHANNEL_COUNT; channel++)
		sent_list_abandon(&recovery->lanes[channel].sent, observer);
}

void recovery_restart(struct recovery *recovery)
{
	recovery->lanes[CHANNEL_PRIORITY].unanswered_ns = 0;
	congestion_restart(&recovery->congestion);
}

struct range recovery_expand(const struct recovery *recovery, enum channel channel, uint32_t number,
			     uint32_t count)
{
	uint64_t first = number_expand(number, recovery->lanes[channel].received.newest.end);

	return (struct range){ first, first + count };
}

enum freshness recovery_check(const struct recovery *recovery, enum channel channel,
			      struct range numbers)
{
	return ack_tracker_check(&recovery->lanes[channel].received, numbers);
}

void recovery_on_packets(struct recovery *recovery, enum channel channel, struct range numbers,
			 enum ack_need need, uint64_t now_ns)
{
	struct lane *lane = &recovery->lanes[channel];

	if (!ack_tracker_add(&lane->received, numbers, now_ns) || need == NEEDS_NO_ACK)
		return;
	if (ack_tracker_need(&lane->received) == NEEDS_NO_ACK)
		lane->ack_due_ns = now_ns + rtt_ack_delay_ns(&recovery->rtt);
	ack_tracker_owe(&lane->received, (uint32_t)(numbers.end - numbers.start),
			need == NEEDS_ACK_NOW);
}

enum ack_result recovery_on_ack(struct recovery *recovery, const struct frame *ack, uint64_t now_ns,
				struct sent_observer *observer)
{
	struct lane *lane = &recovery->lanes[ack->ack.channel];
	struct tally tally = { { tally_fate }, observer, &recovery->congestion };
	struct ack_outcome outcome;

	if (!sent_list_on_ack(&lane->sent, ack, now_ns, &tally.observer, &outcome))
		return ACK_INVALID;
	if (outcome.rtt_ns)
		rtt_sample(&recovery->rtt, outcome.rtt_ns);
	sent_list_detect_losses(&lane->sent, &recovery->rtt, now_ns, &tally.observer);
	congestion_on_ack(&recovery->congestion,
			  &(struct ack_sample){ .rtt = outcome.rtt_ns ? &recovery->rtt : NULL,
						.sent_ns = outcome.sent_ns,
						.peer_clock_ns = (uint32_t)ack->ack.clock_ns,
						.acked_bytes = tally.acked_bytes },
			  now_ns);
	if (!lane->sent.count)
		lane->unanswered_ns = 0;
	else if (outcome.is_new)
		lane->unanswered_ns = now_ns;
	return outcome.is_new ? ACK_NEW : ACK_OLD;
}

/* The priority lane takes at most half of the data lane's window. */
uint32_t recovery_allowance(struct recovery *recovery, uint64_t now_ns)
{
	const struct sent_list *data = &recovery->lanes[CHANNEL_DATA].sent;
	uint64_t priority_bytes = MIN(recovery->lanes[CHANNEL_PRIORITY].sent.bytes_in_flight,
				      congestion_window(&recovery->congestion) / 2);

	recovery->paced_until_ns = NEVER;

	uint32_t packets =
		congestion_allowance(&recovery->congestion, data->bytes_in_flight + priority_bytes,
				     &recovery->rtt, now_ns, &recovery->paced_until_ns);

	return (uint32_t)MIN(packets, sent_list_room(data));
}

bool recovery_admits_control(const struct recovery *recovery)
{
	return recovery->lanes[CHANNEL_PRIORITY].sent.count < PRIORITY_RECORDS_MAX;
}

/* Small messages do not wait for the window that bulk has filled: they have one of their own.
 * It is smaller while bulk waits, or one user's many small flows would crowd out the others. */
bool recovery_admits_priority_data(const struct recovery *recovery)
{
	const struct lane *lane = &recovery->lanes[CHANNEL_PRIORITY];
	uint64_t window = congestion_window(&recovery->congestion);

	if (congestion_is_full(&recovery->congestion))
		window /= 4;
	return lane->ping_due || lane->sent.bytes_in_flight < MAX(window, PRIORITY_PACKET_MAX);
}

unsigned recovery_write_acks(struct recovery *recovery, struct packet_builder *builder)
{
	unsigned count = 0;

	for (unsigned channel = 0; channel < CHANNEL_COUNT; channel++) {
		struct ack_tracker *tracker = &recovery->lanes[channel].received;

		count += ack_tracker_need(tracker) != NEEDS_NO_ACK &&
			 ack_tracker_write_ack(tracker, &builder->room, channel, builder->now_ns);
	}
	return count;
}

void recovery_on_sent(struct recovery *recovery, enum channel channel, uint64_t bytes,
		      uint64_t now_ns)
{
	struct lane *lane = &recovery->lanes[channel];

	if (lane->sent.count && !lane->unanswered_ns)
		lane->unanswered_ns = now_ns;
	if (channel == CHANNEL_DATA)
		congestion_on_sent(&recovery->congestion, bytes);
}

static uint64_t ack_deadline(const struct lane *lane)
{
	return ack_tracker_need(&lane->received) == NEEDS_ACK_SOON ? lane->ack_due_ns : NEVER;
}

uint64_t recovery_send_deadline(const struct recovery *recovery)
{
	return MIN(recovery->paced_until_ns, MIN(ack_deadline(&recovery->lanes[CHANNEL_PRIORITY]),
						 ack_deadline(&recovery->lanes[CHANNEL_DATA])));
}

void recovery_on_send_timer(struct recovery *recovery, uint64_t now_ns)
{
	if (recovery->paced_until_ns <= now_ns)
		recovery->paced_until_ns = NEVER;
	for (struct lane *lane = recovery->lanes; lane < recovery->lanes + CHANNEL_COUNT; lane++)
		if (ack_deadline(lane) <= now_ns)
			ack_tracker_owe(&lane->received, 0, true);
}

uint64_t recovery_loss_deadline(const struct recovery *recovery, enum channel channel,
				uint64_t backoff_max_ns)
{
	/* Tail probes must not outrun a window of less than a packet. */
	uint64_t spacing_ns = channel == CHANNEL_DATA
				      ? congestion_spacing_ns(&recovery->congestion, &recovery->rtt)
				      : 0;

	return sent_list_deadline(&recovery->lanes[channel].sent, &recovery->rtt, spacing_ns,
				  backoff_max_ns);
}

void recovery_on_loss_timer(struct recovery *recovery, enum channel channel, uint64_t now_ns,
			    struct sent_observer *observer)
{
	struct lane *lane = &recovery->lanes[channel];
	struct tally tally = { { tally_fate }, observer, &recovery->congestion };

	/* The ACK of a ping shows what else is missing. */
	if (sent_list_on_timer(&lane->sent, &recovery->rtt, now_ns, &tally.observer))
		lane->ping_due = true;
	else if (!lane->sent.count)
		lane->unanswered_ns = 0;
}

uint64_t recovery_window_bytes(const struct recovery *recovery)
{
	return congestion_window(&recovery->congestion);
}

uint64_t recovery_pipe_bytes(const struct recovery *recovery)
{
	return congestion_window(&recovery->congestion);
}
