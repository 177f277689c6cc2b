/* Loss recovery and congestion control for one path: what is in flight on its two lanes, what has
 * been received, the round trip, and how much may be sent.
 *
 * It is told the time, and knows neither streams nor rails. The fate of what was sent goes to an
 * observer. Code outside this folder uses these calls, and none of the fields. */
#pragma once

#include "daemon/base/rail.h"
#include "daemon/link/recovery/congestion.h"
#include "daemon/link/recovery/packet_builder.h"

/* One channel of a path, with a packet number space for each direction. */
struct lane {
	struct sent_list sent;
	struct ack_tracker received;
	uint64_t ack_due_ns;
	uint64_t unanswered_ns; /* since when it has waited for an ACK, or 0 */
	bool ping_due;
};

struct recovery {
	struct lane lanes[CHANNEL_COUNT];
	struct rtt rtt;
	struct congestion congestion;
	uint64_t paced_until_ns;
};

struct recovery_origin {
	uint32_t first_number, peer_first_number;
	uint64_t rtt_guess_ns;
};

enum ack_result { ACK_INVALID, ACK_OLD, ACK_NEW };

void recovery_init(struct recovery *recovery, const struct recovery_origin *origin,
		   uint32_t packet_len);
/* Frees what an idle path can do without: with @all, also the records of packets in flight. */
void recovery_shrink(struct recovery *recovery, bool all);
void recovery_set_packet_len(struct recovery *recovery, uint32_t packet_len);
/* The path has fallen silent: gives up on all in flight. */
void recovery_abandon(struct recovery *recovery, struct sent_observer *observer);
/* The path answers again, and may have changed. */
void recovery_restart(struct recovery *recovery);

/* Receiving. */

/* The full numbers of @count packets, of which the first has the low half @number. */
struct range recovery_expand(const struct recovery *recovery, enum channel channel, uint32_t number,
			     uint32_t count);
enum freshness recovery_check(const struct recovery *recovery, enum channel channel,
			      struct range numbers);
/* Notes fresh packets. Without the memory to do so it leaves them unacknowledged. */
void recovery_on_packets(struct recovery *recovery, enum channel channel, struct range numbers,
			 enum ack_need need, uint64_t now_ns);
enum ack_result recovery_on_ack(struct recovery *recovery, const struct frame *ack, uint64_t now_ns,
				struct sent_observer *observer);

/* Sending. */

/* How many packets may leave on the data channel now. Ask only when there is data for it. */
uint32_t recovery_allowance(struct recovery *recovery, uint64_t now_ns);
/* Whether the priority lane has room for streams' control frames, and for their data. */
bool recovery_admits_control(const struct recovery *recovery);
bool recovery_admits_priority_data(const struct recovery *recovery);
/* Returns how many ACK frames it wrote. */
unsigned recovery_write_acks(struct recovery *recovery, struct packet_builder *builder);
void recovery_on_sent(struct recovery *recovery, enum channel channel, uint64_t bytes,
		      uint64_t now_ns);

/* Timers: one for pacing and delayed ACKs, and one for losses and tail probes. */

uint64_t recovery_send_deadline(const struct recovery *recovery);
void recovery_on_send_timer(struct recovery *recovery, uint64_t now_ns);
uint64_t recovery_loss_deadline(const struct recovery *recovery, enum channel channel,
				uint64_t backoff_max_ns);
void recovery_on_loss_timer(struct recovery *recovery, enum channel channel, uint64_t now_ns,
			    struct sent_observer *observer);

uint64_t recovery_window_bytes(const struct recovery *recovery);
/* What a sender must have queued to keep the path full. */
uint64_t recovery_pipe_bytes(const struct recovery *recovery);

static inline struct sent_list *recovery_sent_list(struct recovery *recovery, enum channel channel)
{
	return &recovery->lanes[channel].sent;
}

static inline const struct rtt *recovery_rtt(const struct recovery *recovery)
{
	return &recovery->rtt;
}

static inline uint64_t recovery_bytes_in_flight(const struct recovery *recovery)
{
	return recovery->lanes[CHANNEL_PRIORITY].sent.bytes_in_flight +
	       recovery->lanes[CHANNEL_DATA].sent.bytes_in_flight;
}

/* Since when the lane has waited for an ACK, or 0. */
static inline uint64_t recovery_unanswered_ns(const struct recovery *recovery, enum channel channel)
{
	return recovery->lanes[channel].unanswered_ns;
}

static inline bool recovery_is_waiting(const struct recovery *recovery)
{
	return recovery->lanes[CHANNEL_PRIORITY].unanswered_ns ||
	       recovery->lanes[CHANNEL_DATA].unanswered_ns;
}

static inline enum ack_need recovery_ack_need(const struct recovery *recovery)
{
	return MAX(ack_tracker_need(&recovery->lanes[CHANNEL_PRIORITY].received),
		   ack_tracker_need(&recovery->lanes[CHANNEL_DATA].received));
}

static inline bool recovery_ping_due(const struct recovery *recovery, enum channel channel)
{
	return recovery->lanes[channel].ping_due;
}

static inline void recovery_set_ping_due(struct recovery *recovery, enum channel channel, bool due)
{
	recovery->lanes[channel].ping_due = due;
}
