/* The packet numbers that a lane has received: its replay window, and the source of its ACKs. */
#pragma once

#include "daemon/link/recovery/ranges.h"
#include "proto/packet.h"

/* How far a sender may run ahead of its oldest packet, and how late a packet may come. */
enum { WINDOW_PACKETS = 4096 };

enum { ACK_RANGES_MAX = 120 };

struct ack_tracker {
	struct range newest; /* the unbroken run that ends with the highest number */
	struct ranges older;
	uint64_t floor;	       /* all below is refused */
	uint64_t newest_ns;    /* when the highest came */
	uint64_t unreported;   /* the lowest that came since the last ACK, if any did */
	uint64_t reported_low; /* the same, for the ACK before */
	uint32_t owed;	       /* packets since the last ACK that want one */
	uint16_t late;	       /* packets that came after a higher one; wraps */
	bool urgent;
};

enum freshness { NUMBER_FRESH, NUMBER_REPEATED, NUMBER_TOO_OLD };
enum ack_need { NEEDS_NO_ACK, NEEDS_ACK_SOON, NEEDS_ACK_NOW };

void ack_tracker_init(struct ack_tracker *tracker, uint64_t first_number);
/* Frees all memory. Packets that are still missing will be refused. */
void ack_tracker_shrink(struct ack_tracker *tracker);
enum freshness ack_tracker_check(const struct ack_tracker *tracker, struct range numbers);
/* @numbers are fresh. False: no memory, so they would not be known again. */
bool ack_tracker_add(struct ack_tracker *tracker, struct range numbers, uint64_t now_ns);
/* Notes that @count packets want an ACK. */
void ack_tracker_owe(struct ack_tracker *tracker, uint32_t count, bool ack_now);
/* False if the frame does not fit. */
bool ack_tracker_write_ack(struct ack_tracker *tracker, struct cursor *cursor, unsigned channel,
			   uint64_t now_ns);

static inline enum ack_need ack_tracker_need(const struct ack_tracker *tracker)
{
	if (!tracker->owed)
		return NEEDS_NO_ACK;
	return tracker->urgent ? NEEDS_ACK_NOW : NEEDS_ACK_SOON;
}
