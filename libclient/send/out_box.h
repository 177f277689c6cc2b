/* The sending end of a fast box. */
#pragma once

#include "libclient/base/box.h"
#include "libclient/send/copier.h"
#include "shm/writer.h"

/* The longest ordinary fragment of a box. */
enum { BOX_FRAGMENT = 128 << 10 };

struct out_box {
	struct writer writer;
	struct allocator allocator;
	struct copier copier;
	struct box_end end;
	uint64_t window;   /* the memory that a fast stream goes round */
	uint64_t receiver; /* its incarnation */
	LIST_ENTRY(out_box) in_all;
};

LIST_HEAD(out_boxes, out_box);

/* NULL if it cannot be mapped. */
struct out_box *out_box_open(struct out_boxes *boxes, struct waiter *waiter,
			     const Control__BoxOffer *offer, struct control_datagram *datagram,
			     struct grant *grant);
/* Frees *@box, if there is one, and clears it. */
void out_box_free(struct out_box **box);
/* Leaves the backlog zero where the ordinary limit is best. */
struct write_limits out_box_limits(const struct out_box *box);
/* Claims it, even if the daemon has marked it. False: it has been taken. */
bool out_box_keep(const struct out_box *box);
/* For a send that wrote nothing after all. */
void out_box_unclaim(const struct out_box *box);
/* Asks every receiver to ring when it gives room back. */
void out_boxes_arm(struct out_boxes *boxes);

/* A send is about to write. False: see out_box_keep(). */
static inline bool out_box_claim(const struct out_box *box)
{
	store_relaxed(&box->end.shared->claimed, box->writer.position + 1);
	fence_compiler();
	return load_relaxed(&box->end.shared->recall) == BOX_IN_USE;
}

static inline bool out_box_is_accepted(const struct out_box *box)
{
	return load_acquire(&box->end.shared->accepted);
}

static inline bool out_box_is_closed(const struct out_box *box)
{
	return load_acquire(&box->writer.queue->reader_need_wakeup) == WAKEUP_CLOSED;
}
