#include "libclient/receive/in_box.h"

#include <stdlib.h>

/* Leaving hot costs a timed wake-up, so it has to be spread over this many messages. */
enum { HOT_STREAK = 1024 };
enum { PRIVATE_CACHE_BYTES = 1 << 20 };

struct in_box {
	struct box_end end;
	struct arena arena;
	struct reader slot_reader; /* as it was at the switch */
	uint64_t others_bytes;	   /* released of other flows, when it last released of this one */
	uint64_t dedicated_from;   /* the position when much else was last read */
	uint64_t closed_at;	   /* our position then */
	unsigned streak;	   /* messages since it last prepared to sleep */
	bool hot, closed;
	LIST_ENTRY(in_box) in_all;
};

struct in_box *in_box_open(struct in_boxes *boxes, struct waiter *waiter,
			   const Control__BoxOffer *offer, struct control_datagram *datagram)
{
	struct in_box *box = calloc(1, sizeof(*box));

	if (!box || box_end_open(&box->end, &box->arena, waiter, offer, datagram) < 0) {
		free(box);
		return NULL;
	}
	LIST_INSERT_HEAD(&boxes->all, box, in_all);
	store_release(&box->end.shared->accepted, 1);
	return box;
}

void in_box_free(struct in_box *box)
{
	LIST_REMOVE(box, in_all);
	arena_destroy(&box->arena);
	box_end_close(&box->end);
	free(box);
}

void in_box_start_reader(struct in_box *box, struct reader *reader, const word64 *granted)
{
	box->slot_reader = *reader;
	box->slot_reader.readable = 0;
	reader_init(reader, box_queue(&box->end), &box->arena, 0, true);
	reader->granted = granted;
}

void in_box_leave_if_taken(struct in_box **box, struct reader *reader)
{
	if (!*box || !box_is_taken(&(*box)->end))
		return;
	if (reader->polls_headers)
		*reader = (*box)->slot_reader;
	in_box_free(*box);
	*box = NULL;
}

void in_box_close(struct in_box *box, int error, uint64_t position)
{
	struct queue *queue = box_queue(&box->end);

	if (box->closed)
		return;
	store_relaxed(&queue->reader_error, error);
	store_release(&queue->reader_need_wakeup, WAKEUP_CLOSED);
	box->closed = true;
	box->closed_at = position;
	/* Its fence pairs with that in destinations_flushed(): we see the last message, or the
	 * sender sees that we have stopped. */
	box_end_wake(&box->end, &queue->writer_need_wakeup);
	if (box->hot)
		wakeup_cool();
	box->hot = false;
}

bool in_box_is_overrun(const struct in_box *box, uint64_t position)
{
	return box->closed && position > box->closed_at + box->arena.size;
}

void in_box_note_reading(struct in_box *box, unsigned messages)
{
	box->streak += messages;
	if (box->hot || box->closed || box->streak < HOT_STREAK ||
	    !waiter_allow_hot(box->end.waiter))
		return;
	box->hot = true;
	store_relaxed(&box_queue(&box->end)->reader_need_wakeup, WAKEUP_HOT);
}

void in_boxes_note_release(struct in_boxes *boxes, struct in_box *box, uint64_t bytes,
			   uint64_t position)
{
	boxes->released_bytes += bytes;
	if (!box)
		return;

	struct queue *queue = box_queue(&box->end);
	uint64_t others_bytes = boxes->released_bytes - position;

	if (others_bytes - box->others_bytes > PRIVATE_CACHE_BYTES)
		box->dedicated_from = position;
	box->others_bytes = others_bytes;
	store_if_changed(&queue->reader_cpu, current_cpu());
	store_if_changed(&queue->reader_is_dedicated,
			 position - box->dedicated_from >= PRIVATE_CACHE_BYTES);
	if (queue_writer_cares(queue, position))
		box_end_wake(&box->end, &queue->writer_need_wakeup);
}

bool in_boxes_arm(struct in_boxes *boxes)
{
	struct in_box *box;
	bool was_hot = false;

	LIST_FOREACH(box, &boxes->all, in_all) {
		was_hot |= box->hot;
		box->hot = false;
		box->streak = 0;
		if (!box->closed)
			waiter_request(box->end.waiter, &box_queue(&box->end)->reader_need_wakeup);
	}
	return was_hot;
}
