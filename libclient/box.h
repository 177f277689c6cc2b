/* One end of a fast box: memory that the two endpoints of a local flow share, and a socket pair
 * with which they wake each other. The daemon is not in its path. */
#pragma once

#include "libclient/endpoint.h"
#include "proto/control.h"
#include "shm/copier.h"
#include "shm/writer.h"

struct fast_box {
	struct writer writer; /* the sender's, as are the next four */
	struct allocator allocator;
	struct copier copier;
	uint64_t window, receiver;

	struct arena arena;    /* the receiver's, as are the next five */
	uint64_t others_bytes; /* released of other flows, when it last released of this one */
	uint64_t devoted_from; /* the position when much else was last read */
	unsigned streak;       /* messages since it last prepared to sleep */
	bool hot, closed;

	struct mapping mapping;
	struct box *shared;
	int socket;
	struct doorbell doorbell;
	uint32_t told;
	uint64_t wake_id;
	LIST_ENTRY(fast_box) in_endpoint;
};

/* Takes the doorbell out of @datagram. @grant is NULL at the receiving end. NULL if it cannot be
 * mapped, and the flow then simply goes on through the daemon. */
struct fast_box *box_open(struct xport *ep, const Control__BoxOffer *offer,
			  struct control_datagram *datagram, struct grant *grant);
void box_free(struct xport *ep, struct fast_box *box);
/* Wakes the other end if it sleeps on @flag, and returns whether it did. */
bool box_tell(struct fast_box *box, const word32 *flag);
/* The receiver has read @messages more. A busy box stops asking its sender to fence. */
void box_note_reading(struct xport *ep, struct fast_box *box, unsigned messages);
/* The receiver has given back the room before @position. */
void box_note_release(struct xport *ep, struct fast_box *box, uint64_t position);
/* The receiver will read no more than is in the box when this returns. */
void box_close(struct fast_box *box, int error);

/* Asks to be woken by every box's messages, and with @for_room by its room too. Returns whether
 * any box was hot, so that a fence alone will not do. */
bool boxes_arm(struct xport *ep, bool for_room);
void boxes_hear_doorbell(struct xport *ep, uint64_t wake_id);
