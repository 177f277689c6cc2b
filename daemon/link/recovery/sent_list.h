/* The packets that a lane has sent, and that are neither acknowledged nor declared lost.
 *
 * It holds no bytes, only records of what each packet carried. One record covers up to 64
 * consecutive bulk packets, and a packet of frames has a record for each frame that must arrive. */
#pragma once

#include "daemon/link/recovery/ack_tracker.h"
#include "daemon/link/recovery/rtt.h"

enum { RECORD_PACKETS_MAX = 64 };

/* Beside the frame types: a packet that only asks for an ACK, and one that tries a size. */
enum { SENT_PING = FRAME_TYPES, SENT_SIZE_PROBE };

struct sent_record {
	uint64_t number;  /* of the first packet */
	uint64_t pending; /* bit i: packet number + i is in flight */
	uint64_t sent_ns;
	uint64_t stream, position;
	uint16_t data_len;   /* in each packet */
	uint16_t packet_len; /* in only one of a packet's records; 0 in the others, and in probes */
	uint8_t kind;
};

struct sent_list {
	struct sent_record *ring;
	uint32_t head, count, capacity;
	uint64_t next_number;
	uint64_t acked_top; /* above the highest number acknowledged */
	uint64_t bytes_in_flight;
	uint64_t last_sent_ns; /* or of the last ACK, if that is later */
	uint64_t loss_ns;      /* when a packet that was overtaken counts as lost, or NEVER */
	uint64_t widened_ns;
	uint32_t losses_since_late;
	uint16_t late;		/* as the peer last reported */
	uint32_t reorder_level; /* 0: no reordering seen; each step doubles the reordering window */
	uint32_t tail_probes;	/* since the last ACK */
};

enum fate {
	FATE_ACKED,
	FATE_LOST,	/* later packets arrived, and it did not */
	FATE_OVERDUE,	/* still in flight, but its contents should go again as a tail probe */
	FATE_ABANDONED, /* its path fell silent */
};

/* Hears of each record's fate. @packets is a mask like `pending`. It must not touch the list. */
struct sent_observer {
	void (*on_fate)(struct sent_observer *observer, const struct sent_record *record,
			uint64_t packets, enum fate fate);
};

struct ack_outcome {
	bool is_new;	  /* its top is the highest yet */
	uint64_t rtt_ns;  /* a sample, or 0 */
	uint64_t sent_ns; /* of the sampled packet */
};

void sent_list_init(struct sent_list *list, uint64_t first_number);
/* Frees the memory, forgetting any records. */
void sent_list_shrink(struct sent_list *list);

/* Makes room for one more record. False: no memory. */
bool sent_list_reserve(struct sent_list *list);
/* Records @record->pending packets from the next number on, without using the numbers up. */
void sent_list_push(struct sent_list *list, const struct sent_record *record);
/* Gives the newest record the length of its packet, once that is known. */
void sent_list_set_packet_len(struct sent_list *list, size_t len);
/* How many more packets may be sent before the oldest is settled. */
uint64_t sent_list_room(const struct sent_list *list);

static inline uint64_t sent_list_take_number(struct sent_list *list)
{
	return list->next_number++;
}

/* False if the ACK names a packet that was never sent. */
bool sent_list_on_ack(struct sent_list *list, const struct frame *ack, uint64_t now_ns,
		      struct sent_observer *observer, struct ack_outcome *outcome);
/* Declares lost the packets that later ones overtook by too much. */
void sent_list_detect_losses(struct sent_list *list, const struct rtt *rtt, uint64_t now_ns,
			     struct sent_observer *observer);
/* When sent_list_on_timer() is due, or NEVER. Tail probes come a timeout or @spacing_ns
 * apart, and back off up to @backoff_max_ns. */
uint64_t sent_list_deadline(const struct sent_list *list, const struct rtt *rtt,
			    uint64_t spacing_ns, uint64_t backoff_max_ns);
/* Declares losses, or else starts a tail probe and returns true. */
bool sent_list_on_timer(struct sent_list *list, const struct rtt *rtt, uint64_t now_ns,
			struct sent_observer *observer);
void sent_list_abandon(struct sent_list *list, struct sent_observer *observer);
