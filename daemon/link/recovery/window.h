/* A lane's send window: the packets that are neither acknowledged nor given up for lost.
 *
 * It holds no bytes, only records of what each packet carried. One record covers a run of up to 64
 * bulk packets, and a packet of frames has a record for each frame that must arrive. */
#pragma once

#include "daemon/link/recovery/ack_tracker.h"
#include "daemon/link/recovery/rtt.h"

enum { RUN_PACKETS_MAX = 64 };

/* Beside the frame types: a packet that only asks for an ACK, and one that tries a size. */
enum { RECORD_PING = FRAME_TYPES, RECORD_SIZE_PROBE };

struct record {
	uint64_t number;  /* of the first packet */
	uint64_t pending; /* bit i: packet number + i is in flight */
	uint64_t sent_ns;
	uint64_t stream, position;
	uint16_t data_len;   /* in each packet */
	uint16_t packet_len; /* in only one of a packet's records; 0 in the others */
	uint8_t kind;
};

struct window {
	struct record *ring;
	uint32_t head, count, capacity;
	uint64_t next_number;
	uint64_t acked_top; /* above the highest number acknowledged */
	uint64_t bytes_in_flight;
	uint64_t last_sent_ns; /* or of the last ACK, if that is later */
	uint64_t loss_ns;      /* when a packet that was overtaken counts as lost, or NEVER */
	uint64_t widened_ns;
	uint32_t losses_since_late;
	uint16_t late;		 /* as the peer last reported */
	uint32_t reorder_level;	 /* 0: no reordering seen; each step doubles the patience */
	uint32_t probes_unheard; /* tail probes since the last ACK */
};

/* Hears of each record's fate. @packets is a mask like `pending`. It must not touch the window. */
struct window_observer {
	void (*settled)(struct window_observer *observer, const struct record *record,
			uint64_t packets, bool lost);
};

struct ack_outcome {
	bool is_news;	     /* its top is the highest yet */
	uint64_t rtt_ns;     /* a sample, or 0 */
	uint64_t sent_ns;    /* of the sampled packet */
	uint16_t packet_len; /* and its length, if it carried data */
	uint16_t late;	     /* packets newly known to have been overtaken, not lost */
};

void window_init(struct window *window, uint64_t first_number);
/* Frees the memory, forgetting any records. */
void window_shrink(struct window *window);

/* Makes room for one more record. False: no memory. */
bool window_reserve(struct window *window);
/* Records @record->pending packets from the next number on, without using the numbers up. */
void window_push(struct window *window, const struct record *record);
struct record *window_newest(const struct window *window);
/* How many more packets may be sent before the oldest is settled. */
uint64_t window_room(const struct window *window);

/* False if the ACK names a packet that was never sent. */
bool window_on_ack(struct window *window, const struct frame *ack, uint64_t now_ns,
		   struct window_observer *observer, struct ack_outcome *outcome);
/* Gives up on packets that later ones overtook by too much, and sets loss_ns. */
void window_find_losses(struct window *window, const struct rtt *rtt, uint64_t now_ns,
			struct window_observer *observer);
void window_lose_all(struct window *window, struct window_observer *observer);
