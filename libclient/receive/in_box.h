/* The receiving end of a fast box. */
#pragma once

#include "libclient/base/box.h"
#include "shm/reader.h"

struct in_box;

/* Those of one endpoint. Starts zeroed. */
struct in_boxes {
	LIST_HEAD(, in_box) all;
	uint64_t released_bytes; /* of all flows */
};

/* Maps the box and tells its sender so. NULL if it cannot. */
struct in_box *in_box_open(struct in_boxes *boxes, struct waiter *waiter,
			   const Control__BoxOffer *offer, struct control_datagram *datagram);
void in_box_free(struct in_box *box);
/* @granted is the daemon's word on how much of the box its sender may use. */
void in_box_start_reader(struct in_box *box, struct reader *reader, const word64 *granted);
/* If the daemon has taken *@box back, frees it and returns @reader to the slot. */
void in_box_leave_if_taken(struct in_box **box, struct reader *reader);
/* Tells the sender that we stop, with a positive errno or 0. What it has written beyond our
 * @position may still be read. */
void in_box_close(struct in_box *box, int error, uint64_t position);
/* Whether a closed box's sender has gone on writing, and would keep its reader busy for ever. */
bool in_box_is_overrun(const struct in_box *box, uint64_t position);

/* @messages more have been read. A busy box stops asking its sender to fence. */
void in_box_note_reading(struct in_box *box, unsigned messages);
/* @bytes of room have been given back, up to @position of @box, or else with NULL to the daemon. */
void in_boxes_note_release(struct in_boxes *boxes, struct in_box *box, uint64_t bytes,
			   uint64_t position);
/* Asks every sender to ring. Returns whether any box was hot. */
bool in_boxes_arm(struct in_boxes *boxes);
